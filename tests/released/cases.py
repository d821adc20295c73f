"""The calls that made the stored runs, and that must still resume them. Public names only.

Paths are relative to the unpacked archive. A case may use the finished run of one above it.
Most settings are left unset on purpose, so that a changed default can't alter a resumed run.
"""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

import tacit
from tests.probes import Quiz, TwoScores, Walk
from tests.released.pages import reinforce

ARCHIVE = Path(__file__).parent / "runs.tar.xz"
EXPECTED = Path(__file__).parent / "expected.json"


class Stripes(tacit.Environment):
    """A bar crosses the picture. Is it upright?"""

    observation_space = Dict(camera=Box(0, 255, (16, 16, 1), np.uint8), battery=Box(0, 1, (1,)))
    action_space = Discrete(2)

    def reset(self, key):
        return jax.random.randint(key, (2,), 0, jnp.array([2, 16]))

    def observe(self, state):
        rows, columns = jnp.indices((16, 16, 1))[:2]
        bar = jnp.where(state[0], columns, rows) == state[1]
        return {"camera": 255 * bar, "battery": state[1:] / 16}

    def step(self, state, action, key):
        return self.reset(key), action == state[0], False


class Meeting(tacit.Game):
    """Each player names a place, and the two lose the distance between them."""

    observation_space = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))

    def reset(self, key):
        return jax.random.uniform(key, minval=-1), jnp.int32(0)

    def turn(self, state):
        return state[1]

    def view(self, state, seat):
        return jnp.stack([state[0], 1.0 * seat])

    def step(self, state, action, key):
        place, seat = state
        return (action[0], 1 - seat), -jnp.abs(action[0] - place) * seat, seat == 1


def cartpole_on_host():
    return gymnasium.make("CartPole-v1", max_episode_steps=12)


CARTPOLE, PENDULUM = "CartPole-v1,max_episode_steps=12", "Pendulum-v1,max_episode_steps=12"
JUNGLE, BLOCKS, ARMS = "tacit/Jungle-v0,size=4x4", "tacit/Blocks-v0", "tacit/SmallArms-v0"
DISCRETE_DATA, BOX_DATA = "inputs/cartpole.tacit", "inputs/pendulum.tacit"
JUNGLE_DATA = [f"inputs/jungle-{taste}.tacit" for taste in ("soda", "water", "both")]

NET = {"hidden": (8,)}
CLONING = {**NET, "batch": 16}
PPO = {**NET, "envs": 4, "horizon": 8, "minibatch": 16, "epochs": 2, "learning_rate": 0.01}
SAC = {**CLONING, "envs": 4, "horizon": 8, "updates": 4, "replay": 96, "warmup": 16}
DQN = {**CLONING, "envs": 4, "horizon": 8, "updates": 4, "replay": 96, "target_lag": 3}
ADVERSARY = {**CLONING, "updates": 2, "replay": 96, "learning_rate": 0.01}
GAIL, DAC = {**ADVERSARY, "learner": PPO}, {**ADVERSARY, "learner": SAC}
BC = {**CLONING, "check_every": 5}
DAGGER = {**CLONING, "round_steps": 16, "updates": 10}
ENVELOPE = {**NET, "check_every": 5}
BAIL = {**CLONING, "envelope": {**ENVELOPE, "updates": 20, "batch": 16}}
GOALS = {**DQN, "points": 3, "midpoints": 0}
SELF_PLAY = {"size": 2, "checkpoints": (0.0, 0.7), "learner": PPO}
LOG_STEPS = 2 * 100
"""Two rounds of a method that learns from a log."""


class Call(NamedTuple):
    """A call of `tacit.train`. Its one evaluation on the way is where the unfinished run stops."""

    algorithm: Callable
    options: dict

    def train(self, out, **options):
        usual = {"evaluations": 2, "episodes": 2, "progress": False}
        return tacit.train(self.algorithm(), out=out, **usual | self.options | options)


class Command(NamedTuple):
    """A run of `tacit train`."""

    name: str
    flags: str


def call(name, settings, env=None, data=None, steps=128, **options):
    def algorithm():
        cls = reinforce() if name == "Reinforce" else getattr(tacit, name)
        return cls().replace(**settings)

    return Call(algorithm, {"env": env, "data": data, "steps": steps, **options})


def from_log(name, settings, data, steps=LOG_STEPS, **options):
    return call(name, settings, None, data, steps, estimate=False, **options)


def finished(case, file=""):
    return f"{case}/finished/{file}".rstrip("/")


CASES = {
    "ppo": call("PPO", PPO, CARTPOLE),
    "ppo-box": call("PPO", PPO, PENDULUM),
    "ppo-host": call("PPO", PPO, Walk, workers=0),
    "sac": call("SAC", SAC, CARTPOLE),
    "sac-box": call("SAC", SAC, PENDULUM),
    "dqn": call("DQN", DQN, CARTPOLE),
    "value-iteration": call("ValueIteration", {"backup": "causal"}, JUNGLE, steps=8),
    "bc": call("BC", BC, None, DISCRETE_DATA, 20),
    "bc-box": call("BC", BC, None, BOX_DATA, 20),
    "bc-members": call("BC", {**BC, "members": 2}, None, BOX_DATA, 20),
    "bc-squash": call("BC", {**BC, "squash": True}, PENDULUM, BOX_DATA, 20),
    "dagger": call("DAgger", DAGGER, Quiz(), steps=64, expert=Quiz().expert()),
    "dagger-policy": call("DAgger", DAGGER, PENDULUM, steps=64, expert=finished("ppo-box")),
    "gail": call("GAIL", GAIL, CARTPOLE, DISCRETE_DATA),
    "airl": call("AIRL", GAIL, CARTPOLE, DISCRETE_DATA),
    "dac": call("DAC", DAC, CARTPOLE, DISCRETE_DATA),
    "bail": from_log("BAIL", BAIL, BOX_DATA),
    "bail-progressive": from_log(
        "ProgressiveBAIL", {**CLONING, "envelope": ENVELOPE}, BOX_DATA, 20
    ),
    "top-share": from_log("TopShare", {**CLONING, "share": 0.5}, DISCRETE_DATA),
    "iql": from_log("IQL", CLONING, DISCRETE_DATA),
    "td3bc": from_log("TD3BC", CLONING, BOX_DATA),
    "maxent-irl": call("MaxEntIRL", {}, JUNGLE, JUNGLE_DATA[1], 4),
    "mce-irl": call("MCEIRL", {}, JUNGLE, JUNGLE_DATA[2], 4),
    "population-irl": call(
        "PopulationIRL",
        {},
        JUNGLE,
        JUNGLE_DATA[0],
        4,
        related=[JUNGLE_DATA[1], finished("mce-irl")],
    ),
    "pooled-irl": call("PooledIRL", {}, JUNGLE, JUNGLE_DATA[0], 4, related=JUNGLE_DATA[1:]),
    "meta-airl": call(
        "MetaAIRL",
        {"airl": GAIL, "rounds": 2, "meta_share": 0.75},
        CARTPOLE,
        DISCRETE_DATA,
        192,
        related=["inputs/cartpole-left.tacit", "inputs/cartpole-right.tacit"],
    ),
    "modular-ppo": call("ModularPPO", PPO, BLOCKS, partners=["1,0,3,2", "2,3,1,0"]),
    "maml": call("MAML", {"learner": PPO}, BLOCKS, steps=192, partners=["1,0,3,2", "2,3,1,0"]),
    "self-play": call("SelfPlay", SELF_PLAY, ARMS, steps=256, partners="self"),
    "goal-dqn": call("GoalDQN", GOALS, TwoScores(Quiz())),
    "nsga2": call("NSGA2", {**NET, "population": 4, "trials": 2}, TwoScores(Quiz()), steps=320),
    "command-gail": Command(
        "gail",
        f"--env {CARTPOLE} --data {DISCRETE_DATA} --steps 96 --seed 3 --episodes 2 "
        "--evaluations 0 --hidden 8 --batch 16 --replay 96 --learner.hidden 8 --learner.envs 4 "
        "--learner.horizon 8 --learner.minibatch 16 --learner.learning-rate 0.01",
    ),
    "command-bc": Command(
        "bc", f"--data {BOX_DATA} --steps=15 --hidden 8 --batch 16 --check-every 5"
    ),
    "reinforce": call("Reinforce", {"envs": 4, "horizon": 8}, Quiz(answers="box")),
    "ppo-init": call("PPO", {**PPO, "warmup": 1}, PENDULUM, init=finished("bc-box", "policy")),
    "ppo-init-sac": call("PPO", {**PPO, "warmup": 1}, PENDULUM, init=finished("sac-box")),
    "ppo-reward": call("PPO", PPO, CARTPOLE, reward=finished("airl", "reward")),
    "ppo-scripts": call("PPO", PPO, BLOCKS, partners=["1,0,3,2", "2,3,1,0"]),
    "ppo-pool": call("PPO", PPO, ARMS, partners=finished("self-play")),
    "ppo-policies": call(
        "PPO", PPO, ARMS, partners=[finished("ppo-pool", "policy"), finished("self-play") + "@1"]
    ),
    "modular-ppo-pool": call("ModularPPO", PPO, ARMS, partners=finished("self-play")),
    "modular-ppo-policies": call(
        "ModularPPO", PPO, ARMS, partners=[finished("ppo-pool"), finished("ppo-policies")]
    ),
    "self-play-box": call("SelfPlay", SELF_PLAY, Meeting(time_limit=2), steps=256, partners="self"),
    "ppo-images": call("PPO", {**PPO, "learning_rate": 0.001}, Stripes(time_limit=5)),
    "gail-host": call("GAIL", GAIL, cartpole_on_host, DISCRETE_DATA, workers=0),
    "gail-expert": call("GAIL", GAIL, CARTPOLE, expert=finished("ppo", "policy")),
    "gail-own-learner": Call(
        lambda: tacit.GAIL(learner=tacit.PPO(**PPO), **ADVERSARY),
        {"env": CARTPOLE, "data": DISCRETE_DATA, "steps": 128},
    ),
    "airl-box": call("AIRL", GAIL, PENDULUM, BOX_DATA),
    "dac-box": call("DAC", DAC, PENDULUM, BOX_DATA),
    "iql-box": from_log("IQL", CLONING, BOX_DATA),
    "bail-returns": from_log("BAIL", BAIL, BOX_DATA, returns="inputs/returns.npy"),
    "meta-airl-reward": call(
        "MetaAIRL", {"airl": GAIL}, CARTPOLE, DISCRETE_DATA, related=[finished("meta-airl")]
    ),
    "dqn-weights": call("DQN", {**DQN, "weights": (0.3, 0.7)}, TwoScores(Quiz())),
    "goal-dqn-constrained": call("GoalDQN", {**GOALS, "constrained": True}, "tacit/Epidemic-v0"),
}


def behaviour(folder, case):
    """What the policy, the reward and the front in a run's folder make of fixed observations."""
    with np.load(f"{case}/observations.npz") as stored:
        obs = stored["all"] if stored.files == ["all"] else dict(stored)
    policy = tacit.load_policy(folder)
    draws = policy.predict(obs, deterministic=False, seed=0)
    found = {"actions": policy.predict(obs), "draws": draws}
    if Path(folder, "reward").exists():
        ends = np.arange(len(draws)) % 4 == 0
        found["rewards"] = tacit.load_reward(folder).predict(obs, draws, ends)
    for name in ("front", "best-front"):
        if Path(folder, name).exists():
            front = tacit.load_front(Path(folder, name))
            found[f"{name} means"] = front.means
            found[f"{name} actions"] = [point.policy.predict(obs) for point in front.points]
    return {name: np.asarray(value) for name, value in found.items()}
