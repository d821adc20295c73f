"""The epidemic, against the authors' program and in users' own forms."""

import json
import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import tacit
from tacit.envs import factory
from tacit.envs.builtin.epidemic import epidemic, read_regions
from tacit.envs.trials import trials
from tacit.studies.shipped.lockdowns import Plans, hindsight, rule_of_thumb
from tests.conftest import SHARED

ID = "tacit/Epidemic-v0"
HEADER = "region,population,icu_beds,b0_mean,Dq_mean,E0_mean,I0,H0,beta1,beta2,beta3,beta4"
ROW = "Île,100000,20,2.2,0.36,50.5,2,1,-0.1,-0.5,-1.3,-1.4"


@pytest.fixture(scope="module")
def reference():
    if not (SHARED / "reference").is_dir():
        pytest.skip("needs the authors' values in ../shared/reference")
    return SHARED / "reference"


def play_out(env, actions):
    """The observations, people and costs of one episode, through Gymnasium."""
    obs, people, costs = [env.reset(seed=0)[0]], [env.unwrapped._state.people], []
    for step, action in enumerate(actions, 1):
        observation, reward, terminated, truncated, _ = env.step(int(action))
        assert (terminated, truncated) == (step == len(actions), False)
        assert observation in env.observation_space
        assert reward in env.unwrapped.reward_space
        obs.append(observation)
        people.append(env.unwrapped._state.people)
        costs.append(-reward)
    return np.array(obs), np.array(people), np.array(costs)


@pytest.mark.filterwarnings("error")
def test_every_week_matches_the_authors_program_in_single_precision(reference):
    env = gymnasium.make(ID, stochastic=False, observation="published")
    for plan in json.loads((reference / "epidemic_trajectories.json").read_text()).values():
        obs, people, costs = play_out(env, plan["actions"])
        assert people.dtype == costs.dtype == np.float32
        close = {"rel": 1e-3, "abs": 1e-3}
        assert people == pytest.approx(np.array(plan["weekly_state"]), **close)
        assert costs == pytest.approx(np.array(plan["weekly_costs"]), **close)
        assert costs.sum(axis=0) == pytest.approx([plan["deaths"], plan["gdp_loss"]], **close)
        assert obs[:3] == pytest.approx(np.array(plan["first_three_observations"]), rel=1e-3)


def test_sampled_epidemics_have_the_reference_means_and_spreads(reference):
    plans = json.loads((reference / "epidemic_stochastic.json").read_text()).values()
    locked = np.array([list(map(int, plan["actions"])) for plan in plans], bool)
    count = 10_000
    costs = -trials(factory.resolve(ID), Plans(locked[..., None].repeat(count, axis=2)), count, 0)
    for plan, own in zip(plans, costs.astype(float), strict=True):
        for name, sample in zip(("deaths", "gdp_loss"), own.T, strict=True):
            # Four standard errors of a difference between two samples, and the file's rounding.
            mean_error = sample.std() * (2 / count) ** 0.5
            std_error = ((sample - sample.mean()) ** 2).std() / sample.var() * mean_error / 2
            assert sample.mean() == pytest.approx(plan[f"{name}_mean"], abs=4 * mean_error + 5e-4)
            assert sample.std() == pytest.approx(plan[f"{name}_std"], abs=4 * std_error + 5e-4)


def test_the_regions_are_the_published_ones(reference):
    assert read_regions() == read_regions(reference / "epidemic_regions.csv")
    assert epidemic("bretagne").model.region.icu_beds == 735


def test_days_a_step_change_the_decisions_and_not_the_epidemic():
    options = {"stochastic": False, "horizon": 42}
    obs, people, costs = play_out(gymnasium.make(ID, days=14, **options), "101")
    daily = play_out(gymnasium.make(ID, days=1, **options), "1" * 14 + "0" * 14 + "1" * 14)
    assert obs[:, 10].tolist() == [0, 2, 0, 2]
    assert obs[:, 11] == pytest.approx([0, 1 / 3, 2 / 3, 1])
    assert obs[0, 13] == pytest.approx(np.log10(5014))
    assert daily[1][::14] == pytest.approx(people, rel=1e-4)
    assert daily[2][:, 0].sum() == pytest.approx(costs[:, 0].sum(), rel=1e-4)
    assert daily[2][:, 1].sum() == pytest.approx(4 * 2.99, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("region=Paris", "no region 'Paris'. Choose from: AURA, BFC, Bretagne"),
        ("horizon=100", "Take horizon=105"),
        ("days=0", "at least 1"),
        ("observation=all", "Choose from: extended, published"),
        ("regions=nowhere.csv", "no file or folder nowhere.csv"),
    ],
)
def test_a_wrong_argument_is_named(arguments, message):
    with pytest.raises(tacit.TacitError, match=message):
        factory.resolve(f"{ID},{arguments}")


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}\n{ROW}".encode(),
        f"{HEADER}\r\n{ROW}\r\n,,,,,,,,,,,\r\n".encode("utf-8-sig"),
        f"My regions\n\n{HEADER.upper()}\n{ROW}\n".replace(",", ";")
        .replace(".", ",")
        .encode("cp1252"),
        f"note,{HEADER}\nguessed,{ROW}\n".replace(",", "\t").encode("utf-16"),
        f"{HEADER.replace('icu_', 'ICU ')}\n{ROW.replace('100000', '100 000')}".encode(),
    ],
    ids=["plain", "excel", "french", "tabs", "typed"],
)
def test_a_users_table_is_read_as_it_was_saved(tmp_path, content):
    (path := tmp_path / "regions.csv").write_bytes(content)
    region = factory.resolve(f"{ID},region=île,regions={path}").compiled.model.region
    assert region == ("Île", 100_000, 20, 2.2, 0.36, 50.5, 2, 1, -0.1, -0.5, -1.3, -1.4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "0 columns called region"),
        (HEADER, "has no region"),
        (f"{HEADER.replace('H0', 'H')}\n{ROW}", "0 columns called H0"),
        (f"{HEADER},I0\n{ROW},3", "2 columns called I0"),
        (f"{HEADER}\n{ROW}\n{ROW}", "row 3 .* repeats Île"),
        (f"{HEADER}\n{ROW}\nB,1,2", "Row 3 .* 3 cells"),
        (f"{HEADER}\n{ROW.replace('2.2', 'high')}", "row 2 .*'b0_mean' holds 'high'"),
        (f"{HEADER}\n{ROW.replace(',20,', ',,')}", "'icu_beds' holds ''"),
        (f"{HEADER}\n{ROW.replace('100000', '-5')}", "population.* at least 1"),
        (f"{HEADER}\n{ROW.replace('100000', '100')}", "more people may start infected"),
        (f"{HEADER}\n{ROW.replace('0.36', '0.01')}", "Dq_mean.* at least 0.25"),
    ],
)
def test_a_malformed_table_is_refused_with_its_place(tmp_path, text, message):
    (path := tmp_path / "regions.csv").write_text(text, encoding="utf-8")
    with pytest.raises(tacit.TacitError, match=message):
        read_regions(path)


@pytest.mark.slow
def test_the_manuals_own_model_trains():
    manual = (Path(__file__).parents[2] / "docs" / "epidemic.md").read_text(encoding="utf-8")
    code = next(b for b in re.findall(r"```python\n(.*?)```", manual, re.S) if "class SIR" in b)
    exec(code, names := {"__name__": __name__})
    front = names["run"].front
    assert front.names == ["infections", "closed_days"]
    # With R0 = 3, the final size z solves z = 1 - exp(-3z).
    assert front.best([0, 1]).mean == pytest.approx([940_480, 0], rel=1e-3)
    assert front.best(at_most={"closed_days": 60}).mean[0] < 800_000


@pytest.mark.slow
def test_hindsight_beats_the_rule_of_thumb_on_the_same_epidemics():
    env = factory.resolve(ID)
    known, ruled = hindsight(env, 16, 0, 2000), rule_of_thumb(env, 16, 0)
    for weights in np.array([[1 / 650, 0.1], [1 / 650, 1], [1 / 650, 2]]):
        assert (known @ weights).min() <= (ruled @ weights).min()
    assert known[-1] == pytest.approx(ruled[ruled[:, 1].argmin()])  # Neither ever locks down.
