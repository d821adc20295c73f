"""Games for more than two, seats whose spaces differ, and other libraries' games."""

from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import pettingzoo
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary

import tacit
from tacit.envs import factory
from tacit.nn.roles import Roles, Side, own_policy
from tests.partners.games import Countdown, first_legal

QUIET = {"evaluations": 0, "progress": False}


class ForThree(Countdown):
    seat_count = 3

    def turn(self, state):
        return state % 3


class InOrder(ForThree):
    alternates: ClassVar = True


class Backwards(ForThree):
    def turn(self, state):
        return -state % 3


@pytest.mark.parametrize("partner", [[1], first_legal], ids=["compiled", "host"])
@pytest.mark.parametrize(
    ("game", "seat", "rewards"),
    [
        (InOrder, 1, [111, 11000]),
        (InOrder, 2, [1111, 10000]),
        (InOrder, 3, [11111]),
        (Backwards, 3, [1111, 10000]),
    ],
)
def test_a_partner_takes_all_the_other_seats(partner, game, seat, rewards):
    game = game(moves=np.int32(5))
    blank = tacit.Policy.create(
        game.observation_space, game.action_space, (4,), np.random.default_rng(0)
    )
    assert tacit.collect(blank, game, 1, partners=partner, seat=seat).rewards.tolist() == rewards


class Digits(pettingzoo.ParallelEnv):
    """Three players each pick a digit, and player k earns k times the number that they make."""

    possible_agents: ClassVar = [1, 2, 3]

    def observation_space(self, agent):
        return Discrete(4)

    def action_space(self, agent):
        return Discrete(10)

    def reset(self, seed=None, options=None):
        return {agent: agent for agent in self.possible_agents}, {}

    def step(self, digits):
        number, seats = int("".join(map(str, digits.values()))), self.possible_agents
        flags = (dict.fromkeys(seats, flag) for flag in (True, False))
        return self.reset()[0], {seat: seat * number for seat in seats}, *flags, {}


def seven(obs):
    return 7


def test_a_team_has_a_player_for_each_seat():
    def score(partners, seat):
        return tacit.evaluate(lambda obs: 9, Digits, 1, partners=partners, seat=seat).mean

    assert score(int, 2) == 2 * 193
    assert score({1: seven, 2: int}, 3) == 3 * 729
    assert score(f"3={__name__}:seven+2=builtins:int", 1) == 927
    assert tacit.collect(int, Digits, 1, partners="self").rewards.tolist() == [0, 0, 2 * 123]
    with pytest.raises(
        tacit.TacitError, match=r"each of the seats \[2, 3\], and this one names \[2\]"
    ):
        score({2: seven}, 1)


def test_one_memory_cannot_serve_two_seats():
    controller = tacit.Policy.create(
        Discrete(4), Discrete(10), (4,), np.random.default_rng(0)
    ).controller()
    with pytest.raises(tacit.TacitError, match="has one memory"):
        tacit.evaluate(seven, Digits, 1, partners=controller)


@pytest.mark.parametrize(
    "actions",
    [
        (Discrete(2, start=1), Discrete(5)),
        (Box(0, 9, (2, 2)), Box(-1, 1, (1,))),
        (MultiBinary(2), MultiBinary(2)),
    ],
)
def test_a_seats_part_of_a_shared_policy_acts_as_the_whole_does(actions, tmp_path):
    sides = [Side(Discrete(3, start=4), actions[0]), Side(Box(1, 5, (2,)), actions[1])]
    roles, rng = Roles(sides), np.random.default_rng(0)
    shared = tacit.Policy.create(*roles.shared, (16,), rng)
    shared = shared.replace(torso=shared.torso.rescaled(30, 0))
    for seat, side in enumerate(sides):
        own_policy(sides, seat, shared).save(tmp_path / "own")
        own = tacit.load_policy(tmp_path / "own")
        side.observation_space.seed(0)
        for view in (side.observation_space.sample() for _ in range(5)):
            whole = roles.own_action(
                seat, np.asarray(shared.predict(roles.shared_view(seat, view)))
            )
            assert own.predict(view) == pytest.approx(whole, abs=1e-5)
            assert side.action_space.contains(own.predict(view))


def test_actions_of_different_kinds_cannot_be_shared():
    with pytest.raises(tacit.TacitError, match=r"can't act in Discrete\(2\) and in Box"):
        Roles([Side(Discrete(2), Discrete(2)), Side(Discrete(2), Box(0, 1))])


class Signals(pettingzoo.AECEnv):
    """The speaker sees one of two goals and says one of three words. The listener must pick it."""

    possible_agents: ClassVar = ["speaker", "listener"]

    def observation_space(self, agent):
        return Box(0, 1, (1,)) if agent == "speaker" else Discrete(3)

    def action_space(self, agent):
        return Discrete(3 if agent == "speaker" else 2)

    def reset(self, seed=None, options=None):
        self.goal, self.word = int(np.random.default_rng(seed).integers(2)), 0
        self.agent_selection, self.infos, self.truncations = "speaker", {}, self.both(False)

    def observe(self, agent):
        return np.float32([self.goal]) if agent == "speaker" else self.word

    def step(self, action):
        over, self.agent_selection = self.agent_selection == "listener", "listener"
        self.word = self.word if over else action
        self.rewards, self.terminations = self.both(over * (action == self.goal)), self.both(over)

    def both(self, value):
        return dict.fromkeys(self.possible_agents, value)


def test_a_pool_finds_a_code_and_a_listener_learns_another():
    learner = tacit.PPO(
        envs=8, horizon=16, minibatch=64, hidden=(16,), learning_rate=0.02, warmup=0
    )
    pool = tacit.SelfPlay(size=1, learner=learner)
    pool = tacit.train(pool, Signals, partners="self", steps=4000, **QUIET).policy
    words = tacit.collect(pool, Signals, 20, partners=pool)
    assert words.returns.mean() == 1
    code = dict(zip(words.observations[:, 0].tolist(), words.actions.tolist(), strict=True))
    contrary = {"partners": lambda goal: code[1 - goal.item()], "seat": 2}
    assert tacit.evaluate(pool, Signals, 20, **contrary).mean == 0
    adapter = learner.replace(entropy=0.3)
    assert tacit.train(adapter, Signals, init=pool, steps=4000, **contrary, **QUIET).score.mean == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["MPE_simple_speaker_listener_v4", "MPE_simple_tag_v3", "hanabi", "overcooked"]
)
def test_a_game_of_jaxmarl_stays_compiled_and_plays_as_it_does_there(name):
    pytest.importorskip("jaxmarl")
    game, key = factory.resolve(f"jaxmarl/{name}").compiled, jax.random.key(0)
    zoo, match = game.env, tacit.as_pettingzoo(game, parallel=True)
    match.reset(seed=0)
    theirs = jax.tree.map(jnp.asarray, match._match.state.world.state)
    for _ in range(3):
        actions = [
            first_legal(own) if isinstance(own := match.observe(a), dict) else 1
            for a in match.agents
        ]
        views, rewards, *_ = match.step(dict(zip(match.agents, actions, strict=True)))
        obs, theirs, paid, *_ = zoo.step_env(
            key, theirs, dict(zip(zoo.agents, map(jnp.int32, actions), strict=True))
        )
        for agent, view, reward in zip(zoo.agents, views.values(), rewards.values(), strict=True):
            assert (view["observation"] if isinstance(view, dict) else view) == pytest.approx(
                np.asarray(obs[agent]), abs=1e-5
            )
            assert reward == pytest.approx(float(paid[agent]), abs=1e-5)

    pool = tacit.train(tacit.SelfPlay(size=2), f"jaxmarl/{name}", steps=1, episodes=2, **QUIET)
    last = {"partners": pool.policy, "seat": game.seat_count, "init": pool.policy}
    run = tacit.train(tacit.ModularPPO(), f"jaxmarl/{name}", steps=1, episodes=2, **last, **QUIET)
    assert (pool.result["path"], run.result["path"]) == ("compiled", "compiled")


@pytest.mark.slow
def test_jaxmarls_time_limit_is_a_truncation():
    pytest.importorskip("jaxmarl")
    data = tacit.collect(
        lambda obs: 0, "jaxmarl/MPE_simple_spread_v3,max_steps=5", 1, partners=lambda obs: 0, seat=2
    )
    assert (data.steps, data.terminated.tolist()) == (5, [False])


@pytest.mark.parametrize("name", ["simple_speaker_listener_v4", "simple_spread_v4"])
def test_mpe2s_games_are_played_as_they_are(name):
    pytest.importorskip("mpe2")
    env = factory.resolve(game := f"mpe2.{name}:parallel_env,max_cycles=4", "self")
    blank = tacit.Policy.create(
        env.observation_space, env.action_space, (4,), np.random.default_rng(0)
    )
    assert tacit.collect(blank, env, 1).steps == 4 * len(env.game.sides)
    assert tacit.collect(blank, game, 1, partners=blank, seat=2).steps == 4
