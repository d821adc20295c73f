"""Continuous actions of any scale: their range, goal-conditioned SAC, and one weighting."""

import numpy as np
import pytest

import tacit
from tacit.envs import factory
from tacit.tradeoffs.constants import size_that_matters, working_range
from tests.tradeoffs.probes import MENU, Valve

QUIET = {"evaluations": 0, "episodes": 1, "progress": False}
SMALL = {"hidden": (32, 32), "batch": 64, "points": 8, "midpoints": 0, "learning_rate": 3e-3}


@pytest.mark.parametrize(
    ("returns", "size"),
    [
        (lambda x: [min(x, 40), -min(x, 40)], 100),
        (lambda x: [-((x - 0.1) ** 2), -x], 0.2),
        (lambda x: [-1 - (x / 2000) ** 2, -x], 2 * 10**3.5),
        (lambda x: [x, -x], None),
        (lambda x: [-1, 0], None),
    ],
    ids=["levels off", "has a peak", "only harms", "never ends", "has no effect"],
)
def test_the_size_that_matters(returns, size):
    assert size_that_matters(lambda x: np.array([returns(x)], float)) == pytest.approx(size)


@pytest.mark.parametrize(("size", "top"), [(0.005, 0.01), (50, 100), (2e5, 10**5.5)])
def test_an_unbounded_action_gets_a_range_that_holds_what_it_needs(size, top):
    found = working_range(factory.resolve(Valve(np.float32(size))), seed=0)
    assert (found.low.item(), found.high.item()) == pytest.approx((0, top))


def test_nsga2_spans_the_front_and_counts_the_steps_that_it_takes():
    run = tacit.train(
        tacit.NSGA2(population=20, trials=1), Valve(np.float32(5000)), steps=1500, **QUIET
    )
    assert [row["step"] for row in run.metrics] == list(range(160, 1601, 160))
    assert (run.result["steps"], run.front.means[:, 0].min(), run.front.means[:, 1].min()) == (
        1600,
        0,
        0,
    )
    assert run.result["front"]["undominated"] > 15


def test_goal_sac_opens_as_far_as_each_weighting_pays(tmp_path):
    """The best flow is 1 − w₂/2w₁. Near 1, the entropy draws it towards all that open fully."""
    tacit.train(tacit.GoalSAC(**SMALL), Valve(), steps=6000, out=tmp_path, **QUIET)
    front = tacit.load_front(tmp_path)
    for weights, flow, slack in (([1, 1], 0.5, 0.06), ([5, 2], 0.8, 0.17), ([1, 9], 0, 0.06)):
        score = tacit.evaluate(front.policy(weights), Valve(), 1)
        assert score.returns[0, 1] == pytest.approx(-4 * flow, abs=4 * slack)


@pytest.mark.slow
def test_goal_sac_keeps_a_ceiling_and_uses_most_of_it():
    front = tacit.train(
        tacit.GoalSAC(**SMALL, constrained=True), Valve(), steps=15_000, **QUIET
    ).front
    for most in (1.5, 3.0):
        policy = front.policy(at_most={"water": most})
        assert 0.7 * most < -tacit.evaluate(policy, Valve(), 1).returns[0, 1] <= most


@pytest.mark.parametrize(
    "learner", [tacit.PPO(horizon=8), tacit.SAC(hidden=(16,))], ids=["ppo", "sac"]
)
def test_a_learner_takes_one_weighting_of_the_scaled_objectives(learner):
    run = tacit.train(
        learner.replace(weights=(1, 1), learning_rate=0.01), MENU, steps=2500, **QUIET
    )
    assert (run.front.means.tolist(), run.front.points[0].weights) == ([[3, 300]], (0.5, 0.5))


@pytest.mark.parametrize(
    ("algorithm", "env", "words"),
    [
        (tacit.PPO(), Valve(), "for the whole front train goal-sac or nsga2"),
        (tacit.SAC(), MENU, "for the whole front train goal-dqn or nsga2"),
        (tacit.GoalDQN(), Valve(), "train goal-sac or nsga2 instead"),
        (tacit.GoalSAC(), MENU, "train goal-dqn or nsga2 instead"),
        (tacit.DQN(weights=(1, 1)), Valve(), "train ppo or sac instead"),
        (tacit.SelfPlay(), Valve(), "goal-sac or nsga2 for the whole front, .* it ppo or sac with"),
        (tacit.SelfPlay(learner=tacit.PPO(weights=(1, 1))), "tacit/Arms-v0", "--learner.weights"),
    ],
)
def test_a_refusal_names_methods_that_take_the_spaces(algorithm, env, words):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.train(algorithm, env)
