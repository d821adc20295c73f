"""A game's `turn` decides who moves."""

import equinox as eqx
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import tacit
from tacit.core.errors import EnvError
from tacit.envs.builtin.blocks import Blocks
from tests.partners.games import Always


class Order(tacit.Game):
    """The seats move in `order`. A move earns 1 if its action is the number of the seat."""

    order: str = eqx.field(static=True, default="001")

    observation_space = action_space = Discrete(2)

    def reset(self, key):
        return jnp.int32(0)

    def turn(self, state):
        return jnp.array(list(map(int, self.order)))[state % len(self.order)]

    def view(self, state, seat):
        return seat

    def step(self, state, action, key):
        ends = (state + 1 == len(self.order)) & (self.time_limit is None)
        return state + 1, action == self.turn(state), ends

    def script(self, entries, seat):
        return Always(np.int32(entries[0]))


def own_seat():
    """The policy whose action is its observation."""
    policy = tacit.Policy.create(Discrete(2), Discrete(2), (), np.random.default_rng(0))
    return eqx.tree_at(lambda p: p.torso.weights[0], policy, np.eye(2, dtype="f4"))


def played(game, seat, host):
    partner = (lambda obs: obs) if host else [2 - seat]
    return tacit.collect(own_seat(), game, 1, partners=partner, seat=seat)


both_paths = pytest.mark.parametrize("host", [False, True])


@both_paths
@pytest.mark.parametrize(("order", "seat"), [("00", 1), ("0011101", 2), ("1100", 1)])
def test_each_move_is_made_by_the_seat_whose_turn_it_is(order, seat, host):
    data = played(Order(order), seat, host)
    assert (data.returns.tolist(), data.steps) == ([len(order)], order.count(str(seat - 1)))
    assert data.terminated.all()


@both_paths
@pytest.mark.parametrize(("order", "seat", "steps"), [("0001", 1, 4), ("0111", 1, 2), ("01", 1, 3)])
def test_the_time_limit_counts_the_moves_of_both(order, seat, steps, host):
    data = played(Order(order, time_limit=5), seat, host)
    assert (data.returns.tolist(), data.steps, data.terminated.any()) == ([5], steps, False)


def test_a_partner_that_never_yields_truncates_the_episode():
    data = played(Order("1", time_limit=10**9), 1, host=False)
    assert (data.steps, data.terminated.any()) == (1, False)


@both_paths
def test_one_policy_in_both_seats_sees_the_movers_view(host):
    policy = (lambda obs: obs) if host else own_seat()
    assert tacit.collect(policy, Order("11001"), 1).observations.tolist() == [1, 1, 0, 0, 1]


def test_pettingzoo_selects_the_mover():
    env, moves = tacit.as_pettingzoo(Order("1100")), []
    env.reset(seed=0)
    for agent in env.agent_iter():
        obs, reward, over, *_ = env.last()
        moves.append((agent[-1], reward))
        env.step(None if over else obs)
    assert moves[:4] == [("2", 0), ("2", 1), ("1", 2), ("1", 1)]


def test_a_person_is_asked_on_their_turns(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("builtins.input", lambda prompt: "1")
    game, out = f"{__name__}:Order", tmp_path / "me.tacit"
    outcome = cli("play", "1,", "--env", game, "--seat", 1, "--episodes", 1, "--out", out)
    assert outcome.status == 0, outcome.err
    assert tacit.load(out).rewards.tolist() == [0, 1]


def test_a_turn_that_is_no_seat_is_an_error():
    with pytest.raises(EnvError, match="Order's turn gave 2"):
        played(Order("02"), 1, host=True)


@pytest.mark.slow
def test_the_promise_to_alternate_changes_no_draw():
    class Unpromised(Blocks):
        pass

    spaces = Blocks().observation_space, Blocks().action_space
    policy = tacit.Policy.create(*spaces, (), np.random.default_rng(0))
    first, second = (
        tacit.collect(policy, game, 20, partners=policy, seat=2, deterministic=False)
        for game in (Blocks(), Unpromised())
    )
    assert (Blocks.alternates, Unpromised.alternates) == (True, False)
    assert first.fingerprint() == second.fingerprint()
