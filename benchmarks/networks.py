"""Scores with history where velocities are hidden, and with a network of one's own.

python benchmarks/networks.py pendulum_final.npz [history|own]
"""

import statistics
import sys
from typing import Any

import equinox as eqx
import gymnasium
import jax
import numpy as np
from gymnasium.spaces import Box
from harness import print_table

import tacit
from tacit.envs.builtin.classic import CartPole, Pendulum

SEEDS = range(3)


class BlindCartPole(CartPole):
    observation_space = Box(-np.inf, np.inf, (2,))

    def observe(self, state: Any) -> Any:
        return super().observe(state)[::2]


class BlindPendulum(Pendulum):
    observation_space = Box(-1, 1, (2,))

    def observe(self, state: Any) -> Any:
        return super().observe(state)[:2]


def make(inputs: int, outputs: int, key: jax.Array) -> eqx.Module:
    first, second, last = jax.random.split(key, 3)
    normed = [eqx.nn.LayerNorm(64), eqx.nn.Lambda(jax.nn.silu)]
    layers = [eqx.nn.Linear(inputs, 64, key=first), *normed, eqx.nn.Linear(64, 64, key=second)]
    return eqx.nn.Sequential([*layers, *normed, eqx.nn.Linear(64, outputs, key=last)])


def scores(algorithm: Any, env: Any, data: Any = None, **options: Any) -> str:
    runs = (tacit.train(algorithm, env, data, seed=s, evaluations=0, **options) for s in SEEDS)
    means = [run.score.mean for run in runs]
    return f"{statistics.mean(means):,.0f} ({min(means):,.0f})"


def history(demos: tacit.Episodes) -> None:
    blind = demos.replace(
        observations=demos.observations[:, :2], final_observations=demos.final_observations[:, :2]
    )
    pendulum, cartpole = BlindPendulum(time_limit=200), BlindCartPole(time_limit=500)
    rows = [
        ["`bc`, Pendulum", *(scores(tacit.BC(history=n), pendulum, blind) for n in (1, 2))],
        ["`ppo`, CartPole", *(scores(tacit.PPO(history=n), cartpole) for n in (1, 2))],
    ]
    rows[0].append(scores(tacit.BC(), "Pendulum-v1", demos))
    rows[1].append(scores(tacit.PPO(), "CartPole-v1"))
    print_table(["", "No history", "`--history 2`", "With the velocities"], rows)


def own(demos: tacit.Episodes) -> None:
    both, space = {"network": make, "critic_network": make}, gymnasium.make("Pendulum-v1")
    space.action_space.seed(0)
    random = tacit.collect(lambda _: space.action_space.sample(), "Pendulum-v1", len(demos))
    log = tacit.Episodes.concatenate([random, demos])
    rows = [
        ["`bc`", "Pendulum's demonstrations", scores(tacit.BC(network=make), "Pendulum-v1", demos)],
        ["`ppo`", "CartPole", scores(tacit.PPO(**both), "CartPole-v1")],
        ["`sac`", "Pendulum, 20,000 steps", scores(tacit.SAC(**both), "Pendulum-v1", steps=20_000)],
        [
            "`iql`",
            f"Those demonstrations and as many random episodes, at {log.returns.mean():,.0f}",
            scores(tacit.IQL(**both), "Pendulum-v1", log),
        ],
    ]
    print_table(["Method", "Task", "Return"], rows)


if __name__ == "__main__":
    for part in (history, own):
        if part.__name__ in (sys.argv[2:] or [part.__name__]):
            part(tacit.load(sys.argv[1]))
