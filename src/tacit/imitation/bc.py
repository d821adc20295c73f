"""Behaviour cloning (Pomerleau 1991)."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.networks import Actor
from tacit.core.policy import Policy
from tacit.core.settings import setting
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.imitation.cloning import Clone, Cloning, Examples, negative_log_likelihood
from tacit.rl.algorithm import Algorithm, Cadence, Constant, Inputs, Metrics, Problem

_MOST_HELD_OUT_STEPS = 4096
"""A check looks at no more of the held-out steps than this, so that it stays cheap."""


class State(NamedTuple):
    clone: Clone
    best: Actor
    best_metrics: Metrics
    stale_checks: Array
    training: Constant[Buffer]
    held_out: Constant[Examples | None]


def hold_out(
    data: Episodes, share: float, rng: np.random.Generator
) -> tuple[Episodes, Episodes | None]:
    """Whole episodes to train on, and to validate on. Too few episodes leave none for that."""
    count = min(int(share * len(data) + 0.5), len(data) - 1)
    if count == 0:
        return data, None
    order = rng.permutation(len(data))
    return data[np.sort(order[count:])], data[np.sort(order[:count])]


class BC(Cloning, Algorithm[State]):
    """Behaviour cloning: copy demonstrated actions, with no environment."""

    validation: float = setting(0.1, "The share of episodes held out.", at_least=0, below=1)
    check_every: int = setting(200, "Updates between checks of the held-out loss.", at_least=1)
    patience: int = setting(25, "Stop after this many checks with no new best.", at_least=1)

    inputs: ClassVar = Inputs(data=True)
    metrics: ClassVar = {
        "loss": "The negative log-likelihood of the training actions.",
        "held_out_loss": "The same on held-out episodes. The policy is the one with the lowest.",
        "held_out_accuracy": "The share of held-out actions that the policy picks too.",
        "held_out_error": "The mean absolute distance from the held-out actions.",
    }

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=20_000, horizon=self.check_every)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        assert problem.data is not None
        training, held = hold_out(problem.data, self.validation, rng)
        held_out = None
        if held is not None:
            rows = rng.permutation(held.steps)[:_MOST_HELD_OUT_STEPS]
            held_out = trees.take(Examples.of(held), rows)
        clone = self.new_clone(problem, Examples.of(training), rng)
        names = () if held is None else ("held_out_loss", _measure(clone.policy))
        return State(
            clone,
            clone.policy.network,
            dict.fromkeys(names, np.finfo(np.float32).max),
            np.int32(0),
            Constant(Buffer.of(Examples.of(training))),
            Constant(held_out),
        )

    def update(
        self, state: State, batch: None, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        clone, loss = self.fit(state.clone, state.training.value, key, self.check_every, progress)
        policy, held_out = clone.policy, state.held_out.value
        if held_out is None:
            return state._replace(clone=clone, best=policy.network), {"loss": loss}
        checked = {
            "held_out_loss": negative_log_likelihood(policy, held_out).mean(),
            _measure(policy): _agreement(policy, held_out),
        }
        better = checked["held_out_loss"] < state.best_metrics["held_out_loss"]
        best, best_metrics, stale_checks = jax.tree.map(
            lambda new, old: jnp.where(better, new, old),
            (policy.network, checked, 0),
            (state.best, state.best_metrics, state.stale_checks + 1),
        )
        state = State(clone, best, best_metrics, stale_checks, state.training, state.held_out)
        return state, {"loss": loss, **checked}

    def policy(self, state: State) -> Policy:
        return state.clone.policy.replace(network=state.best)

    def finished(self, state: State) -> Array:
        return state.stale_checks >= self.patience

    def summary(self, state: State) -> dict[str, float]:
        return {name: float(value) for name, value in state.best_metrics.items()}


def _measure(policy: Policy) -> str:
    return "held_out_error" if isinstance(policy.action_space, Box) else "held_out_accuracy"


def _agreement(policy: Policy, examples: Examples) -> Array:
    chosen = spaces.clip(policy.action_space, policy.mode(examples.observation))
    if isinstance(policy.action_space, Box):
        return jnp.abs(chosen - examples.action).mean()
    return (chosen == examples.action).reshape(len(chosen), -1).all(axis=1).mean()
