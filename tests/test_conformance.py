"""What holds for every algorithm. One gets all of these tests by being in the registry."""

import copy
import functools
import json

import numpy as np
import optax
import pytest

import tacit
from tacit.core import registry
from tacit.partners.conditioned import WithPartners
from tacit.runs.spec import RunSpec
from tests.nn.networks import normed
from tests.partners.games import watched
from tests.probes import (
    ANSWERS,
    CUES,
    Echo,
    Quiz,
    TwoScores,
    bits,
    exported_actions,
    on_host,
    stop_at,
)

SMALL = {
    "envs": 4,
    "horizon": 16,
    "minibatch": 32,
    "batch": 32,
    "hidden": (16,),
    "check_every": 20,
    "round_steps": 20,
    "replay": 256,
    "midpoints": 0,
    "population": 16,
    "trials": 4,
    "points": 4,
    "target_lag": 10,
    "learning_rate": 0.01,
    "gradient_penalty": 0.01,  # A quiz has one right number, and the default blurs it.
    "state_only": False,  # A quiz pays for actions, and they don't change the next state.
    "features": (16,),
    "cloning_updates": 200,
    "chunk": 1,  # No cue foretells the next.
}
"""Whichever of these settings an algorithm has, at any depth, take these values.

That is for tests of mechanics, and of learning in awkward spaces. The first test has the defaults.
"""

NOT_SO_SMALL = {
    "flow-bc": {"history": 1, "updates": 20},
    "preferences": {"queries": 400},  # A comparison tells less than a reward does.
    # Only its replay remembers which actions earn nothing, and its critics have a spike to fit.
    "sqil": {"replay": 10_000, "learning_rate": 1e-3},
}

FROM_LOGS = {"gamma": 0.3, "updates": 200}
"""The same for a method that learns from a log. An answer in a quiz matters for one step only."""

ENOUGH = {"dagger": 2, "bail-progressive": 2, "nsga2": 4, "meta-airl": 40, "td3bc": 40}
"""Rounds in which the default settings learn a quiz, where that isn't 20."""

UNFIT = {
    "meta-airl": {"state_only": False},
    "flow-bc": {"chunk": 1, "history": 1},
}
"""The defaults that can't learn a quiz.

Its reward is for actions, and not for states. A chunk can't foresee the next cues.
"""

WITHOUT_AN_ACTOR = ("dqn", "goal-dqn", "goal-sac", "nsga2")

ROUNDS = 40
SPACES = [
    ("box", "discrete"),
    ("discrete", "box"),
    ("nested", "multi-discrete"),
    ("box", "multi-binary"),
]

QUICK = ("ppo", "sac", "bc", "gail", "iql", "mce-irl")
"""One of each kind. Each algorithm compiles anew, so the others' mechanics are slow tests."""

BUILT_ON_OTHERS = (
    "bail-progressive",
    "goal-sac",
    "maml",
    "meta-airl",
    "modular-ppo",
    "pooled-airl",
    "preferences",
    "rebrac",
    "shared-irl",
    "sqil",
    "td3bc",
)
"""Even their first test is slow."""


LEARNERS = [name for name in registry.ALGORITHMS if name != "improve"]
"""That one has no updates of its own, and only runs some of the others."""


def slow_for(names):
    cases = [pytest.param(n, marks=[pytest.mark.slow] * (n in names)) for n in LEARNERS]
    return pytest.mark.parametrize("name", cases)


every_algorithm = slow_for(())
some_quickly = slow_for(set(registry.ALGORITHMS) - set(QUICK))


def configured(name, **sizes):
    algorithm = registry.find(name)()
    paths = {path: path.rpartition(".")[2] for path in algorithm.to_dict()}
    return algorithm.replace(**{path: sizes[key] for path, key in paths.items() if key in sizes})


def small(name, **more):
    more = NOT_SO_SMALL.get(name, {}) | more
    return configured(name, **SMALL | (FROM_LOGS if registry.find(name).inputs.log else {}) | more)


def plans(name):
    return registry.find(name).inputs.model


def table(pay=1):
    """What a method that plans gets in place of a quiz. Its best return is 5 too."""
    return tacit.TabularTask.from_map(".A.\nAGA", {".": 0, "G": pay}, horizon=6)


@functools.cache
def demonstrations(quiz):
    if quiz is None:
        return tacit.collect(tacit.plan(table()).policy, table(), 20)
    return tacit.collect(quiz.expert(), quiz, 20)


@functools.cache
def mixed_log(quiz):
    """Two episodes in three are random, so a method must read the rewards to do well."""
    space = copy.deepcopy(quiz.action_space)
    space.seed(0)
    random = tacit.collect(lambda observation: space.sample(), quiz, 40, seed=1)
    return tacit.Episodes.concatenate([random, demonstrations(quiz)])


def answers_for(name):
    """The plainest kind that the algorithm can give."""
    claimed = registry.find(name).action_spaces
    return "discrete" if isinstance(ANSWERS["discrete"][0], claimed) else "box"


def train(name, quiz=None, *, host=False, rounds=ROUNDS, algorithm=None, **options):
    algorithm = algorithm or small(name)
    quiz = quiz or (table() if plans(name) else Quiz(answers=answers_for(name)))
    if plans(name) and isinstance(quiz, Quiz):
        pytest.skip(f"{name} needs a tabular task")
    if not isinstance(quiz.action_space, algorithm.action_spaces):
        pytest.skip(f"{name} doesn't claim this action space")
    env = TwoScores(quiz) if algorithm.vector_rewards == "only" else quiz
    env = on_host(env) if host else env
    if isinstance(algorithm, WithPartners):
        game = watched(quiz, host)
        env, options = game["env"], {"partners": game["partners"], **options}
    if name == "preferences":
        options = {"teacher": "reward", **options}
    elif name == "dagger":
        options = {"expert": quiz.expert(), **options}
    elif algorithm.inputs.log:
        options = {"data": mixed_log(quiz), "estimate": False, **options}
    elif algorithm.inputs.data:
        options = {"data": demonstrations(None if plans(name) else quiz), **options}
    if algorithm.takes("related"):
        options = {"related": [options["data"][:10], options["data"][10:]], **options}
    given = ("data", "expert", "related", "partners", "teacher")
    inputs = {key: options[key] for key in given if key in options}
    spec = RunSpec.prepare(algorithm, env, **inputs)
    cadence = spec.algorithm.cadence(spec.problem)
    steps = rounds * cadence.envs * cadence.horizon
    return tacit.train(algorithm, env, steps=steps, **{"evaluations": 0, "episodes": 20, **options})


@slow_for(BUILT_ON_OTHERS)
def test_learns_with_its_defaults_and_its_file_acts_alike(name, tmp_path):
    algorithm = configured(name, **UNFIT.get(name, {}))
    check_learning(name, "box", answers_for(name), tmp_path, algorithm, rounds=ENOUGH.get(name, 20))


@every_algorithm
@pytest.mark.parametrize("host", [False, True], ids=["compiled", "host"])
@pytest.mark.slow
def test_learns_what_takes_a_history(name, host):
    """With none, a policy gets 3 of the 5 answers right."""
    if plans(name):
        pytest.skip(f"{name} has no network")
    echo, rounds = Echo(answers=answers_for(name)), 150 if name != "dagger" else 10
    run = train(name, echo, host=host, rounds=rounds, algorithm=small(name, history=2))
    assert (run.policy.history, np.ravel(run.score.mean)[0] > 4.5) == (2, True)


@every_algorithm
@pytest.mark.slow
def test_learns_with_networks_and_an_optimiser_of_ones_own(name, tmp_path):
    if plans(name):
        pytest.skip(f"{name} has no network")
    own = dict.fromkeys(("network", "critic_network", "reward_network"), normed)
    algorithm = small(name, **own, optimiser=optax.adabelief)
    check_learning(name, "box", answers_for(name), tmp_path, algorithm, network=normed)


@every_algorithm
@pytest.mark.slow
@pytest.mark.parametrize(("cues", "answers"), SPACES)
def test_learns_in_every_space(name, cues, answers, tmp_path):
    """Where it doesn't claim the answers, it still has to read the cues."""
    if not isinstance(ANSWERS[answers][0], registry.find(name).action_spaces):
        answers = answers_for(name)
    if (cues, answers) == ("box", answers_for(name)):
        pytest.skip("the quick test has these spaces")
    check_learning(name, cues, answers, tmp_path)


def rounds_to_learn(name, answers):
    rounds = 150 if answers == "box" and name != "dagger" else ROUNDS
    return 2 * rounds if name == "meta-airl" else rounds  # Related tasks take their half.


def check_learning(name, cues, answers, tmp_path, algorithm=None, network=None, rounds=None):
    quiz = Quiz(cues=cues, answers=answers)
    run = train(name, quiz, rounds=rounds or rounds_to_learn(name, answers), algorithm=algorithm)
    assert np.ravel(run.score.mean)[0] > 4.5

    run.policy.save(tmp_path / "policy")
    loaded, data = tacit.load_policy(tmp_path / "policy", network=network), demonstrations(quiz)
    assert bits(loaded.predict(data.observations)) == bits(run.policy.predict(data.observations))
    exported = exported_actions(loaded, data.observations, tmp_path)
    assert exported == pytest.approx(loaded.predict(data.observations), abs=1e-3)
    space = CUES[cues][0]
    space.seed(0)
    for deterministic in (True, False):
        assert loaded.predict(space.sample(), deterministic=deterministic) in ANSWERS[answers][0]


@every_algorithm
def test_plans_in_a_table_and_its_file_acts_alike(name, tmp_path):
    if not plans(name):
        pytest.skip(f"{name} doesn't plan")
    run = train(name, out=tmp_path)
    assert run.score.mean == tacit.expected_return(tmp_path, table()) == 5


@pytest.mark.slow
def test_sqil_keeps_a_continuous_answer_that_it_has_found():
    """Without its cloning term it ends near 3."""
    assert train("sqil", Quiz(answers="box"), rounds=150, algorithm=tacit.SQIL()).score.mean > 4.9


@some_quickly
def test_the_seed_decides_every_bit(name):
    first, again, other = (train(name, seed=seed, rounds=3).state for seed in (1, 1, 2))
    assert bits(first) == bits(again)
    assert plans(name) or bits(first) != bits(other)


@some_quickly
@pytest.mark.parametrize(
    "host", [False, pytest.param(True, marks=pytest.mark.slow)], ids=["compiled", "host"]
)
def test_resuming_gives_the_bits_of_an_unbroken_run(name, host, tmp_path):
    options = {"host": host, "rounds": 6, "evaluations": 3, "episodes": 2}
    whole = train(name, **options)
    with pytest.raises(KeyboardInterrupt):
        train(name, **options, out=tmp_path, callback=stop_at(whole.result["steps"] // 2))
    assert not (tmp_path / "result.json").exists()
    resumed = train(name, **options, out=tmp_path, resume=True)

    assert bits(resumed.state) == bits(whole.state)
    logged = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    untimed = {"seconds": 0, "format_version": 0}
    assert [row | untimed for row in logged] == [row | untimed for row in whole.metrics]


@every_algorithm
@pytest.mark.slow
def test_starts_from_a_policy(name):
    if plans(name):
        pytest.skip(f"{name} computes its policy from a reward")
    quiz = Quiz(answers=answers_for(name))
    start = train("bc", quiz).policy if name in WITHOUT_AN_ACTOR else train("bc").policy
    if name == "flow-bc":
        assert train(name, init=train(name, rounds=150).policy, rounds=1).score.mean > 4.5
    elif name in WITHOUT_AN_ACTOR:
        with pytest.raises(tacit.TacitError, match="can't start from a policy"):
            train(name, quiz, init=start, rounds=1)
    else:
        assert np.ravel(train(name, Quiz(), init=start, rounds=1).score.mean)[0] == 5


@some_quickly
def test_documents_its_settings_and_metrics(name):
    run, algorithm = train(name, rounds=3), registry.find(name)()
    assert all(doc.endswith(".") for _, _, doc in algorithm.documented())
    assert set(run.metrics[-1]) - {"round", "step", "seconds", "episode_return"} <= set(
        algorithm.metrics
    )
    assert algorithm.replace(**run.config["settings"]).to_dict() == run.config["settings"]
    assert getattr(tacit, type(algorithm).__name__) is type(algorithm)


@every_algorithm
@pytest.mark.slow
def test_reads_rewards_only_if_it_says_so(name):
    class Perverse(Quiz):
        def step(self, state, action, key):
            state, reward, terminated = super().step(state, action, key)
            return state, -1.0 * reward, terminated

    inputs, data = (
        registry.find(name).inputs,
        demonstrations(None if plans(name) else Quiz(answers=answers_for(name))),
    )
    options = {"rounds": (rounds := 10)}  # SAC's policy waits for 500 steps.
    if inputs.data and name != "dagger":
        data = mixed_log(Quiz(answers=answers_for(name))) if inputs.log else data
        options["data"] = data.replace(rewards=np.arange(float(data.steps)))
    honest = train(name, rounds=rounds)
    other = table(pay=-1) if plans(name) else Perverse(answers=answers_for(name))
    perverse = train(name, other, **options)
    assert (bits(honest.policy) != bits(perverse.policy)) == inputs.reward
