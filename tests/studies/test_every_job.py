"""Studies in TOML for the jobs beyond imitation, and the test of a difference."""

import numpy as np
import pytest

import tacit
from tacit.report.comparisons import welch

HEAD = "seeds = 1\nsteps = 256\nepisodes = 4\n"
LOG = """
[tasks.plant]
env = "none"
data = "log.csv"
columns = { obs = "level", action = "valve", reward = "yield", episode = "batch" }
"""
STUDIES = {
    "several objectives": (
        """
        [tasks.fruit-tree-v0]
        objectives = [
            "a,reference=0", "b,reference=0", "c,reference=0",
            "d,reference=0", "e,reference=0", "f,reference=0",
        ]
        [methods.nsga2]
        population = 4
        """,
        {"hypervolume", "undominated points"},
    ),
    "a log": (
        f'methods = ["bc", "top-share"]{LOG}',
        {"held-out accuracy", "estimated return", "estimated gain"},
    ),
    "a teacher": (
        f'{LOG}teacher = "tastes:higher"\n[methods.preferences]\nqueries = 10',
        {"held-out accuracy"},
    ),
    "partners": (
        """
        methods = ["ppo"]
        [tasks.arms]
        env = "tacit/Arms-v0"
        partners = ["train", "arms.policy"]
        seat = 2
        """,
        {"return", "length"},
    ),
    "related tasks": (
        """
        methods = ["pooled-irl"]
        [tasks.here]
        env = "tacit/Jungle-v0,size=4x4"
        data = "walks"
        related = ["walks", "walks,env=tacit/Jungle-v0,size=4x4"]
        """,
        {"return", "length"},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("job", STUDIES)
def test_a_study_in_toml_runs(job, tmp_path):
    rng, jungle = np.random.default_rng(0), "tacit/Jungle-v0,size=4x4"
    rows = (f"{n // 10},{rng.random()},{(valve := rng.integers(2))},{valve}" for n in range(300))
    (tmp_path / "log.csv").write_text("\n".join(["batch,level,valve,yield", *rows]))
    (tmp_path / "tastes.py").write_text(
        "def higher(a, b):\n    return a.actions.sum() > b.actions.sum()"
    )
    sides = tacit.as_pettingzoo("tacit/Arms-v0")
    both = sides.observation_space("player_1"), sides.action_space("player_1")
    tacit.Policy.create(*both, (4,), rng).save(tmp_path / "arms.policy")
    tacit.collect(tacit.plan(jungle).policy, jungle, 2).save(tmp_path / "walks")
    text, metrics = STUDIES[job]
    (tmp_path / "study.toml").write_text(HEAD + text)
    results = tacit.run_study(tmp_path / "study.toml", tmp_path / "out", workers=1)
    assert (results.failures, {row["metric"] for row in results.rows}) == ([], metrics)


def test_welchs_test_by_hand():
    """Equal variances of 2 in two seeds each: t = 6/√2 with 2 degrees of freedom."""
    t, margin = 6 / 2**0.5, 4.3026527297 * 2**0.5
    assert welch([7, 9], [1, 3]) == pytest.approx(
        (6, 6 - margin, 6 + margin, 1 - t / (2 + t**2) ** 0.5)
    )
    assert welch([5, 5, 5], [1, 3]).p == pytest.approx(1 - 2 / np.pi * np.arctan(3))
    assert (welch([1], [1, 2]), welch([1, 1], [2, 2])) == (None, None)


def test_a_report_tests_each_difference(tmp_path):
    class Two(tacit.studies.Study):
        def plan(self, plan):
            for seed in range(2):
                for method, value in (("new", 7), ("old", 1)):
                    plan.record(value + 2 * seed, method=method, task="t", seed=seed, metric="m")

    tacit.run_study(Two(), tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<td>new − old</td><td>6 [-0.08487,\xa012.08]</td><td>0.051</td>" in page
