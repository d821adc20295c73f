import collections

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tacit
from tacit.envs.builtin.hanabi import Hanabi

PAPER = Hanabi()
FULL = Hanabi(colours=5, ranks=5, hand=5, hints=8, lives=3)
DISCARD, PLAY, HINT_COLOUR, HINT_RANK = 0, 2, 4, 5
"""The first action of each kind, in the paper's game."""


@eqx.filter_jit
def replay(game, decks, actions):
    """For each game and move: the mover's view and the hands before it, its reward and its end."""

    def move(state, action):
        moved, reward, over = game.step(state, action, None)
        return moved, (game.observe(state), state.hands, reward, over)

    return jax.vmap(lambda deck, own: jax.lax.scan(move, game.dealt(deck), own)[1])(decks, actions)


def play_out(deck, actions):
    """One game of the paper's. Seat 0 holds the deck's first two cards, and seat 1 the next."""
    padded = np.pad(actions, (0, PAPER.most_moves - len(actions)))
    outcome = replay(PAPER, jnp.array([deck]), jnp.array([padded]))
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], outcome)


def reference_game(pyhanabi, reference, rng):
    """A random game in DeepMind's implementation, as its deck and what each move met and did.

    Each game has its own chance of taking a move that can't cost a life, so that some last.
    """
    state, care, deck, moves = reference.new_initial_state(), rng.random() ** 0.2, [], []
    ranks, hand = reference.num_ranks(), reference.hand_size()

    def deal():
        while state.cur_player() == pyhanabi.CHANCE_PLAYER_ID:
            before = list(map(len, state.player_hands()))
            state.deal_random_card()
            (card,) = (h[-1] for h, n in zip(state.player_hands(), before, strict=True) if h[n:])
            deck.append(card.color() * ranks + card.rank())

    deal()
    while not state.is_terminal():
        legal = {reference.get_move_uid(move): move for move in state.legal_moves()}
        cards, obs = state.player_hands()[state.cur_player()], state.observation(0)
        fitting = [
            hand + slot
            for slot, card in enumerate(cards)
            if state.card_playable_on_fireworks(card.color(), card.rank())
        ]
        safe = fitting or [uid for uid in legal if not hand <= uid < 2 * hand]
        action = rng.choice(safe if safe and rng.random() < care else list(legal))
        possible = [
            [
                [card.color_plausible(colour) for colour in range(reference.num_colors())]
                + [card.rank_plausible(rank) for rank in range(ranks)]
                for card in own
            ]
            for own in obs.card_knowledge()
        ]
        score = state.score()
        state.apply_move(legal[action])
        deal()
        moves.append((action, sorted(legal), possible, state.score() - score))
    return deck, moves, state.end_of_game_status().name


@pytest.mark.slow
@pytest.mark.parametrize("game", [PAPER, FULL], ids=["paper", "full"])
def test_every_move_matches_deepminds(game):
    count = 1000
    pyhanabi = pytest.importorskip("hanabi_learning_environment.pyhanabi")
    sizes = {"players": 2, "colors": game.colours, "ranks": game.ranks, "hand_size": game.hand}
    tokens = {"max_information_tokens": game.hints, "max_life_tokens": game.lives}
    reference = pyhanabi.HanabiGame({**sizes, **tokens, "seed": 0})
    rng = np.random.default_rng(0)
    games = [reference_game(pyhanabi, reference, rng) for _ in range(count)]
    assert {ending for *_, ending in games} == {
        "OUT_OF_LIFE_TOKENS",
        "OUT_OF_CARDS",
        "COMPLETED_FIREWORKS",
    }

    decks, actions = (
        np.zeros((count, len(game.cards)), int),
        np.zeros((count, game.most_moves), int),
    )
    for number, (deck, moves, _) in enumerate(games):
        undealt = collections.Counter(game.cards.tolist()) - collections.Counter(deck)
        decks[number] = [*deck, *undealt.elements()]
        actions[number, : len(moves)] = [move[0] for move in moves]
    views, hands, rewards, over = jax.device_get(replay(game, decks, actions))
    for number, (_, moves, _) in enumerate(games):
        for turn, (_, legal, possible, reward) in enumerate(moves):
            at = number, turn
            assert np.flatnonzero(views["action_mask"][at]).tolist() == legal
            assert (rewards[at], over[at]) == (reward, turn == len(moves) - 1)
            known = [own[own.any(axis=1)].tolist() for own in hands.possible[at]]
            assert known == possible


def test_the_last_life_takes_the_score_with_it():
    _, _, rewards, over = play_out([0, 3, 4, 3, 2, 2, 1, 1, 0, 0], 4 * [PLAY])
    assert rewards[:4].tolist() == [1, 0, 0, -1]
    assert over[:4].tolist() == [False, False, False, True]


def test_discarding_needs_a_spent_token_and_hinting_needs_one_left():
    masks = play_out([0, 0, 0, 1, 1, 2, 2, 3, 3, 4], 3 * [HINT_COLOUR])[0]["action_mask"]
    assert masks[0].tolist() == [0, 0, 1, 1, 1, 1, 1, 0, 0, 0]
    assert masks[1].tolist() == [1, 1, 1, 1, 1, 1, 0, 0, 0, 0]
    assert masks[3].tolist() == [1, 1, 1, 1, 0, 0, 0, 0, 0, 0]


def test_an_illegal_move_forfeits_the_game():
    _, _, rewards, over = play_out([0, 0, 0, 1, 1, 2, 2, 3, 3, 4], [PLAY, DISCARD])
    assert (rewards[:2].tolist(), over[:2].tolist()) == ([1, -1], [False, True])


def test_a_player_knows_its_own_cards_only_through_hints():
    def second_view(deck, hint):
        return play_out(deck, [hint])[0]["observation"][1].tolist()

    low, high = [0, 0, 0, 1, 1, 2, 2, 3, 3, 4], [0, 0, 1, 0, 1, 2, 2, 3, 3, 4]
    assert second_view(low, HINT_COLOUR) == second_view(high, HINT_COLOUR)
    assert second_view(low, HINT_RANK) != second_view(high, HINT_RANK)
    assert second_view(low, HINT_COLOUR) != second_view(low[::-1], HINT_COLOUR)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("colours=6", "colours must be at most 5"),
        ("ranks=2,hand=3", "more than the deck's 4 cards"),
        ("lives=0", "lives must be at least 1"),
    ],
)
def test_impossible_games_are_refused(options, words):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.evaluate(lambda obs: 0, f"tacit/Hanabi-v0,{options}")
