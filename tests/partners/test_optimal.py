"""Optimal actions that are derived from a game's rules."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import tacit
from tacit.envs.builtin.arms import Arms, SmallArms
from tacit.envs.games.game import with_mask
from tacit.partners.optimal import optimal_actions


class Wager(tacit.Game):
    """Seat 0 bets on heads or on tails, for 1, or takes `sure`. It may see the coin beforehand."""

    sure: float
    sees: bool = False
    tossed_late: bool = False

    observation_space, action_space = Discrete(3), Discrete(3)

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2)

    def turn(self, state):
        return 0

    def view(self, state, seat):
        return jnp.where(self.sees, state, 2)

    def step(self, state, action, key):
        coin = self.reset(key) if self.tossed_late else state
        return state, jnp.where(action == 2, self.sure, action == coin), True


@pytest.mark.parametrize(
    ("game", "view", "flags"),
    [
        (Wager(0.7, sees=True), 1, [0, 1, 0]),
        (Wager(1.0, sees=True), 0, [1, 0, 1]),
        (Wager(0.9, tossed_late=True), 2, [0, 0, 1]),
        (Wager(0.1, tossed_late=True), 2, [1, 1, 0]),
        (Wager(0.7), 2, [1, 1, 1]),
        (Wager(2.0, sees=True), 2, [1, 1, 1]),
    ],
    ids=["seen", "tie", "safe", "fair coin", "hidden, so a hedge stays", "never met"],
)
def test_by_hand(game, view, flags):
    assert optimal_actions(game)(np.int32(view)).tolist() == flags


class Fined(Wager):
    """Its third action is illegal, and costs a fortune."""

    observation_space = with_mask(Discrete(3), 3)

    def view(self, state, seat):
        return {"observation": state, "action_mask": jnp.array([1, 1, 0])}


def test_the_reward_of_an_illegal_action_plays_no_part():
    view = {"observation": np.int32(0), "action_mask": np.int8([1, 1, 0])}
    assert optimal_actions(Fined(-1e6))(view).tolist() == [1, 0, 0]


@pytest.mark.parametrize("game", [Arms(m=2), Arms(m=3, inverted=True), SmallArms()])
def test_they_are_those_that_arms_states(game):
    views = {"observation": np.arange(game.shape[0])[:, None]}
    assert optimal_actions(game)(views).tolist() == game.optimal(views).tolist()


def test_a_last_move_in_blocks_must_leave_red_on_its_goal():
    red_on_3_wanted_on_0 = np.array([1, 2, 0, 0, 0, 2, 0, 1, 4])
    flags = optimal_actions("tacit/Blocks-v0")({"observation": red_on_3_wanted_on_0})
    assert flags.tolist() == [1, 0, 0, 0, 0, 0]


def test_even_a_blank_policy_is_optimal_under_the_mask():
    game = tacit.with_optimal_mask(Wager(0.7, sees=True))
    blank = tacit.Policy.create(
        game.observation_space, game.action_space, (4,), np.random.default_rng(0)
    )
    assert tacit.evaluate(blank, game, 50, partners=blank, deterministic=False).mean == 1


def test_the_distance_needs_no_method_of_the_games():
    blank = tacit.Policy.create(Discrete(3), Discrete(3), (4,), np.random.default_rng(0))
    distance = tacit.distance_to_optimal(blank, Wager(0.7, sees=True), blank, 8)
    assert distance.task == pytest.approx(4 / 3, abs=0.02)


def test_a_large_game_is_refused():
    with pytest.raises(tacit.TacitError, match="too large to list"):
        tacit.with_optimal_mask("tacit/Hanabi-v0,colours=5")
