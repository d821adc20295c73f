"""The rules of Arms and Blocks, and every game's PettingZoo adapter."""

import itertools

import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, seed_test

import tacit
from tacit.envs.builtin.arms import Arms, SmallArms
from tacit.envs.builtin.blocks import BLUE, HIDDEN, PASS, RED, REMOVE, Blocks, State
from tacit.envs.games.match import CompiledMatch

GAMES = ["tacit/Arms-v0", "tacit/SmallArms-v0", "tacit/Blocks-v0", "tacit/Hanabi-v0"]


def optimal_arms(game):
    masks = game.optimal({"observation": np.arange(game.shape[0])[:, None]})
    return [np.flatnonzero(mask).tolist() for mask in masks]


def test_which_arms_score():
    assert optimal_arms(Arms()) == [[0, 4], [1, 5], [2, 6], [3, 7]]
    assert optimal_arms(Arms(m=2)) == [[0], [1], [2, 6], [3, 7]]
    assert optimal_arms(Arms(m=2, inverted=True)) == [[4], [5], [2, 6], [3, 7]]
    assert optimal_arms(SmallArms()) == [[0], [2, 3], [1, 3]]


def test_arms_rewards_the_same_good_arm_and_hides_the_first():
    match = CompiledMatch(Arms(m=1, inverted=True))
    rewarded = set()
    for seed, first, second in itertools.product(range(12), range(8), range(8)):
        match.reset(seed)
        context = match.view(0)["observation"].item()
        assert match.move(first) == [0, 0]
        assert (match.view(1)["observation"].item(), match.ended(0)) == (context, False)
        if match.move(second) == [1, 1]:
            rewarded.add((context, first, second))
        assert match.terminated == [True, True]
    assert rewarded == {(arm % 4, arm, arm) for arm in range(1, 8)}


def test_a_script_keeps_the_rules_where_only_one_arm_scores():
    def pulled(game):
        return game.script([4, 1, 6, 3], 1)({"observation": np.arange(4)[:, None]}, None).tolist()

    assert pulled(Arms()) == [4, 1, 6, 3]
    assert pulled(Arms(m=2)) == [0, 1, 6, 3]
    assert pulled(Arms(m=2, inverted=True)) == [4, 5, 6, 3]


def after(game, moves):
    """A game whose goal has red on 0 and blue on 3."""
    visible = np.array([[True] * 4, [False] * 4])
    state = State(np.array([0, 3]), np.full(2, REMOVE), visible, np.int32(0))
    rewards = []
    for move in moves:
        state, reward, over = game.step(state, move, None)
        rewards.append(float(reward))
        assert over == (len(rewards) == game.moves)
    return state, rewards


@pytest.mark.parametrize(
    ("options", "moves", "score"),
    [
        ({}, [0, 3, PASS, PASS], 20),
        ({}, [1, 3, 2, PASS], 10),
        ({}, [0, 3, 3, PASS], 0),  # Red sends blue back.
        ({}, [0, 0, PASS, 3], 10),  # And blue sends red.
        ({}, [0, 3, REMOVE, PASS], 10),
        ({"inverted": True}, [0, 3, PASS, PASS], 10),
        ({"inverted": True}, [0, 3, REMOVE, PASS], 20),
        ({"inverted": True}, [1, 0, PASS, PASS], 0),  # Blue fills red's cell.
        ({"blue_only": True}, [1, 3, PASS, PASS], 20),
        ({"blue_only": True}, [0, 2, PASS, PASS], 0),
    ],
)
def test_blocks_scores_at_the_end(options, moves, score):
    assert after(Blocks(moves=4, **options), moves)[1] == [0, 0, 0, score]


def test_blue_sees_the_grid_and_the_move_but_not_the_goal():
    state, _ = after(game := Blocks(), [2, 1])
    grid = [0, BLUE, RED, 0]
    assert game.view(state, 0)["observation"].tolist() == [RED, 0, 0, BLUE, *grid, 2]
    assert game.view(state, 1)["observation"].tolist() == [*[HIDDEN] * 4, *grid, 2]


def test_goals_are_even_and_sights_can_be_shared_out():
    match, goals = CompiledMatch(Blocks(red_sees="half", blue_sees="rest")), []
    for seed in range(600):
        match.reset(seed)
        red, blue = (match.view(seat)["observation"][:4] for seat in range(2))
        assert (red == HIDDEN).sum() == 2
        assert ((red == HIDDEN) != (blue == HIDDEN)).all()
        goals.append(np.minimum(red, blue))
    kinds, counts = np.unique(goals, axis=0, return_counts=True)
    assert (np.sort(kinds) == [0, 0, RED, BLUE]).all()
    assert len(counts) == 12
    assert counts.min() > 30


@pytest.mark.parametrize(
    ("options", "last"),
    [({}, [0]), ({"inverted": True}, [1, 2, REMOVE])],
    ids=["plain", "inverted"],
)
def test_the_optimal_mask_binds_red_alone(options, last):
    def allowed(game, moves):
        return np.flatnonzero(game.observe(after(game, [PASS] * moves)[0])["action_mask"]).tolist()

    masked, everything = Blocks(optimal_mask=True, **options), list(range(6))
    signals = [0, 1, 2]
    assert [allowed(masked, n) for n in range(5)] == [
        signals,
        everything,
        signals,
        everything,
        last,
    ]
    assert allowed(Blocks(**options), 4) == everything


def test_a_script_in_blocks_answers_the_first_move_alone():
    def reply(moves):
        obs = Blocks().observe(after(Blocks(), moves)[0])["observation"]
        return Blocks().script([1, 3, 0, 2], 1)({"observation": np.array([obs])}, None).item()

    assert [reply([first]) for first in range(6)] == [1, 3, 0, 2, PASS, PASS]
    assert reply([0, 1, 2]) == PASS


@pytest.mark.parametrize(
    ("game", "words"),
    [
        ("tacit/Blocks-v0,moves=5", "moves must be 2, 4, 6 or 8"),
        ("tacit/Blocks-v0,red_sees=rest", "red_sees can't be 'rest'"),
        ("tacit/Blocks-v0,inverted=yes", "inverted must be true or false"),
        ("tacit/Arms-v0,m=5", "m must be at most 4"),
    ],
)
def test_bad_options_are_named(game, words):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.as_pettingzoo(game)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Its advice on style, such as to use a Box.
@pytest.mark.parametrize("game", GAMES)
def test_pettingzoos_own_tests_pass(game):
    api_test(tacit.as_pettingzoo(game), num_cycles=100)
    seed_test(lambda: tacit.as_pettingzoo(game), num_cycles=20)
    if "Arms" in game:
        parallel_api_test(tacit.as_pettingzoo(game, parallel=True), num_cycles=100)
    else:
        with pytest.raises(tacit.TacitError, match="take turns"):
            tacit.as_pettingzoo(game, parallel=True)

    env = tacit.as_pettingzoo(game, render_mode="ansi")
    env.reset(seed=0)
    assert "You" in env.render()


def test_an_adapter_rewards_both_players_and_refuses_an_illegal_move():
    env = tacit.as_pettingzoo("tacit/Arms-v0,optimal_mask=true", parallel=True)
    context = env.reset(seed=0)[0]["player_1"]["observation"].item()
    with pytest.raises(tacit.TacitError, match="player_1 made the illegal move"):
        env.step(dict.fromkeys(env.agents, context + 1))
    assert env.step(dict.fromkeys(env.agents, context))[1] == {"player_1": 1, "player_2": 1}
