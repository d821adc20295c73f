"""Goal-conditioned DQN, in environments whose values and limits can be worked out by hand."""

import dataclasses

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

import tacit
from tacit.core.errors import SettingError
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.tradeoffs.goals import Goals, guarded, midpoints, sobol_goals
from tests.probes import exported_actions
from tests.tradeoffs.probes import MENU, Shop

SMALL = tacit.GoalDQN(
    envs=8, batch=64, hidden=(32, 32), replay=4096, target_lag=10, learning_rate=0.01, points=16
).replace(midpoints=0)
QUIETLY = {"episodes": 2, "evaluations": 0}


class TwoSteps(tacit.Environment):
    """Gives [1, 2], and then [1, 2] for action 0 or [3, 0] for action 1."""

    observation_space = Discrete(3)
    action_space = Discrete(2)
    reward_space = Box(0, 3, (2,))

    def reset(self, key):
        return jnp.int32(0)

    def step(self, state, action, key):
        reward = jnp.where(state * action == 1, jnp.array([3, 0]), jnp.array([1, 2]))
        return state + 1, reward, state == 1


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    algorithm, folder = SMALL.replace(constrained=True), tmp_path_factory.mktemp("shop")
    return tacit.train(algorithm, Shop(), steps=20_000, out=folder, **QUIETLY)


def bought(policy):
    return tacit.evaluate(policy, Shop(), 2).mean[0]


@pytest.mark.parametrize(
    ("conditioned", "values"),
    [(True, [[2.5, 2], [1.5, 3]]), pytest.param(False, [[2.5, 3]] * 2, marks=pytest.mark.slow)],
)
def test_the_discount_runs_along_time_and_values_follow_the_goal(conditioned, values):
    algorithm = SMALL.replace(gamma=0.5, conditioned=conditioned)
    agent = tacit.train(algorithm, TwoSteps(), steps=10_000, **QUIETLY).front.agent
    goals = Goals(np.array([[0.8, 0.2], [0.2, 0.8]]), np.zeros((2, 2)), np.zeros((2, 2), bool))
    table = agent.values(agent.value_inputs(agent.encoder(np.zeros(2, "i4")), goals))
    assert np.asarray(table[..., 0]) == pytest.approx(np.array(values), abs=0.1)


def test_goals_cover_the_simplex_and_half_of_them_have_one_limit():
    weights, _, limited = map(np.array, zip(*sobol_goals(1027, 3, True), strict=True))
    assert weights[:3].tolist() == np.eye(3).tolist()
    assert weights.sum(axis=1) == pytest.approx(1)
    assert (weights > 0.5).mean(axis=0) == pytest.approx(1 / 4, abs=0.01)
    assert limited.mean(axis=0) == pytest.approx(1 / 6, abs=0.01)
    assert limited.sum(axis=1).max() == 1


def test_midpoints_find_an_outcome_that_only_a_narrow_band_of_weights_gives():
    def means_of(goals):
        return np.digitize([[goal.weights[0]] * 2 for goal in goals], [0.601, 0.602])

    goals = sobol_goals(20, 2, False)
    added = midpoints(goals, 60, means_of)
    assert (1 in means_of(goals), 1 in means_of(added), len(added)) == (False, True, 60)


def test_the_guard_takes_the_best_safe_action_or_else_the_least_risky():
    scores = np.array([[9.0, 5, 1]] * 3)
    first = np.array([[0, 0, 0], [2, 0, 0], [4, 2, 3.0]])
    second = np.array([[0, 0, 0], [0, 0, 0], [0, 5, 0.0]])
    assert guarded(scores, [first, second], 1).argmax(axis=1).tolist() == [0, 1, 2]


@pytest.mark.slow
def test_the_agent_answers_any_weights(shop):
    assert [bought(shop.front.policy([w, 1 - w])) for w in (0.123, 0.55, 0.789)] == [0, 0, 4]


def test_the_agent_spends_up_to_a_ceiling_and_reaches_a_floor(shop):
    front = tacit.load_front(shop.folder)
    assert [bought(front.policy(at_most={"coins": c})) for c in (1, 3, 5, 7, 99)] == [0, 1, 2, 3, 4]
    assert bought(front.policy(at_least={"things": 2.5})) == 3
    with pytest.raises(SettingError, match="coins at most an amount from 0 to 8"):
        front.policy(at_most={"coins": -1})


@pytest.mark.slow
def test_the_published_guard_counts_the_steps_beyond_a_ceiling():
    algorithm = SMALL.replace(constrained=True, guard="count")
    agent = tacit.train(algorithm, Shop(), steps=20_000, **QUIETLY).front.agent
    one_coin = Goals(np.full((1, 2), 0.5), np.full((1, 2), 7 / 8), np.array([[False, True]]))
    _, (_, coins) = agent.assess(agent.encoder(np.zeros((1, 2), "f4")), one_coin)
    assert np.asarray(coins[0]) == pytest.approx([0, 4], abs=0.4)


def test_a_policy_with_a_ceiling_is_saved_like_any_other(cli, shop, tmp_path):
    point = next(p for p in shop.front.points if p.limits and 0 < p.mean[0] < 4)
    point.policy.save(tmp_path / "policy")
    assert bought(tmp_path / "policy") == point.mean[0]
    obs = np.int32([[step, count] for step in range(4) for count in range(step + 1)])
    assert (
        exported_actions(point.policy, obs, tmp_path).tolist() == point.policy.predict(obs).tolist()
    )
    assert shop.front.kept(point) == 1
    assert "kept" in cli("front", shop.folder).out.splitlines()[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [SMALL.replace(envs=2), tacit.NSGA2(population=12, horizon=1)],
    ids=["goal", "nsga"],
)
def test_a_users_vector_environment_works_at_its_own_width(algorithm):
    envs = MOSyncVectorEnv([lambda: gymnasium.make(MENU)] * 8)
    front = tacit.train(algorithm, envs, steps=1000, **QUIETLY).front
    assert [-10, 0] in front.means.tolist()


@pytest.mark.parametrize(("length", "steps"), [(20, 1), (200, 3), (2000, 8)])
def test_targets_span_more_steps_where_episodes_are_long(length, steps):
    time = np.arange(4000)
    ones, ended = np.ones((4000, 2), "f4"), time % length == length - 1
    rows = Transitions(time, 0 * time, ones, time + 1, ended, np.zeros_like(ended))
    replay = Buffer((rows, ones), np.int32(4000), np.int32(0))
    drawn, discounts, _ = tacit.GoalDQN(gamma=0.5)._drawn(replay, jax.random.key(0), 101, stride=1)
    assert (np.median(drawn.reward), np.median(discounts)) == (2 - 2 * 0.5**steps, 0.5**steps)


def test_longer_targets_are_refused_beside_limits():
    with pytest.raises(SettingError, match="--n-step"):
        tacit.train(SMALL.replace(constrained=True, n_step=3), MENU)


def test_a_listed_point_that_does_better_is_the_answer(shop):
    values = shop.front.agent.values
    idle = dataclasses.replace(values, network=values.network.rescaled(0, 0))
    agent = dataclasses.replace(shop.front.agent, values=idle)
    front = dataclasses.replace(shop.front, agent=agent)
    assert bought(front.policy([1, 0])) == 0
    assert front.answer(Shop(), [1, 0], episodes=2).mean.tolist() == [4, 8]


def test_the_command_asks_the_agent_and_measures_its_answer(cli, tmp_path):
    run = tacit.train(SMALL.replace(points=2), MENU, steps=3000, out=tmp_path / "run", **QUIETLY)
    asked = cli("front", run.folder, "--weights", 1, 1, "--json").json
    assert (asked["point"], asked["mean"]) == (None, {"money": 3, "time": 300})
    assert cli("front", run.folder, "--weights", 2, 1, "--stored", "--json").json["point"] == 0
    with pytest.raises(SettingError, match="--constrained"):
        run.front.policy(at_most={"money": 4})

    dataclasses.replace(run.front, env="no_such_module:Menu-v0").save(tmp_path / "foreign")
    outcome = cli("front", tmp_path / "foreign", "--weights", 1, 1)
    assert (outcome.status, "add --env no_such_module:Menu-v0" in outcome.err) == (0, True)
