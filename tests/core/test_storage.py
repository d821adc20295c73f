import os

import pytest

from tacit.core import storage
from tacit.core.errors import FileError


def test_a_tilde_is_the_home_folder_in_writing_as_in_reading(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    storage.write_json("~/file", {"a": 1})
    with storage.atomic_folder("~/folder") as folder:
        (folder / "part").touch()
    assert storage.read_json("~/file") == {"a": 1}
    assert (tmp_path / "home/folder/part").exists()
    assert not (tmp_path / "~").exists()


@pytest.mark.parametrize(("make", "kind"), [(os.mkdir, "a folder"), (os.mkfifo, "a pipe")])
def test_only_a_file_is_replaced_by_a_file(make, kind, tmp_path):
    make(path := tmp_path / "taken")
    with pytest.raises(FileError, match=f"it is .*{kind}"):
        storage.write_text(path, "new")
    assert not path.is_file()


def test_leftovers_are_cleared_and_nothing_else(tmp_path):
    (tmp_path / ".a.1234.partial/new").mkdir(parents=True)
    for name in (".b.1234.partial", "notes.partial", ".lock"):
        (tmp_path / name).touch()
    storage.clear_leftovers(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".lock", "notes.partial"]


def test_with_no_home_nothing_is_cached_in_the_working_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    with pytest.raises(NotADirectoryError):
        storage.cache_folder().mkdir(parents=True)
