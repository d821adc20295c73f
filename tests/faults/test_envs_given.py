"""An environment is what the user gave: its id, its limit, its wrappers and its parameters."""

import dataclasses
import json
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import equinox as eqx
import gymnasium
import gymnax
import jax
import jax.numpy as jnp
import mo_gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import RecordEpisodeStatistics, TimeLimit, TransformReward
from gymnax.wrappers.purerl import FlattenObservationWrapper, GymnaxWrapper, LogWrapper
from mo_gymnasium.wrappers import LinearReward
from mo_gymnasium.wrappers.vector import MOSyncVectorEnv

import tacit
from tacit.core.errors import DivergedError, EnvError, RunError, SettingError
from tacit.envs import factory
from tacit.envs.builtin.classic import CartPole, Pendulum
from tacit.runs.driver import Driver
from tacit.runs.spec import RunSpec
from tests.envs.test_rollouts import untrained
from tests.faults.test_envs_turns import Order

PPO = tacit.PPO(hidden=(8,), envs=2, horizon=8, minibatch=16, epochs=1)
QUIET = {"evaluations": 0, "episodes": 2, "progress": False}
HALF = np.float32([0.5])


def register(monkeypatch, env_id, **changes):
    spec = dataclasses.replace(gymnasium.spec(env_id), **changes)
    monkeypatch.setitem(gymnasium.registry, env_id, spec)


@pytest.mark.parametrize("name", ["Pendulum-v1", "Pendulum", "gymnasium.envs:Pendulum-v1"])
@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_an_id_with_new_arguments_runs_with_them(name, monkeypatch):
    register(monkeypatch, "Pendulum-v1", kwargs={"g": 2})
    found, given = (
        tacit.evaluate(untrained(name), env, 1).mean
        for env in (name, lambda: gymnasium.make("Pendulum-v1", g=2))
    )
    assert found == given


@pytest.mark.parametrize("env_id", ["CartPole-v1", "tacit/FixedCartPole-v0"])
def test_a_class_under_a_known_id_runs_in_workers_too(env_id, monkeypatch):
    entry_point = "tests.envs.simulators:Unregistered"
    register(monkeypatch, env_id, entry_point=entry_point, kwargs={"pay": 3}, max_episode_steps=2)
    assert tacit.evaluate(lambda obs: HALF, factory.resolve(env_id).hosted(1, None), 1).mean == 6


def test_wrappers_in_the_registry_count(monkeypatch):
    clipped = gymnasium.wrappers.ClipReward.wrapper_spec(min_reward=0, max_reward=0.5)
    register(monkeypatch, "CartPole-v1", additional_wrappers=(clipped,), max_episode_steps=4)
    assert tacit.evaluate(untrained("CartPole-v1"), "CartPole-v1", 1).mean == 2


def test_an_untouched_id_keeps_its_twin_with_the_registered_limit(monkeypatch):
    assert all(
        factory.resolve(name).compiled for name in ("Acrobot-v1", "MountainCarContinuous-v0")
    )
    register(monkeypatch, "MountainCar-v0", max_episode_steps=7)
    assert factory.resolve("MountainCar-v0").compiled.time_limit == 7


def nested():
    return TimeLimit(gymnasium.make("Pendulum-v1", max_episode_steps=500), 1000)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: gymnasium.make_vec("Pendulum-v1", 2, max_episode_steps=400), 400),
        (nested, 500),
        (lambda: SyncVectorEnv([nested]), 500),
        (lambda: gymnasium.make_vec("Pendulum-v1", 2, wrappers=[lambda e: TimeLimit(e, 30)]), 30),
        pytest.param(
            lambda: gymnasium.make_vec(
                "Pendulum-v1", 1, "async", {"context": "spawn"}, max_episode_steps=400
            ),
            400,
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_time_limit_is_the_one_that_acts(make, limit):
    assert factory.resolve(env := make()).time_limit == limit
    assert tacit.evaluate(lambda obs: HALF, env, 1).lengths.tolist() == [limit]


def test_a_natively_batched_environment_has_the_limit_that_it_was_given():
    env = gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=900)
    assert factory.resolve(env).time_limit == 900


class Keyed(tacit.Environment):
    observation_space, action_space = Box(-9, 9, (1,)), Discrete(2)

    def reset(self, key):
        return {"key": key, "own": jax.random.key(1), "best": -jnp.inf, "gap": jnp.nan}

    def observe(self, state):
        return jax.random.normal(state["key"], (1,))

    def step(self, state, action, key):
        return {**state, "key": jax.random.split(state["key"])[0]}, action, False


@pytest.mark.slow
def test_a_state_with_keys_and_infinities_trains_and_resumes(tmp_path):
    def stop(row):
        raise InterruptedError

    options = {**QUIET, "steps": 64, "evaluations": 2}
    whole = tacit.train(PPO, Keyed(time_limit=5), **options)
    with pytest.raises(InterruptedError):
        tacit.train(PPO, Keyed(time_limit=5), out=tmp_path, callback=stop, **options)
    resumed = tacit.train(PPO, Keyed(time_limit=5), out=tmp_path, resume=True, **options)
    assert np.array_equal(resumed.policy.torso.weights[0], whole.policy.torso.weights[0])
    assert tacit.evaluate(lambda obs: 1, Keyed(time_limit=5), 1).mean == 5
    assert len(tacit.train_seeds(PPO, Keyed(time_limit=5), seeds=2, batched=True, **options)) == 2


def test_a_checkpoint_still_catches_a_diverged_learner():
    policy = untrained(Keyed())
    broken = eqx.tree_at(lambda p: p.torso.biases[0], policy, np.float32([np.inf, 0]))
    with Driver(RunSpec.prepare(PPO, Keyed())) as driver:
        driver.checkpoint()
    spec = RunSpec.prepare(PPO.replace(hidden=()), Keyed(), init=broken)
    with Driver(spec) as driver, pytest.raises(DivergedError):
        driver.checkpoint()


def treasure():
    return mo_gymnasium.make("deep-sea-treasure-v0")


def linear():
    return LinearReward(treasure(), np.array([1, 0.5]))


@pytest.mark.filterwarnings("ignore:.*precision lowered")
@pytest.mark.parametrize(
    ("make", "mean"),
    [
        (linear, 0.2),
        (lambda: SyncVectorEnv([linear] * 2), 0.2),
        (lambda: TransformReward(treasure(), lambda reward: reward[0]), 0.7),
        (lambda: TransformReward(treasure(), lambda reward: reward[[0, 1, 1]]), [0.7, -1, -1]),
        (lambda: TransformReward(treasure(), lambda reward: 2 * reward), [1.4, -2]),
        (lambda: MOSyncVectorEnv([treasure] * 2), [0.7, -1]),
    ],
)
def test_a_wrapper_decides_the_shape_of_the_reward(make, mean):
    assert tacit.evaluate(lambda obs: 1, make(), 2).mean == pytest.approx(mean)


class Pool(SyncVectorEnv, gymnasium.Env):
    """Like EnvPool's, it is of both kinds, and has a `config` and a `spec` of its own."""

    def __init__(self, batch_size=2):
        super().__init__([lambda: gymnasium.make("CartPole-v1", max_episode_steps=6)] * 2)
        self.config = {"num_envs": 2, "batch_size": batch_size, "max_episode_steps": 6}
        self.all_env_ids, self.spec = np.arange(2), SimpleNamespace(config=self.config)


def test_an_envpool_is_a_vector_environment():
    assert tacit.evaluate(untrained("CartPole-v1"), Pool(), 3).returns.tolist() == [6] * 3
    with pytest.raises(EnvError, match="Leave out its batch_size"):
        factory.resolve(Pool(batch_size=1))


class Doubled(GymnaxWrapper):
    def step(self, key, state, action, params=None):
        obs, state, reward, *rest = self._env.step(key, state, action, params)
        return obs, state, 2 * reward, *rest


def test_gymnax_wrappers_act_and_the_last_observation_is_no_reset():
    env, params = gymnax.make("CartPole-v1")
    policy, params = untrained(env), params.replace(max_steps_in_episode=4)
    wrapped = Doubled(LogWrapper(FlattenObservationWrapper(env)))
    plain, found = (tacit.collect(policy, (each, params), 3) for each in (env, wrapped))
    assert (found.returns.tolist(), found.terminated.any()) == ([8] * 3, False)
    assert found.final_observations == pytest.approx(plain.final_observations, abs=1e-6)


@pytest.mark.slow
def test_a_wrapped_gymnax_pair_trains():
    env, params = gymnax.make("Catch-bsuite")
    run = tacit.train(PPO, (LogWrapper(FlattenObservationWrapper(env)), params), steps=32, **QUIET)
    assert (run.result["path"], run.policy.observation_space.shape) == ("compiled", (50,))


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "PongNoFrameskip-v4"])
def test_an_atari_id_gets_its_prefix(name):
    with pytest.raises(EnvError, match=f"write ale_py:{name}"):
        factory.resolve(name)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_warning_is_shown_once_for_all_copies(workers, capfd):
    class Loud(gymnasium.Wrapper):
        def __init__(self):
            super().__init__(gymnasium.make("CartPole-v1"))
            gymnasium.logger.warn(f"made {workers}")

        def step(self, action):
            gymnasium.logger.warn(f"stepped {workers}")
            return super().step(action)

    env = untrained("CartPole-v1")
    with warnings.catch_warnings(record=True, action="always") as shown:
        tacit.evaluate(env, factory.resolve(Loud).hosted(workers, None), 8)
    said = [str(warning.message) for warning in shown]
    assert [sum(word in text for text in said) for word in ("made", "stepped")] == [1, 1]
    assert "WARN" not in capfd.readouterr().err


@pytest.mark.parametrize(
    ("algorithm", "env", "most"),
    [
        (tacit.PPO(envs=10**8), "CartPole-v1", "1,048,576"),
        (tacit.SAC(envs=10**5), "FrozenLake-v1", "16,384"),
        (tacit.DQN(envs=10**8), gymnasium.make("FrozenLake-v1"), "16,384"),
        (tacit.SelfPlay(size=1024, learner=tacit.PPO(envs=2048)), "tacit/Arms-v0", "1,048,576"),
    ],
)
def test_too_many_copies_are_refused_before_any_is_made(algorithm, env, most, tmp_path):
    with pytest.raises(SettingError, match=f"at most {most}"):
        tacit.train(algorithm, env, out=tmp_path / "run")
    assert not list(tmp_path.iterdir())


def test_too_many_workers_are_refused():
    with pytest.raises(SettingError, match="at most 512 workers"):
        tacit.train(tacit.PPO(envs=1000), "FrozenLake-v1", workers=1000)


class Shaped(Pendulum):
    mode: str = eqx.field(static=True, default="a")
    table: np.ndarray = eqx.field(default_factory=lambda: np.zeros(500))
    tags: frozenset = eqx.field(static=True, default=frozenset("abcdef"))
    cost: object = eqx.field(static=True, default_factory=lambda: lambda x: x)
    cap: float = np.inf


def gymnax_pair(**changes):
    env, params = gymnax.make("CartPole-v1")
    return env, params.replace(**changes)


def pendulum(*wrappers, **options):
    env = gymnasium.make("Pendulum-v1", **options)
    for wrapper in wrappers:
        env = wrapper(env)
    return env


def clipped(least):
    return lambda env: gymnasium.wrappers.ClipReward(env, least, 0)


def open_run(env, out, **options):
    Driver(RunSpec.prepare(PPO, env, **options), out, resume=True).close()


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (CartPole(time_limit=500), CartPole(time_limit=7), "time_limit was 500, and is now 7"),
        (Shaped(), Shaped(g=2.0), "env.g was 10.0, and is now 2.0"),
        (Shaped(), Shaped(mode="b"), "env.mode was a, and is now b"),
        (Shaped(), Shaped(table=np.eye(500)[9]), r"env.table was an array \(500,\)"),
        (pendulum(), pendulum(g=2), "env.arguments was {}, and is now {'g': 2}"),
        (pendulum(), pendulum(max_episode_steps=9), "time_limit was 200, and is now 9"),
        (pendulum(clipped(-1)), pendulum(clipped(-2)), "env.wrappers was .*ClipReward.*-1.*-2"),
        (Order("01"), Order("001"), "env.order was 01, and is now 001"),
    ],
)
def test_a_run_resumes_only_in_the_same_environment(first, second, message, tmp_path):
    options = {"partners": [0]} if isinstance(first, Order) else {}
    open_run(first, tmp_path, **options)
    with pytest.raises(RunError, match=message):
        open_run(second, tmp_path, **options)
    open_run(first, tmp_path, **options)


def test_gymnax_parameters_count_and_onlookers_do_not():
    def identity(env):
        return factory.resolve(env).identity()

    assert identity(gymnax_pair()) == identity(gymnax_pair()) != identity(gymnax_pair(gravity=1.0))
    watched = pendulum(RecordEpisodeStatistics, render_mode="rgb_array")
    assert identity(watched) == identity(pendulum())


def identities():
    envs = Shaped(), gymnax_pair(), "tacit/Epidemic-v0", "tacit/Jungle-v0", "tacit/Blocks-v0"
    hosted = pendulum(lambda env: TransformReward(env, lambda r: r)), Pool(), "FrozenLake-v1"
    return json.dumps([factory.resolve(env).identity() for env in envs + hosted], allow_nan=False)


@pytest.mark.slow
def test_another_process_gives_the_same_identity():
    code = [sys.executable, "-c", f"import {__name__} as here; print(here.identities())"]
    done = subprocess.run(
        code, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=True
    )
    assert done.stdout.strip() == identities()
