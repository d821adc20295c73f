"""Behaviour cloning (Pomerleau 1991)."""

from typing import ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box

from tacit.core import arrays, spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import MOST, setting
from tacit.core.stacks import either
from tacit.data import padding
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.chunked_cloning import ChunkedCloning
from tacit.imitation.cloning import Clone
from tacit.nn import Activation, Ensemble, Params, Policy
from tacit.rl import Cadence, Inputs, Metrics, Problem
from tacit.rl.presets import WithPreset

_MOST_HELD_OUT_STEPS, _MOST_HELD_OUT_NUMBERS = 4096, 2**23
"""A check looks at no more of the held-out steps than this, so that it stays cheap."""

_DEFAULTS: dict[str, tuple[object, object]] = {
    "weight_decay": (0.0, 0.05),
    "hidden": ((64, 64), (128, 128, 128, 128)),
    "activation": ("tanh", "silu"),
    "squash": (False, True),
    "opening": (1, 4),
    "patience": (25, 100),
}
"""Each setting's usual default, and its default for joints."""


class State(NamedTuple):
    clones: tuple[Clone, ...]
    best: Params
    best_metrics: Metrics
    lowest: Array
    stale_checks: Array


class Split(NamedTuple):
    """The held-out steps are padded, and `counted` marks those that are no padding."""

    training: Sampler
    held_out: Transitions | None
    counted: Array

    def unpadded(self) -> Transitions | None:
        """The held-out steps, each once."""
        held_out, counted = arrays.to_host((self.held_out, self.counted))
        return held_out and trees.take(held_out, counted)


def hold_out(
    data: Episodes, share: float, rng: np.random.Generator
) -> tuple[Episodes, Episodes | None]:
    """Whole episodes to train on, and to validate on. Too few episodes leave none for that."""
    count = min(int(share * len(data) + 0.5), len(data) - 1)
    if count == 0:
        return data, None
    order = rng.permutation(len(data))
    return data[np.sort(order[count:])], data[np.sort(order[:count])]


def with_openings(lengths: np.ndarray, times: int) -> np.ndarray:
    """The numbers of all steps, and those in the first twentieth of an episode several times.

    Every episode must get through its start, which is unlike the rest and rare in the data.
    """
    opening = np.concatenate([20 * np.arange(length) < length for length in lengths])
    return np.repeat(np.arange(len(opening)), np.where(opening, times, 1))


class BC(ChunkedCloning[State], WithPreset[State]):
    """Behaviour cloning: copy demonstrated actions, with no environment.

    The preset for joints has a larger network, trained for longer.
    """

    weight_decay: float | None = setting(  # type: ignore[assignment]
        None, "Decoupled weight decay. Default: 0, or 0.05 for joints.", at_least=0
    )
    hidden: tuple[int, ...] | None = setting(  # type: ignore[assignment]
        None, "Widths of the hidden layers. Default: 64 64, or four of 128 for joints.", at_least=1
    )
    activation: Activation | None = setting(  # type: ignore[assignment]
        None, "The hidden layers' activation. Default: tanh, or silu for joints."
    )
    squash: bool | None = setting(
        None, "Pass bounded continuous actions through tanh. Default: for joints."
    )
    opening: int | None = setting(
        None,
        "How many times the first twentieth of each episode counts. Default: 1, or 4 for joints.",
        at_least=1,
        at_most=1000,
    )
    members: int = setting(
        1,
        "Networks that learn side by side. The policy takes their mean output.",
        at_least=1,
        at_most=256,
    )
    validation: float = setting(0.1, "The share of episodes held out.", at_least=0, below=1)
    check_every: int = setting(
        200, "Updates between checks of the held-out loss.", at_least=1, at_most=MOST
    )
    patience: int | None = setting(
        None,
        "Stop after this many checks in a row that are worse than the best. Default: 25, or 100 "
        "for joints.",
        at_least=1,
    )
    noise_margin: float = setting(
        1.0, "A check is only worse than the best by more standard errors than this.", at_least=0
    )

    inputs: ClassVar = Inputs(data=True)
    takes_flows: ClassVar = False
    for_joints: ClassVar = "a larger network, with weight decay, trained for longer"
    sections: ClassVar = ("learning", "people")
    metrics: ClassVar = {
        "loss": "The negative log-likelihood of the training actions.",
        "held_out_loss": "The same on held-out episodes. For choices, it picks the policy.",
        "held_out_accuracy": "The share of held-out actions that the policy picks too.",
        "held_out_error": "The mean absolute distance from the held-out actions. For continuous "
        "ones, it picks the policy.",
    }

    def resolve(self, problem: Problem) -> Self:
        if self.members > 1 and problem.init is not None:
            raise SettingError("Several members can't start from a policy. Leave out --members.")
        return self.fill(**{name: pair[problem.has_joints] for name, pair in _DEFAULTS.items()})

    def cadence(self, problem: Problem) -> Cadence:
        return Cadence(steps=40_000 if problem.has_joints else 20_000, horizon=self.check_every)

    def sampler(self, problem: Problem, rng: np.random.Generator) -> Split:
        assert problem.data is not None
        assert self.opening is not None
        training, held = hold_out(problem.data, self.validation, rng)
        steps, held_out, counted = self.steps_of(training, problem), None, None
        if held is not None:
            count = _MOST_HELD_OUT_NUMBERS // self.encoder(problem).size
            count = min(max(64, count), _MOST_HELD_OUT_STEPS)
            rows = padding.repeated(rng.permutation(held.steps), count)
            held_out, counted = self.steps_of(held, problem)[rows], np.arange(count) < held.steps
        if self.opening > 1:
            steps = steps.only(with_openings(training.lengths, self.opening))
        return Split(steps.padded(), held_out, counted)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        steps, squash = problem.sampler.training, bool(self.squash)
        clones = tuple(self.first_clone(problem, steps, rng, squash) for _ in range(self.members))
        policy = _together(clones)
        names = () if problem.sampler.held_out is None else ("held_out_loss", _measure(policy))
        unbeaten = np.finfo(np.float32).max
        return State(clones, policy.params, dict.fromkeys(names, unbeaten), unbeaten, np.int32(0))

    def update(
        self, state: State, batch: Split, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        (steps, held_out, counted), shape = batch, (self.check_every, self.batch)
        keys = [key] if self.members == 1 else jax.random.split(key, self.members)
        fitted = [
            self.fit(
                clone, steps, steps.draw(own, *shape), progress, key=jax.random.fold_in(own, 1)
            )
            for clone, own in zip(state.clones, keys, strict=True)
        ]
        clones, losses = zip(*fitted, strict=True)
        policy, loss = _together(clones).planner, sum(losses) / len(losses)
        if held_out is None:
            return state._replace(clones=clones, best=policy.params), {"loss": loss}
        checked = {
            "held_out_loss": policy.loss(held_out.observation, held_out.action).mean(where=counted),
            _measure(policy): _agreement(policy, held_out).mean(where=counted),
        }
        # Of checks that only noise tells apart, the latest has had the most training.
        errors = _errors(policy, held_out)
        error, spread = errors.mean(where=counted), errors.std(where=counted)
        kept = error < state.lowest + self.noise_margin * spread / jnp.sum(counted) ** 0.5
        latest = policy.params, checked, jnp.minimum(error, state.lowest), 0
        earlier = state.best, state.best_metrics, state.lowest, state.stale_checks + 1
        return State(clones, *either(kept, latest, earlier)), {"loss": loss, **checked}

    def policy(self, state: State) -> Policy:
        return state.clones[0].policy.with_params(state.best)

    def finished(self, state: State) -> Array:
        return state.stale_checks >= self.patience

    def summary(self, state: State) -> dict[str, float]:
        return {name: float(value) for name, value in state.best_metrics.items()}


def _together(clones: tuple[Clone, ...]) -> Policy:
    """The policy whose outputs, and whose spread, are the mean of theirs."""
    if len(clones) == 1:
        return clones[0].policy
    stack = jax.tree.map(lambda *each: jnp.stack(each), *(c.policy.params for c in clones))
    head = jax.tree.map(lambda each: each.mean(axis=0), stack.head)
    return clones[0].policy.with_params(Params(Ensemble(stack.torso), head))


def _measure(policy: Policy) -> str:
    return "held_out_error" if isinstance(policy.action_space, Box) else "held_out_accuracy"


def _errors(policy: Policy, steps: Transitions) -> Array:
    """What picks the policy, for each step.

    As the spread of continuous actions narrows, their likelihood can fall while they still improve.
    """
    if not isinstance(policy.action_space, Box):
        return policy.loss(steps.observation, steps.action)
    chosen = spaces.clip(policy.action_space, policy.mode(steps.observation))
    return jnp.abs(policy.head.encode(chosen) - policy.head.encode(steps.action)).mean(axis=1)


def _agreement(policy: Policy, steps: Transitions) -> Array:
    chosen = spaces.clip(policy.action_space, policy.mode(steps.observation))
    if isinstance(policy.action_space, Box):
        return jnp.abs(chosen - steps.action).reshape(len(chosen), -1).mean(axis=1)
    return (chosen == steps.action).reshape(len(chosen), -1).all(axis=1)
