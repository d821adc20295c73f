"""Push-T and Adroit, as their own packages register them."""

import sys
import warnings

import numpy as np
import pytest

import tacit
from tacit.envs import factory

PUSHT = "gym_pusht:gym_pusht/PushT-v0"


def needs(name):
    module = name.partition(":")[0]
    pytest.importorskip(module, reason=f"needs {module}, which `make test` installs")


@pytest.mark.parametrize(
    "name",
    [
        PUSHT,
        f"{PUSHT},obs_type=environment_state_agent_pos",
        f"{PUSHT},obs_type=pixels",
        f"{PUSHT},obs_type=pixels_agent_pos",
        "gymnasium_robotics:AdroitHandDoor-v1",
    ],
)
def test_an_untrained_policy_fails_and_no_check_complains(name):
    needs(name)
    with warnings.catch_warnings(action="error", category=tacit.TacitWarning):
        env = factory.resolve(name).hosted(workers=0, timeout=60)
        spaces = env.observation_space, env.action_space
        policy = tacit.Policy.create(*spaces, (4,), np.random.default_rng(0))
        score = tacit.evaluate(policy, env, 2, max_steps=5)
    assert (score.success_rate, score.lengths.tolist()) == (0, [5, 5])


def test_a_t_on_its_goal_succeeds_with_the_highest_score():
    needs(PUSHT)
    env = factory.resolve(PUSHT).make()
    reset = env.reset

    def on_the_goal(**options):
        obs, info = reset(**options)
        block, goal = env.unwrapped.block, env.unwrapped.goal_pose
        env.unwrapped.agent.position = (20, 20)
        block.angle = goal[2]  # First, as turning moves the block.
        block.position = tuple(goal[:2])
        return obs, info

    env.reset = on_the_goal
    score = tacit.evaluate(lambda _: [20, 20], env, 1)
    assert (score.success_rate, score.max_reward, score.lengths.tolist()) == (1, 1, [1])


def test_without_push_t_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "gym_pusht", None)
    with pytest.raises(tacit.TacitError, match=r"tacit-rl\[pusht\].*--no-deps gym-pusht"):
        factory.resolve(PUSHT)
