"""A game with partners as an ordinary environment, on both paths."""

import types

import equinox as eqx
import jax
import numpy as np
import pytest

import tacit
from tacit.envs import factory
from tacit.envs.builtin.hanabi import Hanabi
from tests.partners.games import Countdown, Matching, Relay, first_legal

PATHS = pytest.mark.parametrize("partner", [[1], first_legal], ids=["compiled", "host"])


def blank(game, partners="self", seed=0):
    env = factory.resolve(game, partners)
    rng = np.random.default_rng(seed)
    return tacit.Policy.create(env.observation_space, env.action_space, (8,), rng)


@PATHS
@pytest.mark.parametrize(
    ("moves", "seat", "rewards"),
    [(4, 1, [11, 1100]), (4, 2, [111, 1000]), (3, 1, [11, 100]), (3, 2, [111]), (1, 2, [1])],
)
def test_a_step_earns_all_that_arrives_until_the_next_turn(partner, moves, seat, rewards):
    game = Countdown(moves=np.int32(moves))
    data = tacit.collect(blank(game), game, 1, partners=partner, seat=seat)
    assert data.rewards.tolist() == rewards
    assert data.terminated.tolist() == [True]


@PATHS
def test_a_time_limit_counts_both_players_and_truncates(partner):
    game = Countdown(moves=9, time_limit=4)
    data = tacit.collect(blank(game), game, 1, partners=partner)
    assert (data.rewards.tolist(), data.terminated.tolist()) == ([11, 1100], [False])


@pytest.mark.parametrize(("seat", "rewards"), [(1, [111, 11000]), (2, [-11, -1100, -10000])])
def test_a_pettingzoo_game_may_give_turns_in_any_order_and_masks_in_its_infos(seat, rewards):
    data = tacit.collect(first_legal, Relay, 2, partners=first_legal, seat=seat)
    assert data.rewards.tolist() == 2 * rewards
    assert data.terminated.all()
    assert data.observations["action_mask"][0].tolist() == [[0, 1, 1], [1, 0, 1]][seat - 1]


@pytest.mark.parametrize("seat", [1, 2])
def test_in_a_simultaneous_game_both_see_the_same_round(seat):
    def partner(obs):
        return int(obs[0]) % 3

    data = tacit.collect(lambda obs: 0, Matching, 1, partners=partner, seat=seat)
    assert (data.rewards.tolist(), data.terminated.tolist()) == ([1, 0, 0, 1], [False])


def test_self_play_moves_for_both_and_earns_their_mean():
    relay = tacit.collect(first_legal, Relay, 1, partners="self")
    assert relay.observations["observation"].tolist() == [0, 1, 2, 3, 4]
    assert (relay.rewards.tolist(), relay.terminated.tolist()) == (5 * [0], [True])
    matching = tacit.collect(lambda obs: 2, "tests.partners.games:Matching", 1, partners="self")
    assert (matching.rewards.tolist(), matching.terminated.tolist()) == (4 * [0, 1], [False])


def test_the_users_one_instance_stays_open():
    game = Relay()
    assert tacit.evaluate(first_legal, game, 3, partners=first_legal).mean == 11111
    assert not game.closed


def test_a_game_is_the_same_through_its_adapter():
    def partner(obs):
        return [4, 1, 6, 3][obs["observation"].item()]

    def game():
        return tacit.as_pettingzoo("tacit/Arms-v0", parallel=True)

    data = tacit.collect(lambda obs: obs["observation"].item(), game, 30, partners=partner)
    assert data.rewards.tolist() == (data.observations["observation"][:, 0] % 2).tolist()


def test_partners_play_the_episodes_in_turn():
    partners = [[0, 1, 2, 3], "4,5,6,7", lambda obs: obs["observation"].item()]
    score = tacit.evaluate(partners[2], "tacit/Arms-v0", 7, partners=partners)
    assert score.returns.tolist() == [1, 0, 1, 1, 0, 1, 1]


def test_a_compiled_pool_draws_evenly_from_partners_of_different_kinds():
    policy = blank("tacit/Arms-v0")
    policy = policy.replace(torso=policy.torso.rescaled(0, 99 * np.float32(np.arange(8) == 7)))
    env = factory.resolve("tacit/Arms-v0", [[1, 1, 1, 1], policy, [2, 2, 2, 2]]).compiled

    def reply(env, key):
        state, *_ = env.step(env.reset(key), 0, key)
        return state.partner, state.game.pulled[1]

    keys = jax.random.split(jax.random.key(0), 300)
    partners, arms = eqx.filter_jit(jax.vmap(reply, (None, 0)))(env, keys)
    assert arms.tolist() == np.array([1, 7, 2])[partners].tolist()
    assert np.bincount(partners).min() > 75


@pytest.mark.parametrize(
    ("game", "options", "words"),
    [
        (lambda: Relay("a"), {"partners": first_legal}, "relay has no second player"),
        (Relay, {"partners": lambda obs: 1}, r"partner .*lambda.* illegal move 1.*\[0, 2\]"),
        (Relay, {"partners": lambda obs: 7}, "partner .*lambda.* made no valid move"),
        (Relay, {"partners": "train"}, "relay has no published partners"),
        (Relay, {"partners": [0, 1]}, "relay has no scripts"),
        (Relay(), {}, "needs partners"),
        (
            "tests.partners.games:Nothing",
            {"partners": "self"},
            "no class or function called Nothing",
        ),
        ("CartPole-v1", {"partners": first_legal}, "CartPole-v1 is not a game"),
        ("tacit/Arms-v0", {"partners": []}, "list of partners is empty"),
        ("tacit/Arms-v0", {"partners": [0, 1, 2]}, "one arm from 0 to 7 for each of its 4"),
        ("tacit/Arms-v0", {"partners": ["self", "train"]}, "Give no other partner"),
        ("tacit/Arms-v0", {"partners": "nowhere"}, "There is no file or folder nowhere"),
        ("tacit/Arms-v0", {"partners": 3.5}, "must be a script, a policy"),
        ("tacit/Arms-v0", {"partners": "train", "seat": 3}, "seat must be at most 2"),
        ("tacit/Blocks-v0", {"partners": "0,0,1,2"}, "cells 0 to 3 in any order"),
        ("tacit/Blocks-v0", {"partners": "train", "seat": 2}, "plays blue"),
        (Hanabi(), {"partners": "0,1"}, "Hanabi has no scripted partners"),
    ],
)
def test_mistakes_are_named(game, options, words):
    with pytest.raises(tacit.TacitError, match=words):
        tacit.evaluate(first_legal, game, 1, **options)


def test_partners_that_differ_have_different_identities():
    def identities(*partners):
        return [partner.identity for partner in factory.resolve(Relay, partners).partners]

    namesake = types.FunctionType(first_legal.__code__, {"__name__": "elsewhere"})
    methods = [{0: move}.get for move in (1, 2)]
    assert len(set(identities(first_legal, namesake, *methods))) == 4
    assert identities(first_legal) == identities("tests.partners.games:first_legal")


def test_a_partner_with_other_spaces_is_named(tmp_path):
    blank("tacit/Arms-v0").save(tmp_path / "armed")
    with pytest.raises(tacit.TacitError, match=r"partner .*armed doesn't fit.*seat 2 of tacit/Bl"):
        tacit.train(tacit.PPO(), "tacit/Blocks-v0", partners=tmp_path / "armed")


def test_the_policys_own_illegal_move_is_named():
    with pytest.raises(tacit.TacitError, match="The policy made the illegal move 0"):
        tacit.evaluate(lambda obs: 0, Relay, 1, partners=first_legal)
