"""One seat at a table, or both, as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import gymnasium
from gymnasium.spaces import Discrete

from tacit.core import spaces, values
from tacit.core.errors import EnvError, TacitError
from tacit.core.trees import Tree, take
from tacit.envs.games.pairing import introducing
from tacit.envs.games.partners import Partner
from tacit.envs.games.tables import Table, check_legal

_Step: TypeAlias = tuple[Tree, float, bool, bool, dict[str, Any]]


class Seat(gymnasium.Env):
    """The host's counterpart of `Pairing`. A step earns all that arrives until the next turn."""

    def __init__(
        self, table: Table, partners: Sequence[Partner], seat: int, introduces: bool = False
    ) -> None:
        self.table, self._partners, self._seat = table, partners, seat
        self._introduces = introduces
        seen, self.action_space = table.sides[seat]
        self.observation_space = introducing(seen, len(partners)) if introduces else seen

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Tree, dict[str, Any]]:
        super().reset(seed=seed)
        self.table.reset(int(self.np_random.integers(2**31)))
        self._partner, self._unpaid = int(self.np_random.integers(len(self._partners))), 0.0
        return self._await_turn(), {}

    def step(self, action: Any) -> _Step:
        table, seat = self.table, self._seat
        if not table.ended(seat):  # The partner's opening may have ended the game.
            check_legal(table.sides[seat], self._view, action, "The policy")
            self._unpaid += table.move(action)[seat]
        observation = self._await_turn()
        reward, self._unpaid = self._unpaid, 0.0
        return observation, reward, table.terminated[seat], table.truncated[seat], {}

    def close(self) -> None:
        self.table.close()

    def _await_turn(self) -> Tree:
        table, seat = self.table, self._seat
        while table.mover != seat and not table.ended(seat):
            action = None if table.ended(table.mover) else self._partners_move()
            self._unpaid += table.move(action)[seat]
        self._view = table.view(seat)
        known = {"observation": self._view, "partner": self._partner}
        return known if self._introduces else self._view

    def _partners_move(self) -> Any:
        partner, side = self._partners[self._partner], self.table.sides[1 - self._seat]
        view, who = self.table.view(1 - self._seat), f"The partner {partner.name}"
        views, _ = values.conform_one_or_many(side.observation_space, view, "observations")
        try:
            chosen = partner.player(views, self.np_random)
        except TacitError as error:
            raise EnvError(f"{who} made no valid move. {error}") from error
        action = take(spaces.deliver(side.action_space, chosen), 0)
        action = int(action) if isinstance(side.action_space, Discrete) else action
        check_legal(side, view, action, who)
        return action


class BothSeats(gymnasium.Env):
    """Self-play: a step is the move of whoever's turn it is, and earns the seats' mean reward."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.observation_space, self.action_space = table.sides[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Tree, dict[str, Any]]:
        super().reset(seed=seed)
        self._table.reset(int(self.np_random.integers(2**31)))
        self._view = self._table.view(self._table.mover)
        return self._view, {}

    def step(self, action: Any) -> _Step:
        table = self._table
        check_legal(table.sides[table.mover], self._view, action, "The policy")
        total = sum(table.move(action))
        while table.ended(table.mover) and not table.ended(1 - table.mover):
            total += sum(table.move(None))
        self._view, over = table.view(table.mover), table.ended(table.mover)
        return self._view, total / 2, all(table.terminated), over and any(table.truncated), {}

    def close(self) -> None:
        self._table.close()
