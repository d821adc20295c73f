"""Networks and optimisers of a user's own. `test_conformance.py` has every algorithm train one."""

import functools
import json
import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import numpy as np
import optax
import pytest

import tacit
from tacit.nn import MLP
from tacit.rl import optimiser
from tests.nn.networks import normed, sorting
from tests.probes import Quiz, bits, stop_at

OBS = [[-1.0, 0.5], [1.0, 0.5], [0.3, -0.2]]
NAME = "tests.nn.networks:normed"


@functools.cache
def demonstrations():
    return tacit.collect(Quiz(answers="box").expert(), Quiz(answers="box"), 20)


def clone(**settings):
    algorithm = tacit.BC(**{"network": normed, "check_every": 20, "batch": 32, **settings})
    return functools.partial(tacit.train, algorithm, data=demonstrations(), steps=400)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return clone()(out=tmp_path_factory.mktemp("run")).folder


def test_a_file_names_no_code_so_the_caller_brings_it(folder, cli):
    with pytest.raises(tacit.TacitError, match=f"{NAME}, and a file holds no code"):
        tacit.load_policy(folder)
    actions = tacit.load_policy(folder, network=normed).predict(OBS[:2])
    np.testing.assert_allclose(actions, [[70, -2], [20, -4]], rtol=0.05)
    flags = ("evaluate", folder, "--env", "tests.probes:Quiz,answers=box", "--json")
    assert cli(*flags).status == 2
    assert cli(*flags, "--network", NAME).json["return_mean"] > 4.5


@pytest.mark.parametrize(
    "other",
    [
        functools.partial(normed, activation=jax.nn.tanh),
        lambda inputs, outputs, key: eqx.nn.MLP(inputs, outputs, 16, 1, key=key),
    ],
    ids=["same shapes", "other shapes"],
)
def test_another_network_is_refused(folder, other):
    with pytest.raises(tacit.TacitError, match="the one given builds another"):
        tacit.load_policy(folder, network=other)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["BC", "PPO", "SAC", "IQL"])
def test_it_acts_the_same_in_a_new_process(method, tmp_path):
    algorithm = getattr(tacit, method)(network=normed)
    data = demonstrations() if algorithm.takes("data") else None
    run = tacit.train(algorithm, Quiz(answers="box"), data, steps=600, evaluations=0)
    run.policy.save(tmp_path / "policy")
    code = f"""import tacit; policy = tacit.load_policy({str(tmp_path)!r}, network={NAME!r})
print([policy.predict({OBS}, deterministic=d, seed=0).tolist() for d in (True, False)])"""
    root = Path(__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True)
    here = [run.policy.predict(OBS, deterministic=d, seed=0).tolist() for d in (True, False)]
    assert json.loads(printed) == here


@pytest.mark.slow
def test_resuming_needs_the_network_again_and_imports_nothing(tmp_path, cli):
    train = clone(optimiser=optax.adamw(1e-2))
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path, callback=stop_at(40))
    with pytest.raises(tacit.TacitError, match=f"network was {NAME}, and is now None"):
        tacit.train(tacit.BC(), data=demonstrations(), out=tmp_path, resume=True)
    assert bits(train(out=tmp_path, resume=True).state) == bits(train().state)

    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"command": ["--network", NAME]}))
    assert "repeat its --network" in cli("train", "bc", "--out", tmp_path, "--resume").err


@pytest.mark.slow
def test_a_run_goes_on_from_the_file_and_from_an_ensemble(folder):
    quiz, options = Quiz(answers="box"), {"steps": 1, "evaluations": 0}
    assert tacit.train(tacit.PPO(network=normed), quiz, init=folder, **options).score.mean > 4.5
    ensemble = clone(members=2)().policy
    assert tacit.train(tacit.SAC(), quiz, init=ensemble, **options).score.mean > 4.5


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda i, o, key: eqx.nn.Linear(i, o + 1, key=key), "gives 3 numbers"),
        (lambda i, o, key: eqx.nn.Linear(i + 1, o, key=key), "raised TypeError"),
        (lambda key: None, r"make\(inputs, outputs, key\) must give"),
        (lambda i, o, key: eqx.nn.Identity(), "no weights to train"),
        ("tests.nn.networks:absent", "Can't find the network"),
        (3, "must be a function"),
    ],
)
def test_a_network_that_does_not_fit_is_named(make, words):
    with pytest.raises(tacit.TacitError, match=words):
        clone(network=make)()


def test_an_optimiser_that_would_ignore_the_step_size_is_refused():
    with pytest.raises(tacit.TacitError, match="keeps its step size in its state"):
        clone(optimiser=optax.inject_hyperparams(optax.adam))()


@pytest.mark.slow
def test_an_optimiser_may_hold_an_infinity():
    plateau = optax.chain(optax.adam(1e-2), optax.contrib.reduce_on_plateau())
    assert clone(network=None, optimiser=plateau)().result["held_out_error"] < 2


@pytest.mark.slow
def test_frozen_modules_and_mamls_restarts_hold_with_any_optimiser():
    small, options = {"envs": 4, "horizon": 8, "hidden": (4,)}, {"evaluations": 0, "episodes": 2}
    train = functools.partial(tacit.train, env="tacit/SmallArms-v0", partners="train", **options)
    start = train(tacit.ModularPPO(**small), steps=32).policy
    decaying = tacit.ModularPPO(freeze="task", optimiser=optax.adamw(0.1, weight_decay=1), **small)
    moved = train(decaying, steps=32, init=start).policy
    assert bits(moved.torso.task) == bits(start.torso.task)
    assert bits(moved.torso.partners) != bits(start.torso.partners)
    learner = tacit.PPO(optimiser=optax.inject_hyperparams(optax.adam)(0.01), **small)
    shifts = train(tacit.MAML(learner=learner), steps=96).state.learner.policy.torso.shifts
    assert np.abs(shifts.biases[-1]).max() > 1e-3


def test_a_class_that_no_file_could_open_is_not_saved(tmp_path):
    class Own(MLP):
        pass

    policy = tacit.Policy.create(*demonstrations().spaces(), (), np.random.default_rng(0))
    own = policy.replace(torso=Own(policy.torso.weights, policy.torso.biases, "tanh"))
    with pytest.raises(tacit.TacitError, match=r"registry\.STORED"):
        own.save(tmp_path / "policy")


def test_what_cannot_be_exported_says_so(tmp_path):
    spaces, rng = demonstrations().spaces(), np.random.default_rng(0)
    with pytest.raises(tacit.TacitError, match="can't be exported: its network uses sort"):
        tacit.export(tacit.Policy.create(*spaces, (), rng, network=sorting), tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("given", "rate", "reached"),
    [(optax.sgd(0.25), 9.0, 0.25), (optax.sgd, 0.1, 0.64), (optax.sgd(0.25), 0.0, 1.0)],
    ids=["its own rate", "ours", "held still"],
)
def test_two_steps_of_an_optimiser_by_hand(given, rate, reached):
    """On w², each step of plain descent multiplies w by 1 − 2·rate."""
    weights = {"w": np.float32(1)}
    state = optimiser.init(weights, given)
    found, *_ = optimiser.descend(
        lambda w, _: (w["w"] ** 2, 0.0), weights, state, np.zeros(2), rate=rate
    )
    assert found["w"] == pytest.approx(reached)


@pytest.mark.slow
@pytest.mark.parametrize("given", ["optax:lion", optax.lamb(0.03), optax.contrib.muon(0.03)])
def test_optimisers_that_treat_layers_apart_learn(given):
    actions = clone(network=None, optimiser=given)().policy.predict(OBS[:2])
    np.testing.assert_allclose(actions, [[70, -2], [20, -4]], rtol=0.1)
