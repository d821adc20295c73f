"""However a folder's replacement is interrupted, the old folder or the new one stays whole."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tacit.core import storage
from tacit.core.errors import FileError

KILLED = """
import os, pathlib, sys
from tacit.core import storage

rename, left = pathlib.Path.rename, iter(range(int(sys.argv[2]) - 1, -1, -1))

def last(path, to):
    rename(path, to)
    if not next(left):
        os._exit(9)

pathlib.Path.rename = last
with storage.atomic_folder(sys.argv[1]) as folder:
    (folder / "part").write_text("new")
"""


def write(target, text):
    with storage.atomic_folder(target) as folder:
        if text is None:
            raise ValueError("nothing to write")
        (folder / "part").write_text(text)


def kill(target, renames):
    assert subprocess.run([sys.executable, "-c", KILLED, target, str(renames)]).returncode == 9


def contents(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("part")}


@pytest.fixture
def target(tmp_path):
    write(target := tmp_path / "set [1.5]-v0", "old")
    return target


@pytest.mark.parametrize(
    ("raised", "caught"), [(KeyboardInterrupt, KeyboardInterrupt), (OSError, FileError)]
)
@pytest.mark.parametrize("failing", [{"new"}, {"new", "old"}], ids=["once", "in rolling back too"])
def test_an_exception_between_the_renames(target, monkeypatch, raised, caught, failing):
    def rename(path, to, real=Path.rename):
        if path.name in failing:
            raise raised
        real(path, to)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", rename)
        with pytest.raises(caught):
            write(target, "new")
    if "old" in failing:
        storage.clear_leftovers(target.parent)
    assert contents(target.parent) == {f"{target.name}/part": "old"}


@pytest.mark.parametrize(("renames", "kept"), [(1, "old"), (2, "new")])
def test_clearing_up_after_a_kill(target, renames, kept):
    kill(target, renames)
    storage.clear_leftovers(target.parent)
    assert contents(target.parent) == {f"{target.name}/part": kept}


def test_a_write_that_fails_after_a_kill_brings_the_old_folder_back(target):
    kill(target, 1)
    with pytest.raises(ValueError, match="nothing to write"):
        write(target, None)
    assert contents(target) == {"part": "old"}


def test_a_folder_that_was_replaced_and_then_deleted_stays_deleted(target):
    kill(target, 2)
    shutil.rmtree(target)
    storage.clear_leftovers(target.parent)
    assert not list(target.parent.iterdir())
