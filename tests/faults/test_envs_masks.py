"""Legal actions that come beside the observation are heeded by all that Tacit makes act."""

import functools

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import tacit
from tacit.core.errors import EnvError, SpaceError, TacitWarning
from tacit.rl import tabular

TAXI = next(name for name in gymnasium.registry if name.startswith("Taxi"))
QUIET = {"evaluations": 0, "episodes": 2, "progress": False}
ROUNDS = {"hidden": (8,), "envs": 2, "horizon": 16}
REPLAY = {**ROUNDS, "batch": 16, "updates": 2, "replay": 128}
PPO, SAC, DQN = tacit.PPO(**ROUNDS, minibatch=16), tacit.SAC(**REPLAY), tacit.DQN(**REPLAY)
slow = functools.partial(pytest.param, marks=pytest.mark.slow)


class Doors(gymnasium.Env):
    """One of three doors is locked, unseen, and trying it raises. At the end all are."""

    observation_space, action_space = Box(0, 9, (1,)), Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = int(self.np_random.integers(2, 6))
        return self.shown()

    def step(self, action):
        assert self.legal[action - 1], "an illegal action"
        self.left -= 1
        obs, info = self.shown()
        return obs, float(action), self.left == 0, False, info

    def shown(self):
        self.legal = (np.arange(3) != self.np_random.integers(3)) & (self.left > 0)
        return np.float32([self.left]), self.info()

    def info(self):
        return {"action_mask": self.legal.astype(np.int8)}


class AskedDoors(Doors):
    def info(self):
        return {}

    def action_masks(self):
        return self.legal.tolist()


class DictDoors(Doors):
    observation_space = Dict(observation=Doors.observation_space, action_mask=MultiBinary(3))

    def shown(self):
        obs, info = super().shown()
        return {"observation": obs, **info}, {}


def untrained(env=Doors):
    rng = np.random.default_rng(0)
    return tacit.Policy.create(env.observation_space, env.action_space, (), rng)


def shown():
    return tacit.collect(untrained(), Doors, 5, deterministic=False)


@pytest.mark.parametrize("env", [Doors, AskedDoors, lambda: gymnasium.Wrapper(AskedDoors())])
def test_a_plain_policy_and_its_noise_keep_to_the_mask(env):
    data = tacit.collect(untrained(), env, 30, noise=0.5)
    assert set(data.actions.tolist()) == {1, 2, 3}
    assert (data.observation_space, data.observations.shape[1:]) == (Doors.observation_space, (1,))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("env", [Doors, AskedDoors, DictDoors])
def test_so_does_every_copy_of_a_vector_environment(env, mode):
    copies = SyncVectorEnv([env] * 3, autoreset_mode=mode)
    assert len(tacit.collect(untrained(env), copies, 20, deterministic=False)) == 20


@pytest.mark.parametrize(
    ("algorithm", "env"),
    [
        (PPO, AskedDoors),
        slow(PPO.replace(history=2), Doors),
        slow(SAC, Doors),
        slow(DQN, Doors),
        slow(DQN.replace(history=2), AskedDoors),
        slow(DQN.replace(history=2), DictDoors),
        *(
            slow(DQN, lambda m=m: SyncVectorEnv([Doors] * 2, autoreset_mode=m))
            for m in AutoresetMode
        ),
        slow(PPO, lambda: AsyncVectorEnv([AskedDoors] * 2, context="spawn")),
    ],
)
def test_a_learner_keeps_to_the_mask(algorithm, env, tmp_path):
    run = tacit.train(algorithm, env, steps=128, record=tmp_path / "log.tacit", **QUIET)
    assert tacit.load(tmp_path / "log.tacit").observation_space == run.policy.observation_space


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [
        tacit.BC(hidden=(8,)),
        tacit.GAIL(learner=PPO, history=2),
        tacit.AIRL(learner=PPO),
        tacit.DAC(learner=SAC),
    ],
)
def test_data_without_masks_trains(algorithm):
    run = tacit.train(algorithm, Doors, shown(), steps=64, **QUIET)
    assert run.policy.observation_space == Doors.observation_space


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [tacit.DAgger(round_steps=32), tacit.GAIL(learner=PPO)])
def test_a_live_expert_keeps_to_the_mask(algorithm):
    assert tacit.train(algorithm, Doors, expert=untrained(), steps=64, **QUIET).score.mean > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "algorithm",
    [tacit.GoalDQN(**REPLAY, points=2, midpoints=0), tacit.NSGA2(population=4, trials=1)],
)
def test_a_front_keeps_to_the_mask(algorithm):
    class Two(Doors):
        reward_space = Box(-3, 3, (2,))

        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, np.array([reward, -reward]), *rest

    gain, loss = tacit.train(algorithm, Two, steps=64, **QUIET).score.mean
    assert gain == -loss > 0


@pytest.mark.slow
def test_workers_give_the_same_run():
    here, apart = (tacit.train(PPO, Doors, steps=64, workers=n, **QUIET) for n in (0, 2))
    assert np.array_equal(here.policy.torso.weights[0], apart.policy.torso.weights[0])


@pytest.mark.slow
def test_targets_count_only_legal_actions():
    class Bait(gymnasium.Env):
        """Action 0 earns 1, before a prize of 10 that is mostly locked. Action 1 ends with 5."""

        observation_space, action_space = Discrete(2), Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.room = 0
            return 0, {"action_mask": [1, 1]}

        def step(self, action):
            room, self.room = self.room, 1
            mask = [1, self.np_random.random() < 0.1]
            return (
                1,
                [[1, 5], [0, 10]][room][action],
                bool(room or action),
                False,
                {"action_mask": mask},
            )

    dqn = tacit.DQN(hidden=(16,), batch=64, target_lag=10)
    assert tacit.train(dqn, Bait, steps=3000, **QUIET).policy.predict(0) == 1


@pytest.mark.slow
def test_a_run_that_kept_no_masks_resumes_with_them(tmp_path):
    class Lenient(Doors):
        tells = False

        def step(self, action):
            self.legal[:] = True
            return super().step(action)

        def info(self):
            return super().info() if self.tells else {}

    first = tacit.train(DQN, Lenient, steps=32, out=tmp_path, **QUIET)
    Lenient.tells = True
    with pytest.warns(TacitWarning, match="was planned for"):
        second = tacit.train(DQN, Lenient, steps=64, out=tmp_path, resume=True, **QUIET)
    obs, masks = second.state.replay.rows.observation
    assert np.array_equal(obs[:32], first.state.replay.rows.observation[:32])
    assert masks[:64].sum(axis=1).tolist() == [3] * 32 + [2] * 32


def test_predict_and_a_controller_take_the_mask():
    policy, obs = untrained(), np.float32([2])
    assert policy.predict(obs) in Doors.action_space
    assert policy.predict([obs] * 3, action_mask=np.eye(3)).tolist() == [1, 2, 3]
    assert policy.controller().act(obs, action_mask=[False, True, False]) == 2
    with pytest.raises(SpaceError, match=r"\[0 2\] doesn't fit Discrete\(3, start=1\)"):
        policy.predict(obs, action_mask=[0, 2])


def test_taxi_keeps_its_own_observations_and_its_table():
    env, given = gymnasium.make(TAXI), []
    tacit.evaluate(lambda obs: given.append(obs) or 4, TAXI, 1, max_steps=2)
    assert [type(obs) for obs in given] == [int, int]
    always_drops_off = tabular.as_policy(
        np.eye(6)[[5] * 500].T, env.observation_space, env.action_space
    )
    data = tacit.collect(always_drops_off, TAXI, 8, max_steps=20, deterministic=False)
    steps = zip(data.observations, data.actions, strict=True)
    assert all(env.unwrapped.action_mask(obs)[action] for obs, action in steps)


@pytest.mark.parametrize("layout", [tuple, np.concatenate])
def test_each_choice_of_a_multi_discrete_action_has_its_part(layout):
    class Dials(Doors):
        action_space = MultiDiscrete([2, 3, 2])

        def info(self):
            return {"action_mask": layout([[0, 1], [1, 0, 1], [0, 0]])}

        def step(self, action):
            return np.zeros(1), 0, True, False, {}

    data = tacit.collect(untrained(Dials), Dials, 64, deterministic=False, noise=0.5)
    assert [set(column) for column in data.actions.T.tolist()] == [{1}, {0, 2}, {0, 1}]


def test_a_state_with_no_legal_action_is_an_error():
    class Shut(Doors):
        def info(self):
            return {"action_mask": np.zeros(3)}

    with pytest.raises(EnvError, match="Shut's action mask allows no action"):
        tacit.evaluate(untrained(), Shut, 1)


@pytest.mark.parametrize(
    ("first", "later", "reason"), [([1, 1], [1, 1], "doesn't fit"), (None, [1, 1, 1], "gave none")]
)
def test_a_mask_that_cannot_be_used_is_pointed_out(first, later, reason):
    class Odd(Doors):
        def info(self):
            return {"action_mask": first}

        def step(self, action):
            return np.zeros(1), 1, True, False, {"action_mask": later}

    with pytest.warns(TacitWarning, match=f"Odd's action mask is ignored.*{reason}"):
        assert tacit.evaluate(untrained(), Odd, 3).mean == 1


def test_a_policy_from_masked_training_asks_for_the_mask(tmp_path):
    tacit.train(PPO, Doors, steps=32, out=tmp_path, **QUIET)
    with pytest.warns(TacitWarning, match="action_mask="):
        tacit.load_policy(tmp_path).predict([1.0])
