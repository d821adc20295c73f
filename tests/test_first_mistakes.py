"""What a newcomer gets wrong first, and what they are told."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import tacit
from tacit.envs import factory
from tacit.envs.factory import objectives_of
from tacit.envs.games.match import legal_moves
from tacit.envs.host.simulators import Local
from tacit.runs.spec import RunSpec


class Pump(gymnasium.Env):
    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, "f4"), {}

    def step(self, action):
        return np.zeros(1, "f4"), np.array([action, -1.0]), True, False, {}


def test_a_vector_reward_without_its_space():
    with pytest.raises(tacit.TacitError, match=r"a reward of 2 numbers.*reward_space"):
        tacit.evaluate(lambda obs: 0, Pump, episodes=1)


@pytest.mark.parametrize(
    ("declared", "names"),
    [(["spill", "energy"], ["spill", "energy"]), (["win"], ["reward_0", "reward_1"])],
)
def test_objectives_may_be_plain_names_if_there_is_one_for_each(declared, names):
    env = type("Named", (Pump,), {"reward_space": Box(-1, 1, (2,)), "objectives": declared})
    assert [each.name for each in objectives_of(factory.resolve(env))] == names


def test_episodes_saved_under_another_formats_ending_come_with_a_warning(tmp_path):
    data = tacit.Episodes.from_arrays([[0.0], [1.0]], [0, 1])
    with pytest.warns(tacit.TacitWarning, match=r"won't open it as \.csv"):
        data.save(tmp_path / "demos.csv")
    assert tacit.load(tmp_path / "demos.csv").steps == 2


def test_a_runs_folder_in_place_of_data(cli, tmp_path):
    spaces = (Pump.observation_space, Pump.action_space)
    tacit.Policy.create(*spaces, (), np.random.default_rng(0)).save(tmp_path / "policy")
    assert "is a run's folder" in cli("inspect", tmp_path).err


def test_paths_parted_by_commas(cli):
    assert "spaces, not commas" in cli("inspect", "a.csv,b.csv").err


def test_a_partner_function_without_its_module(cli):
    told = cli("train", "modular-ppo", "--env", "tacit/Arms-v0", "--partners", "ann")
    assert "module:function" in told.err


@pytest.mark.parametrize("actions", [MultiDiscrete([2, 2]), Discrete(3), Box(0, 1, (4,))])
def test_a_mask_that_does_not_fit_the_actions(actions):
    pump = Pump()
    pump.observation_space = Dict(level=Pump.observation_space, action_mask=MultiBinary(4))
    pump.action_space = actions
    with pytest.warns(tacit.TacitWarning, match="action_mask.* is ignored"):
        RunSpec.prepare(tacit.PPO(), lambda: pump)


@pytest.mark.parametrize(("mask", "legal"), [([0, 1], [6]), ([1, 0, 0, 1], [5, 6])])
def test_simulators_and_games_heed_only_a_mask_that_fits(mask, legal):
    obs, taken = {"level": np.zeros(1, "f4"), "action_mask": np.int8(mask)}, set()

    class Masked(Pump):
        observation_space = Dict(level=Pump.observation_space, action_mask=MultiBinary(len(mask)))
        action_space = Discrete(2, start=5)

        def reset(self, *, seed=None, options=None):
            return obs, {}

        def step(self, action):
            taken.add(action)
            return obs, 0.0, False, False, {}

    Local("pump", Masked, 1).pace()
    assert taken
    assert taken <= {*legal}
    assert legal_moves(Masked.action_space, obs) == legal


def test_help_names_an_optional_flags_type_alone(cli):
    shown = cli("train", "bc", "--help").out
    assert "--steps INT" in shown
    assert "{None" not in shown
