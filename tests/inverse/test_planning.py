import math

import gymnasium
import numpy as np
import pytest
from scipy.special import logsumexp

import tacit
from tacit import TabularTask

SPEC = {
    ("9x9", "soda"): (73.0633, 29.6563, -92.4726),
    ("9x9", "water"): (73.0633, 29.6563, -92.4726),
    ("9x9", "both"): (74.0313, 28.2871, -91.6824),
    ("4x4", "soda"): (88.8325, 57.9226, -142.8125),
    ("4x4", "water"): (88.8325, 57.9226, -142.8125),
    ("4x4", "both"): (89.6896, 57.1880, -131.8527),
}
"""The returns of the optimal policy, the stationary causal-entropy one and the uniform one."""


def gamble(rewards=(0, 0, 2)):
    """From state 0, action 0 leads to state 1. Action 1 leads to state 1 or 2, evenly."""
    transitions = [[[0, 1, 0], [0, 0.5, 0.5]], [[0, 1, 0]] * 2, [[0, 0, 1]] * 2]
    return TabularTask.from_arrays(transitions, 0, 2, rewards)


@pytest.mark.parametrize(("size", "likes"), SPEC)
def test_the_jungles_have_their_exact_values(size, likes):
    env = f"tacit/Jungle-v0,size={size},likes={likes}"
    soft = tacit.plan(env, "causal", stationary=True)
    uniform = tacit.expected_return(np.full(soft.probabilities.shape[1:], 0.2), env)
    found = (tacit.plan(env).expected_return, soft.expected_return, uniform)
    assert found == pytest.approx(SPEC[size, likes], abs=1e-4)
    drawn = tacit.expected_return(soft.policy, env, deterministic=False)
    assert drawn == pytest.approx(SPEC[size, likes][1], abs=1e-3)


@pytest.mark.parametrize(
    ("backup", "odds", "value"),
    [
        ("causal", math.e, math.log(2) + math.log(1 + math.e)),
        ("maxent", (1 + math.e**2) / 2, math.log(3 + math.e**2)),
    ],
)
def test_the_soft_backups_weigh_a_gamble_differently(backup, odds, value):
    found = tacit.plan(gamble(), backup)
    assert found.probabilities[0, 0] == pytest.approx([1 / (1 + odds), odds / (1 + odds)])
    assert found.values[0] == pytest.approx(value)
    assert found.expected_return == pytest.approx(odds / (1 + odds))


def test_the_exact_policy_depends_on_the_step_and_the_stationary_one_does_not():
    exact, stationary = (tacit.plan(gamble(), stationary=s).probabilities for s in (False, True))
    assert exact[:, 0].tolist() == [[0, 1], [0.5, 0.5]]
    assert stationary[:, 0].tolist() == [[0, 1], [0, 1]]


def test_ties_are_split_evenly_despite_rounding():
    task = TabularTask.from_map("G.G\n.A.\nG.G", {".": -0.1, "G": 0.7}, slip=0.3)
    trained = tacit.train(tacit.ValueIteration(), task, evaluations=0, episodes=1)
    assert tacit.plan(task).probabilities[0, 4].tolist() == [0.25, 0.25, 0.25, 0.25, 0]
    assert trained.state.probabilities[:, 4].tolist() == [0.25, 0.25, 0.25, 0.25, 0]


def test_the_most_likely_action_does_not_wait_for_ever():
    env = "FrozenLake-v1,is_slippery=False"
    trained = tacit.train(tacit.ValueIteration(), env, evaluations=0)
    for policy in (tacit.plan(env).policy, trained.policy):
        score = tacit.evaluate(policy, env, 1)
        assert (score.mean, score.lengths[0]) == (1, 6)


@pytest.mark.parametrize("backup", ["causal", "maxent"])
def test_huge_rewards_over_a_long_horizon_stay_finite(backup):
    task = TabularTask.from_map("LAG", {"L": -1e4, "A": 0, "G": 1e4}, horizon=1000, slip=0.2)
    found = tacit.plan(task, backup)
    assert np.isfinite(found.values).all()
    assert found.probabilities.sum(axis=2) == pytest.approx(1)
    # The maximum-entropy planner counts on luck, so it will risk a slip that leads to the goal.
    assert found.expected_return > {"causal": 0.998e7, "maxent": 0.8e7}[backup]
    trained = tacit.train(tacit.ValueIteration(backup=backup), task, evaluations=0, episodes=1)
    assert trained.result["exact_return"] == pytest.approx(found.expected_return, rel=0.05)


def test_occupancy_counts_the_states_in_which_an_action_is_taken():
    task = TabularTask.from_arrays([[[1]]], 0, 3, [1])
    found = tacit.plan(task, gamma=0.5)
    assert (found.occupancy.tolist(), found.values.tolist()) == ([1.75], [1.75])
    assert found.expected_return == 3


@pytest.mark.parametrize("backup", ["optimal", "causal", "maxent"])
def test_lopsided_tables_agree_with_dense_arithmetic(backup):
    rng, states = np.random.default_rng(0), 30
    transitions = np.eye(states)[rng.integers(states, size=(states, 2))]
    transitions[:, 1] = 0.5 * transitions[:, 1] + 0.5 * np.eye(states)[7]
    transitions[3, 0] = rng.dirichlet(np.ones(states))
    rewards, values = rng.normal(size=(states, 2)), np.zeros(states)
    task = TabularTask.from_arrays(transitions, 3, 8, rewards)
    assert all(len(m.spilt_rows) for m in (task.dynamics.forward, task.dynamics.backward))
    assert task.dynamics.backward.weights.size <= 3 * np.count_nonzero(transitions)
    for _ in range(8):
        ahead = np.log(transitions @ np.exp(values)) if backup == "maxent" else transitions @ values
        q = rewards + 0.9 * ahead
        values = q.max(axis=1) if backup == "optimal" else logsumexp(q, axis=1)

    found, mass, earned = tacit.plan(task, backup, gamma=0.9), np.eye(states)[3], 0
    for policy in found.probabilities:
        earned += mass @ (policy * rewards).sum(axis=1)
        mass = np.einsum("s,sa,sat->t", mass, policy, transitions)
    assert found.values == pytest.approx(values)
    assert found.expected_return == pytest.approx(earned)


def test_an_end_is_rewarded_once_and_costs_no_entropy():
    assert tacit.plan(TabularTask.from_map("A.G\n.=-1\nG=10\nterminal=G")).expected_return == 8
    idle = tacit.plan(TabularTask.from_map("AG", {"A": 0, "G": 0}, terminal="G"), "causal")
    assert idle.probabilities[0, 0] == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("env", "optimum", "tolerance"),
    [
        ("FrozenLake-v1", 0.74, 0.005),
        ("FrozenLake8x8-v1", 0.91, 0.005),
        ("CliffWalking-v1,max_episode_steps=50", -13, 1e-9),
    ],
)
def test_toy_text_tables_give_the_known_optimum(env, optimum, tolerance):
    assert tacit.plan(env).expected_return == pytest.approx(optimum, abs=tolerance)


@pytest.mark.parametrize("env", ["tacit/Jungle-v0,size=4x4", "FrozenLake-v1", "taxi"])
def test_exact_values_agree_with_play(env):
    env = env if env != "taxi" else next(name for name in gymnasium.registry if "Taxi" in name)
    policy = tacit.plan(env, gamma=0.95).policy
    score = tacit.evaluate(policy, env, 300)
    assert score.mean == pytest.approx(tacit.expected_return(policy, env), abs=score.std / 5)


def test_a_gymnasium_copy_of_a_task_keeps_its_own_time_limit():
    env = gymnasium.make("tacit/Jungle-v0", size="4x4", max_episode_steps=1)
    assert tacit.plan(env).expected_return == pytest.approx(-1)


def test_a_table_with_no_time_limit_says_how_far_it_looks():
    with pytest.warns(tacit.TacitWarning, match="100 steps ahead"):
        assert len(tacit.plan("CliffWalking-v1").probabilities) == 100


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tacit.plan("CartPole-v1"), "transition probabilities"),
        (lambda: tacit.plan(gamble(), "casual"), "Did you mean 'causal'"),
        (lambda: tacit.plan(gamble(None)), "no reward of its own"),
        (lambda: tacit.plan(gamble(), reward=[1, 2]), r"shape \(2,\).*\(3,\)"),
        (lambda: tacit.expected_return([[1, 0], [1, 1], [0, 1]], gamble()), r"policy\[1\]"),
        (lambda: tacit.train(tacit.ValueIteration(), gamble(None)), "--reward-file"),
        (lambda: tacit.train(tacit.PPO(), gamble(None)), "--reward-file"),
        (lambda: tacit.train(tacit.ValueIteration()), "--env"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(tacit.TacitError, match=message):
        call()
