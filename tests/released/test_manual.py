"""The released manual's commands and code still run, at small sizes.

A page's blocks run in order, in a folder that has only the files which the reader is said to have.
A block with a title is saved as that file. The algorithms' pages are not whole programs, so their
commands are checked for their flags, and their Python is given the names that it takes for granted.
"""

import ast
import dataclasses
import functools
import io
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import tacit
from tacit.cli import main
from tests.released.pages import PAGES, blocks

GUIDES = [page for page in PAGES if not page.startswith("algorithms/")]
SETTING_UP = ("make ", "pip ", "python benchmarks/")


@pytest.fixture
def short_runs(monkeypatch):
    """Every run has two rounds at most. Nothing else in this folder knows Tacit's insides."""
    from tacit.runs.driver import Driver
    from tacit.runs.spec import RunSpec

    prepare, start = RunSpec.prepare, Driver.__init__

    def shortened(*arguments, **options):
        spec = prepare(*arguments, **options | {"estimate": False})
        cadence = spec.algorithm.cadence(spec.problem)
        return dataclasses.replace(spec, steps=min(spec.steps, 2 * cadence.envs * cadence.horizon))

    def brief(driver, *arguments, **options):
        start(driver, *arguments, **options | {"evaluations": 0, "episodes": 4})

    monkeypatch.setattr(RunSpec, "prepare", shortened)
    monkeypatch.setattr(Driver, "__init__", brief)


@pytest.fixture
def empty_folder(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdin", io.StringIO("pass\n" * 9))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for path in tmp_path.glob("*.py"):  # Today's manual has files of the same names.
        sys.modules.pop(path.stem, None)


@functools.cache
def cartpole(noise=0):
    def balance(obs):
        return int(obs @ [0.1, 0.5, 10, 2] > 0)

    return tacit.collect(balance, "CartPole-v1,max_episode_steps=50", 12, noise=noise)


@functools.cache
def clone():
    return tacit.train(tacit.BC(hidden=(4,), check_every=5), data=cartpole(), steps=5).policy


def write_demos(path):
    steps = cartpole().transitions()
    flags = {"terminals": steps.terminated, "timeouts": steps.truncated}
    np.savez(path, observations=steps.observation, actions=steps.action, **flags)


def write_log(path):
    cartpole(0.7).save("log")
    assert main(["convert", "log", path]) == 0


def write_visits(path):
    rows = [f"0,{state},{action}" for state, action in [(0, 1), (6, 1), (12, 2), (13, 2), (14, 4)]]
    Path(path).write_text("\n".join(["episode,state,action", *rows]))


def write_role(role):
    def write(path):
        save = np.savetxt if path.endswith(".txt") else np.save
        save(path, getattr(cartpole(), role))

    return write


READERS_FILES = {
    "angles.txt": write_role("observations"),
    "torques.txt": write_role("actions"),
    **{f"robot_{role}.npy": write_role(role) for role in ("observations", "actions", "rewards")},
    "demos.npz": write_demos,
    "log.csv": write_log,
    "cartpole.policy": lambda path: clone().save(path),
    **dict.fromkeys(("ann.csv", "bob.csv", "new.csv"), write_visits),
}

TAKEN_FOR_GRANTED = {
    "algorithms/dagger.md": lambda: {"expert": lambda obs: -obs[1:2]},
    "algorithms/fqe.md": lambda: {"policy": clone()},
    "algorithms/gail.md": lambda: {
        "run": tacit.train(tacit.GAIL(), "CartPole-v1", cartpole()),
        "episodes": cartpole(0.7),
    },
}


def is_python(block):
    return block.language == "python"


def commands(block):
    """The words after `tacit`, for each line of a shell block that has them."""
    lines = block.code.replace("\\\n", "").splitlines() if block.language == "bash" else []
    assert all(line.startswith(("tacit ", *SETTING_UP)) for line in lines)
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("tacit ")]


def run_blocks(found, cli, **given):
    names = {"tacit": tacit, "__name__": __name__, **given}
    for name, write in READERS_FILES.items():
        if any(name in block.code for block in found):
            write(name)
    for block in found:
        if block.title:
            Path(block.title).write_text(block.code, "utf-8")
        elif is_python(block):
            exec(compile(block.code, "<manual>", "exec"), names)
        for words in commands(block):
            outcome = cli(*words, *["--quick"] * (words[0] == "study"))
            assert outcome.status == 0, f"tacit {shlex.join(words)}\n{outcome.err}"


@pytest.mark.slow
@pytest.mark.usefixtures("short_runs", "empty_folder")
@pytest.mark.parametrize("page", GUIDES)
def test_a_page_runs(page, cli):
    run_blocks(blocks(page), cli)


@pytest.mark.slow
@pytest.mark.usefixtures("short_runs", "empty_folder")
@pytest.mark.parametrize("page", TAKEN_FOR_GRANTED)
def test_the_python_of_an_algorithms_page_runs(page, cli):
    run_blocks(list(filter(is_python, blocks(page))), cli, **TAKEN_FOR_GRANTED[page]())


@pytest.mark.parametrize("page", [page for page in PAGES if any(map(is_python, blocks(page)))])
def test_every_import_and_every_name_of_tacit_resolves(page):
    for block in filter(is_python, blocks(page)):
        for node in ast.walk(ast.parse(block.code)):
            match node:
                case ast.Import() | ast.ImportFrom() | ast.Attribute(value=ast.Name("tacit")):
                    exec(ast.unparse(node), {"tacit": tacit})


@pytest.mark.parametrize("page", [page for page in PAGES if page not in GUIDES])
def test_the_commands_of_an_algorithms_page_have_their_flags(page, cli):
    for words in (words for block in blocks(page) for words in commands(block)):
        outcome = cli(*words[: 2 if words[0] == "train" else 1], "--help")
        assert outcome.status == 0, outcome.err
        known = set(re.findall(r"--[\w.-]+", outcome.out))
        assert {word for word in words if word.startswith("--")} <= known
