"""The protocol of a game that compiles."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import equinox as eqx
import numpy as np
from gymnasium.spaces import Dict, MultiBinary, Space

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.core.trees import Tree
from tacit.envs.environment import Environment


class Game(Environment):
    """Players who share their spaces and their reward, and move one at a time.

    `step` is the move of whoever's `turn` it is. So as an environment, a game has one policy play
    all seats.

    Attributes:
        simultaneous: No seat sees the moves just made, so all might as well move at once.
        alternates: A promise that the seats move one after another, from seat 0, which saves
            compiling a loop. A subclass may change the rules, so it doesn't inherit the promise.
    """

    simultaneous: ClassVar[bool] = False
    alternates: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.alternates = vars(cls).get("alternates", False)

    @property
    def seat_count(self) -> int:
        return 2

    @abc.abstractmethod
    def turn(self, state: Any) -> Array:
        """The seat that moves next."""

    @abc.abstractmethod
    def view(self, state: Any, seat: Array) -> Tree:
        """What this seat sees of a state. In a dict, `action_mask` has the legal moves."""

    def observe(self, state: Any) -> Tree:
        return self.view(state, self.turn(state))

    @property
    def most_moves(self) -> int | None:
        """No game lasts longer than this, counting all players' moves."""
        return None

    def optimal(self, views: Tree) -> Array | None:
        """Which of seat 0's actions an optimal pair takes, for one view or a batch, if known."""
        return None

    @property
    def pools(self) -> Mapping[str, Sequence[Sequence[int]]]:
        """The scripts of the published partners, under the names `train` and `test`."""
        return {}

    def script(self, entries: Sequence[int], seat: int) -> Callable[[Tree, Any], Array]:
        """The partner that these numbers describe: from a batch of views and a key to actions."""
        raise SettingError(
            f"{type(self).__name__} has no scripted partners. Train some with `tacit train "
            "self-play`, and give that run's folder."
        )

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments of `tacit.load` that pick this game's recordings from a file of several."""
        return {}

    @property
    def move_names(self) -> Sequence[str]:
        """What a person types for each action."""
        space: Any = self.action_space
        return [str(space.start + action) for action in range(space.n)]

    def show(self, state: Any, seat: int) -> str:
        """What a person in this seat sees, as text. The state is in NumPy."""
        return str(self.view(state, seat))


def with_mask(observation: Space, actions: int) -> Dict:
    """The space of a view in PettingZoo's layout."""
    return Dict(observation=observation, action_mask=MultiBinary(actions))


def option(name: str, default: bool | int, **limits: float) -> Any:
    """A field that is held as an array, so that all its values share one compiled program."""
    kind = type(default)

    def convert(value: Any) -> Array:
        return (np.bool_ if kind is bool else np.int32)(checked(name, value, kind, **limits))

    return eqx.field(default=default, converter=convert)
