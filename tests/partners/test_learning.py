"""Modular PPO and its baselines, in Arms."""

import dataclasses
import functools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tacit
from tacit.core.stacks import stacked
from tacit.envs.games.partners import members
from tacit.nn.torsos import MLP
from tacit.partners.conditioned import Features, Values
from tacit.partners.modular import Modular, marginal_distance
from tacit.runs.spec import RunSpec
from tests.partners.games import Countdown, Matching
from tests.probes import bits

ARMS, LOW, HIGH, MIXED = "tacit/Arms-v0", "0,1,2,3", "4,5,6,7", "4,1,6,3"
SMALL = {"envs": 16, "horizon": 4, "minibatch": 32, "hidden": (16,), "learning_rate": 0.01}
CONTEXTS = {"observation": np.arange(4)[:, None], "action_mask": np.ones((4, 8), int)}


def train(algorithm=None, partners=(LOW, HIGH), rounds=80, game=ARMS, **options):
    algorithm = algorithm or tacit.ModularPPO(**SMALL)
    return tacit.train(
        algorithm, game, partners=partners, steps=64 * rounds, evaluations=0, **options
    )


@functools.cache
def agent():
    return train().policy


def first_policy(init, partners, **settings):
    """The agent with which a run would start."""
    spec = RunSpec.prepare(tacit.ModularPPO(**SMALL | settings), ARMS, partners=partners, init=init)
    return spec.algorithm.policy(spec.algorithm.init(spec.problem, np.random.default_rng(1)))


def constant(*outputs, inputs=4):
    """A network that ignores its inputs."""
    return MLP((np.zeros((inputs, len(outputs)), "f4"),), (np.float32(outputs),), "tanh")


def test_the_marginal_distance_by_hand():
    task = jnp.log(jnp.array([[[0.5, 0.5]], [[0.9, 0.1]]]))
    first = jnp.log(jnp.array([[[0.9, 0.1]], [[0.8, 0.2]]]))
    second = jnp.log(jnp.array([[[0.1, 0.9]], [[0.4, 0.6]]]))
    assert marginal_distance(task, jnp.stack([first, second])) == pytest.approx((0 + 0.6) / 2)


def test_logits_and_values_are_sums_over_the_two_modules():
    network = Modular(constant(1, 2), stacked([constant(10, 20), constant(30, 60)]), None)
    rows = np.zeros((3, 4), "f4")
    assert network.only(1)(rows).tolist() == 3 * [[31, 62]]
    assert network(rows).tolist() == 3 * [[21, 42]]
    assert dataclasses.replace(network, task_logits=False).only(0)(rows)[0].tolist() == [10, 20]

    values, features = Values(constant(1, 10, 20)), Features(rows, np.array([1, 0, 1]))
    assert values(features)[:, 0].tolist() == [21, 11, 21]
    assert values.rescaled(2, 5)(features)[:, 0].tolist() == [47, 27, 47]


@pytest.mark.slow
def test_one_agent_serves_partners_whose_habits_clash(tmp_path):
    agent().save(tmp_path / "agent")
    assert tacit.evaluate(tmp_path / "agent", ARMS, partners=[HIGH, LOW]).mean == 1
    found = tacit.cross_play(agent(), ARMS, [LOW, HIGH])
    assert found.players == [f"module for {LOW}", f"module for {HIGH}"]
    np.testing.assert_allclose(found.returns, np.eye(2), atol=0.03)


@pytest.mark.slow
def test_the_regulariser_moves_the_rules_into_the_task_module():
    free = train(tacit.ModularPPO(**SMALL, regularisation=0)).policy
    near, far = (tacit.distance_to_optimal(own, ARMS, [LOW, HIGH]) for own in (agent(), free))
    assert near.task < 0.2 < far.task


@pytest.mark.slow
def test_the_distance_by_hand():
    task, module = constant(*np.zeros(8)), constant(99, *np.zeros(7))
    policy = agent().replace(torso=Modular(task, stacked([module]), None))
    assert tacit.distance_to_optimal(policy, ARMS, LOW).task == pytest.approx(1.5)
    # Only context 0 has a good arm among these two.
    assert tacit.distance_to_optimal(policy, ARMS, LOW, actions=[0, 4]) == pytest.approx((0, 1))
    with pytest.raises(tacit.TacitError, match="tells its optimal actions"):
        tacit.distance_to_optimal(policy, "tacit/Arms-v0,m=4", LOW, actions=[4, 5])


def test_a_known_partner_keeps_its_module_and_a_new_one_gets_a_silent_one():
    before, after = agent().torso, first_policy(agent(), [MIXED, HIGH]).torso
    assert bits(after.task) == bits(before.task)
    assert bits(after.only(1)) == bits(before.only(1))
    assert np.abs(after.logits(np.eye(4, dtype="f4"))[1][0]).max() < 0.1


def test_either_kind_of_module_can_begin_anew():
    before = agent().torso
    for part, other in (("task", "partners"), ("partners", "task")):
        after = first_policy(agent(), [LOW, HIGH], fresh=part).torso
        assert bits(getattr(after, other)) == bits(getattr(before, other))
        assert bits(getattr(after, part)) != bits(getattr(before, part))


@pytest.mark.slow
def test_adapting_takes_few_rounds_and_gives_an_ordinary_policy():
    run = train(partners=MIXED, init=agent(), rounds=5)
    assert run.config["settings"]["regularisation"] == 0
    assert run.policy.predict(CONTEXTS).tolist() == [4, 1, 6, 3]


@pytest.mark.parametrize(
    ("part", "other"),
    [("task", "partners"), pytest.param("partners", "task", marks=pytest.mark.slow)],
)
def test_a_frozen_module_keeps_every_bit(part, other):
    algorithm = tacit.ModularPPO(**SMALL, freeze=part)
    before, after = agent().torso, train(algorithm, init=agent(), rounds=2).policy.torso
    assert bits(getattr(after, part)) == bits(getattr(before, part))
    assert bits(getattr(after, other)) != bits(getattr(before, other))


def test_joining_takes_a_kind_of_module_from_each_agent():
    other = first_policy(None, MIXED)
    joined = tacit.join(other, agent()).torso
    assert bits(joined.task) == bits(other.torso.task)
    assert bits((joined.partners, joined.known)) == bits(agent().torso)[-5:]


def test_modules_of_different_sizes_are_refused():
    with pytest.raises(tacit.TacitError, match=r"differ in size.*z has 3 numbers.*read 16"):
        tacit.join(first_policy(None, LOW, latent=3), agent())
    with pytest.raises(tacit.TacitError, match=r"differ in size.*z has 3 numbers.*read 16"):
        first_policy(agent(), LOW, latent=3, fresh="task")
    with pytest.raises(tacit.TacitError, match=r"differ in size.*\(16,\).*\(5,\)"):
        first_policy(agent(), LOW, partner_hidden=(5,))


@pytest.mark.parametrize(
    ("settings", "options", "words"),
    [
        ({}, {"partners": None}, "needs partners to play with"),
        ({}, {"partners": "self"}, "learns from other players"),
        ({"freeze": "task"}, {}, "need an agent to start from"),
        ({"freeze": "task", "fresh": "task"}, {"init": agent}, "would stay blank"),
        ({"freeze": "partners"}, {"init": agent, "partners": MIXED}, f"freeze for .* {MIXED}"),
    ],
)
def test_mistakes_are_named_before_training(settings, options, words):
    options = {name: value() if callable(value) else value for name, value in options.items()}
    with pytest.raises(tacit.TacitError, match=words):
        train(tacit.ModularPPO(**SMALL, **settings), **options)


@pytest.mark.slow
def test_with_one_legal_action_it_is_taken_and_all_stays_finite():
    run = train(game=Countdown(), partners=[[0], [1]], rounds=2)
    assert run.score.mean == 1111
    assert [(row["entropy"], row["marginal_distance"]) for row in run.metrics] == 2 * [(0, 0)]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(run.state))


@pytest.mark.slow
def test_functions_are_told_apart_in_a_pettingzoo_game():
    def always(arm):
        return lambda obs: arm

    run = train(game=Matching, partners=[always(0), always(2)], rounds=15)
    assert (run.result["path"], run.score.mean) == ("host", 4)
    assert tacit.evaluate(run.policy, Matching, 2, partners=always(2)).mean == 4


def test_a_run_resumes_only_with_the_same_partners_and_reports_on_them(tmp_path):
    train(out=tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["cross_play"]["partners"] == [LOW, HIGH]
    assert result["distance_to_optimal"]["task"] < 0.2
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("Cross-play", "Distance to optimal", f"module for {LOW}"))
    with pytest.raises(tacit.TacitError, match="holds a different run: partners"):
        train(partners=[LOW, MIXED], out=tmp_path, resume=True)


@pytest.mark.slow
def test_maml_moves_its_start_in_every_second_round_alone():
    one, two, three = (
        train(tacit.MAML(learner=tacit.PPO(**SMALL, anneal=False)), rounds=n) for n in (1, 2, 3)
    )
    assert bits(one.policy) != bits(two.policy) == bits(three.policy)
    shifts = [run.state.learner.policy.torso.shifts.biases[-1] for run in (one, two)]
    for_low, for_high = (shifts[0][:, :4] - shifts[0][:, 4:]).sum(axis=1)
    assert for_low > 0 > for_high
    assert not shifts[1].any()


@pytest.mark.slow
def test_self_play_finds_several_conventions_and_stops_at_its_target(tmp_path):
    algorithm = tacit.SelfPlay(size=4, target=0.9, learner=tacit.PPO(**SMALL))
    run = train(algorithm, "self", rounds=2000, out=tmp_path)
    assert (run.result["reached"], run.result["steps"] < 64 * 1000) == (4, True)
    returns = np.array(run.result["cross_play"]["returns"])
    assert returns.diagonal().min() > 0.85
    assert returns.mean() < 0.8

    pool = tacit.load_policy(tmp_path)
    assert list(members(pool, "@1-2")) == ["@1", "@2"]
    assert bits(members(pool, "@3")["@3"].params) == bits(pool.latest[3])
    history = tacit.evaluate(pool, ARMS, 1200, partners=f"{tmp_path}@history").returns
    assert history[0::12].mean() > 0.85  # The pool plays as its first member.
    assert history[4::12].mean() < 0.3  # That member before any training.
    with pytest.raises(tacit.TacitError, match="members 0 to 3"):
        tacit.evaluate(pool, ARMS, partners=f"{tmp_path}@4")
    with pytest.warns(tacit.TacitWarning, match="No member reached a return of 0.9"):
        assert len(members(train(algorithm, "self", rounds=1).policy)) == 4


def test_a_pool_leaves_out_members_that_missed_the_target():
    algorithm = tacit.SelfPlay(size=3, learner=tacit.PPO(**SMALL))
    spec = RunSpec.prepare(algorithm, ARMS)
    state = spec.algorithm.init(spec.problem, np.random.default_rng(0))
    everyone = algorithm.policy(state).latest
    kept = algorithm.policy(state._replace(reached=np.array([False, True, True]))).latest
    assert bits(kept) == bits(everyone[1:])
