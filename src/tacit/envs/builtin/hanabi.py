"""Hanabi for two, as the Hanabi Learning Environment has it (Bard et al. 2020)."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Dict, Discrete, MultiBinary

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.core.trees import Tree
from tacit.envs.games.game import Game, with_mask

NONE = -1
"""No card, or no move. A card is `colour * ranks + rank`."""

_COLOURS = "RYGWB"


class Hands(NamedTuple):
    """Along the axes (seat, slot). A hint names a feature: a colour, or after those a rank."""

    cards: Array
    possible: Array
    """The features that the hints leave possible for each card."""
    told: Array
    """The feature that a hint pointed out, for each card that it did."""


class LastMove(NamedTuple):
    action: Array
    card: Array
    """The card that was played or discarded."""
    touched: Array
    """The slots that a hint pointed to."""


class State(NamedTuple):
    deck: Array
    drawn: Array
    hands: Hands
    fireworks: Array
    discards: Array
    hints: Array
    lives: Array
    last: LastMove
    turns_left: Array
    """It starts to count once the deck is empty."""
    seat: Array


class Hanabi(Game):
    """The defaults are the small game of Shih et al. (2021).

    The actions are: discard each slot, play each slot, hint each colour, hint each rank. A reward
    is the change in the score, which falls to 0 with the last life.
    An illegal move takes all lives.
    """

    alternates: ClassVar = True

    colours: int = eqx.field(static=True, default=1)
    ranks: int = eqx.field(static=True, default=5)
    hand: int = eqx.field(static=True, default=2)
    hints: int = eqx.field(static=True, default=3)
    lives: int = eqx.field(static=True, default=3)

    def __check_init__(self) -> None:
        for name in ("colours", "ranks", "hand"):
            checked(name, getattr(self, name), int, at_least=1, at_most=5)
        checked("hints", self.hints, int, at_least=0)
        checked("lives", self.lives, int, at_least=1)
        if 2 * self.hand > len(self.cards):
            raise SettingError(
                f"Two hands of {self.hand} need more than the deck's {len(self.cards)} cards. "
                "Take smaller hands, or more colours or ranks."
            )

    @property
    def cards(self) -> np.ndarray:
        """The deck in order: of each colour three lowest cards, one highest and two of the rest."""
        copies = [3, *[2] * (self.ranks - 2), 1][: self.ranks] * self.colours
        return np.repeat(np.arange(len(copies), dtype=np.int32), copies)

    @property
    def observation_space(self) -> Dict:
        kinds, features, deck = self.colours * self.ranks, self._features, len(self.cards)
        hands = self.hand * (kinds + 2 * 2 * features)
        board = kinds + self.hints + self.lives + 2 * deck - 2 * self.hand + 1
        last_move = self._actions + kinds + self.hand
        return with_mask(MultiBinary(hands + board + last_move), self._actions)

    @property
    def action_space(self) -> Discrete:
        return Discrete(self._actions)

    @property
    def most_moves(self) -> int:
        """Each move takes a card or a token, each card gives at most one token, and two end it."""
        return 2 * (len(self.cards) - 2 * self.hand) + self.hints + 2

    def reset(self, key: jax.Array) -> State:
        return self.dealt(jax.random.permutation(key, self.cards))

    def dealt(self, deck: Array) -> State:
        """The start of the game with this deck. Seat 0 gets the first cards."""
        nothing = jnp.zeros((2, self.hand, self._features), bool)
        return State(
            deck=deck,
            drawn=jnp.int32(2 * self.hand),
            hands=Hands(deck[: 2 * self.hand].reshape(2, self.hand), ~nothing, nothing),
            fireworks=jnp.zeros(self.colours, jnp.int32),
            discards=jnp.zeros(self.colours * self.ranks, jnp.int32),
            hints=jnp.int32(self.hints),
            lives=jnp.int32(self.lives),
            last=LastMove(jnp.int32(NONE), jnp.int32(NONE), jnp.zeros(self.hand, bool)),
            turns_left=jnp.int32(2),
            seat=jnp.int32(0),
        )

    def turn(self, state: State) -> Array:
        return state.seat

    def view(self, state: State, seat: Array) -> Tree:
        own, other = _sides(state.hands, seat)
        kinds, cards = np.arange(self.colours * self.ranks), self.cards
        copy = np.arange(len(cards)) - np.searchsorted(cards, cards)
        parts = [
            other.cards[:, None] == kinds,
            *(own.possible, own.told, other.possible, other.told),
            state.fireworks[:, None] == 1 + np.arange(self.ranks),
            state.hints > np.arange(self.hints),
            state.lives > np.arange(self.lives),
            state.drawn <= np.arange(2 * self.hand, len(cards)),
            state.discards[cards] > copy,
            state.turns_left < 2,
            state.last.action == np.arange(self._actions),
            state.last.card == kinds,
            state.last.touched,
        ]
        obs = jnp.concatenate([part.ravel() for part in parts])
        return {"observation": obs, "action_mask": self._legal(state, own, other)}

    def step(self, state: State, action: Array, key: jax.Array) -> tuple[State, Array, Array]:
        own, other = _sides(state.hands, state.seat)
        legal = self._legal(state, own, other)[action]
        discarding, hinting = action < self.hand, action >= 2 * self.hand
        slot = jnp.where(hinting, self.hand, action % self.hand)
        card = jnp.where(hinting, NONE, own.cards[action % self.hand])

        playing = ~discarding & ~hinting
        colour, rank = jnp.divmod(card, self.ranks)
        extends = playing & (colour == np.arange(self.colours)) & (state.fireworks == rank)
        fits = extends.any()
        refund = discarding | (fits & (rank == self.ranks - 1))

        empty = state.drawn == len(self.cards)
        own = self._replenished(own, slot, jnp.where(empty, NONE, state.deck[state.drawn]))
        other, touched = self._hinted(other, action - 2 * self.hand)
        both = jax.tree.map(lambda *sides: jnp.stack(sides), own, other)
        moved = State(
            deck=state.deck,
            drawn=state.drawn + (~hinting & ~empty),
            hands=jax.tree.map(lambda part: jnp.where(state.seat == 0, part, part[::-1]), both),
            fireworks=state.fireworks + extends,
            discards=state.discards + (~fits & (card == np.arange(len(state.discards)))),
            hints=jnp.minimum(state.hints + refund - hinting, self.hints),
            lives=jnp.where(legal, state.lives - (playing & ~fits), 0),
            last=LastMove(action.astype(jnp.int32), card, touched),
            turns_left=state.turns_left - empty,
            seat=1 - state.seat,
        )
        score = _score(moved)
        over = (moved.lives == 0) | (score == self.colours * self.ranks) | (moved.turns_left == 0)
        return moved, (score - _score(state)).astype("f4"), over

    @property
    def move_names(self) -> Sequence[str]:
        slots = range(1, self.hand + 1)
        moves = [f"{verb} {slot}" for verb in ("discard", "play") for slot in slots]
        return [*moves, *(f"hint {name}" for name in self._feature_names)]

    def show(self, state: State, seat: int) -> str:
        def named(cards: Array) -> str:
            pairs = (divmod(card, self.ranks) for card in cards if card != NONE)
            return " ".join(f"{_COLOURS[colour]}{rank + 1}" for colour, rank in pairs) or "none"

        def known(side: int) -> str:
            names = np.array(self._feature_names)
            return " ".join("".join(names[row]) for row in state.hands.possible[side] if row.any())

        tops = np.arange(self.colours) * self.ranks + state.fireworks - 1
        last = "none" if state.last.action == NONE else self.move_names[state.last.action]
        return "\n".join(
            [
                f"Last move: {last}. Hints {state.hints}, lives {state.lives}, "
                f"deck {len(self.cards) - state.drawn}.",
                f"Fireworks: {named(tops[state.fireworks > 0])}. "
                f"Discards: {named(np.repeat(np.arange(len(state.discards)), state.discards))}.",
                f"The other holds {named(state.hands.cards[1 - seat])}, "
                f"and knows them to be {known(1 - seat)}.",
                f"Your cards may be {known(seat)}.",
            ]
        )

    @property
    def _features(self) -> int:
        return self.colours + self.ranks

    @property
    def _feature_names(self) -> list[str]:
        return [*_COLOURS[: self.colours], *map(str, range(1, self.ranks + 1))]

    @property
    def _actions(self) -> int:
        return 2 * self.hand + self._features

    def _has(self, cards: Array) -> Array:
        """For each card, whether it has each feature."""
        colour, rank = jnp.divmod(cards[:, None], self.ranks)
        found = [colour == np.arange(self.colours), rank == np.arange(self.ranks)]
        return jnp.concatenate(found, axis=1) & (cards[:, None] != NONE)

    def _legal(self, state: State, own: Hands, other: Hands) -> Array:
        held, present = own.cards != NONE, self._has(other.cards).any(axis=0)
        return jnp.concatenate(
            [held & (state.hints < self.hints), held, present & (state.hints > 0)]
        )

    def _replenished(self, hand: Hands, slot: Array, card: Array) -> Hands:
        """Without the card in `slot`, if there is such a slot, and with the new one last."""
        new = Hands(card, jnp.full(self._features, card != NONE), jnp.zeros(self._features, bool))
        kept = np.arange(self.hand) + (np.arange(self.hand) >= slot)
        closed_up: Hands = jax.tree.map(
            lambda held, last: jnp.concatenate([held, last[None]])[kept], hand, new
        )
        return closed_up

    def _hinted(self, hand: Hands, feature: Array) -> tuple[Hands, Array]:
        """After a hint of this feature, if there is such a feature, and the slots pointed to."""
        features = np.arange(self._features)
        named = feature == features
        touched = (self._has(hand.cards) & named).any(axis=1, keepdims=True)
        rivals = ~named & ((feature < self.colours) == (features < self.colours))
        possible = hand.possible & ~jnp.where(touched, rivals, named)
        return Hands(hand.cards, possible, hand.told | (touched & named)), touched[:, 0]


def _sides(hands: Hands, seat: Array) -> tuple[Hands, Hands]:
    """This seat's hand, and the other's."""
    own = Hands(*(jnp.where(seat == 0, part[0], part[1]) for part in hands))
    return own, Hands(*(jnp.where(seat == 0, part[1], part[0]) for part in hands))


def _score(state: State) -> Array:
    return jnp.where(state.lives > 0, state.fireworks.sum(), 0)
