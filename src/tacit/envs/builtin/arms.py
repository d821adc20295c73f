"""Arms: both players see a context, and score if they pull the same good arm (Shih et al. 2021)."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiDiscrete

from tacit.core.arrays import Array, Randomness, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.settings import checked
from tacit.core.trees import Tree
from tacit.envs.games.game import Game, option, with_mask


class State(NamedTuple):
    context: Array
    pulled: Array
    """Each seat's arm, or -1."""


class _Script(Module):
    arms: Array

    def __call__(self, views: Tree, key: Randomness) -> Array:
        contexts = views["observation"][:, 0]
        return namespace(contexts).asarray(self.arms)[contexts]


class _Bandit(Game):
    optimal_mask: bool = option("optimal_mask", False)

    simultaneous: ClassVar = True

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int]:
        """The numbers of contexts and of arms."""

    @abc.abstractmethod
    def scoring(self, contexts: Array) -> Array:
        """Which arms score. The arms are the last axis, which has length 1 in `contexts`."""

    @property
    def observation_space(self) -> Dict:
        return with_mask(MultiDiscrete([self.shape[0]]), self.shape[1])

    @property
    def action_space(self) -> Discrete:
        return Discrete(self.shape[1])

    @property
    def most_moves(self) -> int:
        return 2

    def reset(self, key: jax.Array) -> State:
        return State(jax.random.randint(key, (1,), 0, self.shape[0]), jnp.full(2, -1))

    def turn(self, state: State) -> Array:
        return (state.pulled >= 0).sum() % 2

    def view(self, state: State, seat: Array) -> Tree:
        free = jnp.logical_not(self.optimal_mask & (seat == 0))
        return {"observation": state.context, "action_mask": self.scoring(state.context) | free}

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        pulled = jnp.where(jnp.arange(2) == self.turn(state), action, state.pulled)
        scored = (pulled[0] == pulled[1]) & self.scoring(state.context)[action]
        return State(state.context, pulled), scored.astype("f4"), pulled[1] >= 0

    def optimal(self, views: Tree) -> Array:
        return self.scoring(views["observation"])

    def script(self, entries: Sequence[int], seat: int) -> _Script:
        contexts, arms = self.shape
        if len(entries) != contexts or not all(0 <= arm < arms for arm in entries):
            raise SettingError(
                f"The script {list(entries)} doesn't fit the game. Give one arm from 0 to "
                f"{arms - 1} for each of its {contexts} contexts."
            )
        return _Script(np.array(entries, np.int32))

    def show(self, state: State, seat: int) -> str:
        if state.pulled[1] >= 0:
            return (
                f"You pulled arm {state.pulled[seat]}, and the other arm {state.pulled[1 - seat]}."
            )
        good = " or both ".join(map(str, np.flatnonzero(self.scoring(state.context))))
        return f"Context {state.context[0]}. You score if you both pull {good}."


class Arms(_Bandit):
    """In context c of n, arms c and c + n score. In the first m only c does (inverted: c + n)."""

    alternates: ClassVar = True

    n: int = eqx.field(static=True, default=4)
    m: int = option("m", 0, at_least=0)
    inverted: bool = option("inverted", False)

    def __check_init__(self) -> None:
        checked("n", self.n, int, at_least=1)
        checked("m", self.m, int, at_most=self.n)

    @property
    def shape(self) -> tuple[int, int]:
        return self.n, 2 * self.n

    def scoring(self, contexts: Array) -> Array:
        arms = np.arange(2 * self.n)
        upper: Any = arms >= self.n
        return (contexts == arms % self.n) & ((contexts >= self.m) | (self.inverted == upper))

    @property
    def pools(self) -> Mapping[str, Sequence[Sequence[int]]]:
        published = {
            "train": [(0, 1, 2, 3), (4, 1, 6, 7), (0, 5, 2, 7), (4, 5, 6, 3)],
            "test": [(0, 1, 2, 7), (4, 1, 6, 3), (0, 5, 2, 3), (4, 5, 6, 7)],
        }
        return published if self.n == 4 else {}

    def script(self, entries: Sequence[int], seat: int) -> _Script:
        """Where only one arm scores, a script pulls it: that is a rule, and no convention."""
        habits, contexts = super().script(entries, seat).arms, np.arange(self.n, dtype=np.int32)
        only = contexts + np.int32(self.n if self.inverted else 0)
        return _Script(np.where(contexts < self.m, only, habits))


class SmallArms(_Bandit):
    """The game of the paper's user study. In its three contexts {0}, {2, 3} and {1, 3} score."""

    alternates: ClassVar = True

    @property
    def shape(self) -> tuple[int, int]:
        return 3, 4

    def scoring(self, contexts: Array) -> Array:
        table = np.array([[1, 0, 0, 0], [0, 0, 1, 1], [0, 1, 0, 1]], bool)
        return namespace(contexts).asarray(table)[contexts[..., 0]]

    @property
    def pools(self) -> Mapping[str, Sequence[Sequence[int]]]:
        return {
            "train": 10 * [(0, 2, 1)] + 2 * [(0, 3, 3)],
            "test": 5 * [(0, 2, 1)] + 3 * [(0, 3, 3)] + 2 * [(0, 3, 1)],
        }
