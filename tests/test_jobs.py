"""A job brings its own parts, and what drives and draws a run knows none of them."""

import ast
import importlib
import json
import sys
from pathlib import Path

import pytest

import tacit
from tacit.core import registry
from tests.probes import Quiz, stop_at
from tests.test_manual import blocks

QUIZ = "tests.probes:Quiz"
SMALL = {"envs": 4, "horizon": 16, "hidden": (8,), "learning_rate": 0.01}
BRIEF = {"evaluations": 0, "episodes": 4}


@pytest.fixture
def fines(tmp_path, monkeypatch):
    """The manual's job from outside the package."""
    (code,) = (code for _, title, code in blocks("docs/architecture.md") if title == "fines.py")
    (tmp_path / "fines.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    sys.modules.pop("fines", None)
    yield importlib.import_module("fines")
    registry.SECTIONS.pop("fines", None)
    del sys.modules["fines"]  # Or its next import would not register the section again.


def test_a_job_from_outside_has_its_input_its_result_and_its_section(fines, tmp_path, cli):
    out, algorithm = tmp_path / "run", fines.Fined(**SMALL)
    run = tacit.train(algorithm, QUIZ, forbidden=1, steps=2000, out=out, **BRIEF)
    assert run.result["fined"] == 0
    assert "0% of actions are forbidden" in (out / "report.html").read_text()
    with pytest.raises(tacit.TacitError, match="forbidden was 1, and is now 0"):
        tacit.train(algorithm, QUIZ, forbidden=0, out=out, resume=True)
    with pytest.raises(tacit.TacitError, match=r"needs --forbidden \(forbidden=\)"):
        tacit.train(algorithm, Quiz())
    with pytest.raises(tacit.TacitError, match="no argument 'forbidden' for PPO"):
        tacit.train(tacit.PPO(), Quiz(), forbidden=1)

    flags = ("--env", QUIZ, "--out", out, "--resume", "--json")
    assert cli("train", "fines:Fined", "--forbidden", 1, *flags).json["fined"] == 0
    del registry.SECTIONS["fines"]
    assert cli("report", out).status == 0
    assert "is left out" in (out / "report.html").read_text()


@pytest.mark.parametrize("package", ["runs", "report", "core", "nn"])
def test_lower_layers_test_no_algorithms_type(package):
    classes = set(registry.by_class())
    for path in (Path(tacit.__file__).parent / package).rglob("*.py"):
        named = {n.id for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.Name)}
        assert not named & classes, path


@pytest.mark.slow
def test_unset_settings_and_steps_take_their_stored_values(tmp_path):
    data = tacit.collect(Quiz().expert(), Quiz(), 4)
    first = tacit.GAIL(updates=2, learner=tacit.PPO(gamma=0.8, **SMALL))
    with pytest.raises(KeyboardInterrupt):
        tacit.train(first, Quiz(), data, steps=192, out=tmp_path, callback=stop_at(64), **BRIEF)
    before = json.loads((tmp_path / "config.json").read_text())["settings"]
    again = tacit.GAIL().replace(learner={"gamma": 0.95})
    with pytest.raises(tacit.TacitError, match=r"learner.gamma was 0.8, and is now 0.95"):
        tacit.train(again, Quiz(), data, out=tmp_path, resume=True)
    run = tacit.train(tacit.GAIL(), Quiz(), data, out=tmp_path, resume=True, **BRIEF)
    assert (run.config["settings"], run.result["steps"]) == (before, 192)


def test_rounds_by_hand_take_their_stored_settings(tmp_path):
    tacit.DAggerRounds(tacit.DAgger(hidden=(3,)), Quiz(), tmp_path).close()
    with tacit.DAggerRounds(tacit.DAgger(), Quiz(), tmp_path) as rounds:
        assert rounds.policy.torso.settings["hidden"] == (3,)


@pytest.mark.slow
@pytest.mark.parametrize("method", [tacit.GAIL, tacit.AIRL])
@pytest.mark.parametrize("learner", [tacit.SAC(), tacit.DQN()], ids=["sac", "dqn"])
def test_a_discriminator_goes_with_any_learner(method, learner):
    data, steps = (
        tacit.collect(Quiz().expert(), Quiz(), 20),
        60 * learner.horizon * (learner.envs or 128),
    )
    assert tacit.train(method(learner=learner), Quiz(), data, steps=steps, **BRIEF).score.mean == 5
