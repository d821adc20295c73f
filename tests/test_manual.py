"""The manual's commands and code, run at small sizes.

A page's `bash` and `python` blocks run in order, in a folder that has only the files which the page
says that the reader has. A block with a title is saved as that file. The algorithms' pages,
and commands within a sentence, are only checked for what they name.
"""

import dataclasses
import functools
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import tacit
from tacit.cli import completion, main
from tacit.runs.driver import Driver
from tacit.runs.spec import RunSpec

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
GAMES = "overcooked_2019_train.csv.gz"
SETTING_UP = ("make ", "pip ", "python benchmarks/")


def pages_in(folder):
    return sorted(f"{folder}/{path.name}" for path in ROOT.glob(f"{folder}/*.md"))


PAGES = ["README.md", *pages_in("docs"), *pages_in("docs/results")]
ALL_PAGES = [*PAGES, *pages_in("docs/algorithms")]


def blocks(page):
    return BLOCK.findall((ROOT / page).read_text())


def balance(obs):
    return int(obs @ [0.1, 0.5, 10, 2] > 0)


@functools.cache
def cartpole(noise):
    return tacit.collect(balance, "CartPole-v1,max_episode_steps=50", 12, noise=noise)


def write_demos(path):
    steps = cartpole(0).transitions()
    flags = {"terminals": steps.terminated, "timeouts": steps.truncated}
    np.savez(path, observations=steps.observation, actions=steps.action, **flags)


def write_log(path):
    cartpole(0.7).save("log")
    assert main(["convert", "log", path]) == 0


def write_policy(path):
    tacit.Policy.create(*cartpole(0).spaces(), (4,), np.random.default_rng(0)).save(path)


def write_visits(path):
    rows = [f"0,{state},{action}" for state, action in [(0, 1), (6, 1), (12, 2), (13, 2), (14, 4)]]
    Path(path).write_text("\n".join(["episode,state,action", *rows]))


def write_role(role):
    def write(path):
        save = np.savetxt if path.endswith(".txt") else np.save
        save(path, getattr(cartpole(0), role))

    return write


def write_tracked(*columns):
    def write(path):
        rows = cartpole(0)[:1].observations[:, columns]
        np.savetxt(
            path, rows, delimiter=",", header=",".join(f"x{n}" for n in columns), comments=""
        )

    return write


def write_drives(path):
    tacit.collect(lambda obs: np.sign(obs[1:]), "MountainCarContinuous-v0", 2).save(path)


def write_pusht(path):
    pytest.importorskip("gym_pusht")
    store, rng = zarr.open_group(path, mode="w"), np.random.default_rng(0)
    store["data/img"] = rng.integers(256, size=(40, 96, 96, 3), dtype=np.uint8)
    store["data/state"], store["data/action"] = (rng.uniform(0, 512, (40, n)) for n in (5, 2))
    store["meta/episode_ends"] = np.array([20, 40])


READERS_FILES = {
    "pusht.zarr": write_pusht,
    "angles.txt": write_role("observations"),
    "torques.txt": write_role("actions"),
    **{f"robot_{role}.npy": write_role(role) for role in ("observations", "actions", "rewards")},
    "demos.npz": write_demos,
    "log.csv": write_log,
    "tracked.csv": write_tracked(0, 1, 2, 3),
    "pole.csv": write_tracked(2, 3),
    "drives.csv": write_drives,
    "cartpole.policy": write_policy,
    **dict.fromkeys(("ann.csv", "bob.csv", "new.csv"), write_visits),
}


@pytest.fixture
def small(monkeypatch, tmp_path):
    """Every run has two rounds at most, and an estimate has few iterations."""
    prepare, start = RunSpec.prepare, Driver.__init__

    def shortened(*arguments, **options):
        spec = prepare(*arguments, **options | {"estimate": False})
        cadence = spec.algorithm.cadence(spec.problem)
        return dataclasses.replace(spec, steps=min(spec.steps, 2 * cadence.envs * cadence.horizon))

    def brief(driver, *arguments, **options):
        start(driver, *arguments, **options | {"evaluations": 0, "episodes": 4})

    monkeypatch.setattr(RunSpec, "prepare", shortened)
    monkeypatch.setattr(Driver, "__init__", brief)
    monkeypatch.setattr(sys, "stdin", io.StringIO("pass\n" * 9))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize(
    "page", [pytest.param(p, marks=() if p == "README.md" else pytest.mark.slow) for p in PAGES]
)
def test_a_page_runs(page, small, cli, request):
    found, names = blocks(page), {"tacit": tacit, "__name__": __name__}
    if not (runnable := [b for b in found if b[1] or b[0] in ("bash", "python")]):
        pytest.skip("this page has nothing to run")
    for name, write in READERS_FILES.items():
        if any(name in code for _, _, code in runnable):
            write(name)
    if any(GAMES in code for _, _, code in runnable):
        Path(GAMES).symlink_to(request.getfixturevalue("shared_data") / "people" / GAMES)
    for language, title, code in runnable:
        if title:
            Path(title).write_text(code)
        elif language == "python":
            exec(compile(code, page, "exec"), names)
        else:
            for line in code.replace("\\\n", "").splitlines():
                if line.startswith("tacit "):
                    words = shlex.split(line, comments=True)[1:]
                    outcome = cli(*words, *["--quick"] * (words[0] == "study"))
                    assert outcome.status == 0, f"{line}\n{outcome.err}"
                else:
                    assert line.startswith(SETTING_UP), line


@pytest.mark.parametrize("page", ALL_PAGES)
def test_no_code_hides_in_a_block_that_is_not_run(page):
    for language, title, code in blocks(page):
        assert title or language in ("bash", "python", "text"), code
        if language == "text":
            assert not re.search(r"^(\$ )?(tacit|python|import|make|pip)[ .]", code, re.MULTILINE)


@functools.cache
def flags_of(*command):
    return {*completion.flags(*command), "--help"}


@pytest.mark.parametrize("page", ALL_PAGES)
def test_every_command_that_a_page_names_has_its_flags(page):
    text = (ROOT / page).read_text().replace("\\\n", "")
    for line in re.findall(r"(?:^|`)tacit ([a-z][^`#\n]*)", text, re.MULTILINE):
        command, *words = line.split()
        if command in ("train", "study"):
            if not words or not re.fullmatch(r"[a-z][a-z\d-]*", words[0]):
                continue  # A placeholder, or the reader's own file.
            known = flags_of(command, words[0])
        else:
            known = flags_of(command)
        assert {word for word in words if word.startswith("--")} <= known, line


@pytest.mark.slow
def test_the_new_algorithm_of_the_architecture_page_conforms(tmp_path):
    (code,) = (code for _, title, code in blocks("docs/architecture.md") if title == "reinforce.py")
    (tmp_path / "reinforce.py").write_text(code)
    line = "registry.ALGORITHMS['reinforce'] = 'reinforce:Reinforce'"
    (tmp_path / "adding.py").write_text(f"from tacit.core import registry\n{line}\n")
    chosen = ["tests/test_conformance.py", "-k", "reinforce", "-m", "not slow", "-p", "adding"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *chosen],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
