"""`improve`: its choice, its verdict, its report, and resuming it."""

import numpy as np
import pytest

import tacit
from tacit.core.errors import SettingError
from tacit.offline.differences import differences
from tacit.offline.improve import best
from tacit.offline.verdict import _in_words
from tests.offline.logs import fork, lottery

QUICK = tacit.Improve(hidden=(16,), gamma=0.9, folds=2, candidates=("iql",))


def estimate(gain, margin, *doubts):
    interval = [gain - margin, gain + margin]
    return {"gain": gain, "gain_interval": interval, "interval": interval, "doubts": doubts}


def test_the_surest_gain_wins_and_not_the_largest():
    assert best({"bold": estimate(10, 7), "sure": estimate(5, 1)}) == "sure"
    assert best({"wild": estimate(10, 1, "untried"), "sure": estimate(5, 1)}) == "sure"
    assert best({"diverged": {"doubts": ["diverged"]}, "sure": estimate(5, 1)}) == "sure"


def test_a_narrow_win_counts_only_without_rivals():
    """Five rivals widen the margin by 2.576/1.96 = 1.314."""
    rivals = {str(number): estimate(0, 1) for number in range(4)}
    assert best({"narrow": estimate(1.3, 1)}) == "narrow"
    assert best({"narrow": estimate(1.3, 1), **rivals}) is None
    assert best({"clear": estimate(1.33, 1), **rivals}) == "clear"


@pytest.mark.parametrize(("as_cut", "said"), [(750, False), (190, True)])
def test_the_verdict_says_when_its_returns_look_past_the_time_limit(as_cut, said):
    own = estimate(200, 100) | {"gamma": 0.99, "log_return": as_cut, "log_return_continued": 760}
    assert (f"As they were cut, they earn {as_cut}." in _in_words("iql", {"iql": own})) == said


@pytest.fixture
def ward(tmp_path):
    """Rest cures a cold and a pill cures flu, but two thirds of the patients rested."""
    rng, rows = np.random.default_rng(0), ["patient,<b>illness,treatment,outcome"]
    for patient in range(300):
        illness, treatment = rng.choice(["cold", "flu"]), rng.choice(["rest", "rest", "pill"])
        outcome = "cured" if (illness == "flu") == (treatment == "pill") else "ill"
        rows.append(f"{patient},{illness},{treatment},{outcome}")
    (path := tmp_path / "ward.csv").write_text("\n".join(rows))
    columns = ("--obs", "<b>illness", "--action", "treatment", "--reward", "outcome:cured=1")
    quick = ("--hidden", 16, "--folds", 2, "--candidates", "iql", "--steps", 1000, "--gamma", 1)
    return path, *columns, "--episode", "patient", *quick, "--out", tmp_path / "run"


def test_from_a_table_to_a_verdict_in_its_own_words(cli, ward):
    out = ward[-1]
    first = cli("improve", *ward)
    assert first.status == 0, first.err
    assert first.out.split(maxsplit=1)[1].startswith("The new policy, by iql, beats")
    result = cli("improve", "--out", out, "--resume", "--json").json
    assert (result["chosen"], result["improved"]) == ("iql", True)
    assert result["estimate"]["return_mean"] == pytest.approx(1, abs=0.02)
    assert tacit.load_policy(out).predict({"<b>illness": "flu"}, words=True) == "pill"

    page = (out / "report.html").read_text()
    assert page.index("beats the log") < page.index("Gain over the log")
    assert "treatment = pill" in page
    assert "&lt;b&gt;illness is " in page


def test_where_actions_make_no_difference_it_returns_the_clone():
    run = tacit.improve(lottery(0), QUICK, steps=300)
    assert (run.result["chosen"], run.result["improved"]) == ("bc", False)
    assert run.result["verdict"].startswith("No policy could be shown to beat the log")
    states, clone = np.arange(60), run.artifacts["candidates"]["bc"]
    assert (run.policy.predict(states) == clone.predict(states)).all()


def test_it_resumes_to_the_same_result_and_judges_nobody_twice(tmp_path):
    def stop(row):
        raise KeyboardInterrupt

    whole = tacit.improve(fork(), QUICK, steps=300)
    with pytest.raises(KeyboardInterrupt):
        tacit.improve(fork(), QUICK, steps=300, out=tmp_path / "run", callback=stop)
    judged = tmp_path / "run" / "candidates" / "bc" / "estimate.json"
    written = judged.stat().st_mtime_ns
    resumed = tacit.improve(fork(), out=tmp_path / "run", resume=True)
    assert resumed.result["candidates"] == whole.result["candidates"]
    assert judged.stat().st_mtime_ns == written


@pytest.mark.slow
def test_a_large_log_is_judged_by_a_third_that_was_held_out():
    data = lottery(0, episodes=60_000)
    run = tacit.improve(data, QUICK.replace(folds=None), steps=100)
    assert {key: run.result["estimate"][key] for key in ("evidence", "episodes")} == {
        "evidence": "held-out",
        "episodes": 20_000,
    }
    assert len(run.policy.provenance.episodes) == 40_000


def test_a_candidate_must_fit_the_actions():
    with pytest.raises(SettingError, match="rebrac needs continuous actions"):
        tacit.improve(fork(), tacit.Improve(candidates=("rebrac",)))


def test_differences_name_the_column_that_decides():
    rng = np.random.default_rng(0)
    table = {"noise": rng.random(900), "load": np.arange(900.0), "valve": rng.normal(size=900)}
    data = tacit.load(table, obs="noise,load", action="valve")
    data = data.fitted_to(*data.spaces(), "itself")
    found = differences(data, data.actions + 3.0 * (data.observations[:, 1:] >= 600))
    (overall,), first = found["overall"], found["where"][0]
    assert (overall["action"], overall["policy"] - overall["log"]) == ("valve", pytest.approx(1))
    assert (first["where"], first["policy"] - first["log"]) == ("load > 599.3", pytest.approx(3))
