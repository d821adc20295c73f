"""Which edits to a user's code count as a change."""

import sys
import types

import gymnasium
import pytest

from tacit.studies.fingerprint import Fingerprinter, digest

SOURCE = """
import dataclasses, enum, functools, threading
import numpy as np

TABLE = {"a": np.arange(2000), "b": {"x", "y"}}
LOCK = threading.Lock()
UNUSED = 1

class Colour(enum.Enum):
    RED = 1

@dataclasses.dataclass
class Model:
    width: int = 3

    @property
    def area(self):
        return self.width ** 2

    @staticmethod
    def unit():
        return "cm"

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

def adder(amount):
    return lambda x: x + amount

add, power, model = adder(10), functools.partial(pow, 7), Model(width=4)

def unused():
    return 5

def stage(size=6):
    with LOCK:
        return [fibonacci(i) + add(power(i)) for i in TABLE["a"]], model.area, Colour.RED
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(source):
        module = types.ModuleType("mine")
        (file := tmp_path / "mine.py").write_text(source)
        module.__file__ = str(file)
        monkeypatch.setitem(sys.modules, "mine", module)
        exec(compile(source, file, "exec"), vars(module))
        return module

    return load


def hashed(value):
    return digest(Fingerprinter(lambda source: None, with_code=True)(value))


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("size=6", "size=7", True),
        ("np.arange(2000)", "np.arange(2000) * (np.arange(2000) != 1000)", True),
        ('{"x", "y"}', '{"x", "z"}', True),
        ("** 2", "** 3", True),
        ('"cm"', '"mm"', True),
        ("width=4", "width=5", True),
        ("n - 2", "n - 3", True),
        ("adder(10)", "adder(11)", True),
        ("adder(10)", "adder(10.0)", True),
        ("pow, 7", "pow, 8", True),
        ("pow, 7", "max, 7", True),
        ("RED = 1", "RED = 2", True),
        ("+ add(", "- add(", True),
        ('{"x", "y"}', '{"y", "x"}', False),
        ("UNUSED = 1", "UNUSED = 2", False),
        ("return 5", "return 6", False),
        ("import numpy as np", "# More lines.\n\nimport numpy as np", False),
        ("size=6):", 'size=6):\n    """Now documented."""', False),
    ],
)
def test_an_edit_counts_if_the_stage_can_reach_it(load, old, new, counts):
    assert old in SOURCE
    before = hashed(load(SOURCE).stage)
    assert (hashed(load(SOURCE.replace(old, new)).stage) != before) == counts


def test_an_environment_id_counts_by_the_code_that_it_is_registered_with(load, monkeypatch):
    def registered(source):
        spec = gymnasium.envs.registration.EnvSpec("Mine-v0", entry_point=load(source).Model)
        monkeypatch.setitem(gymnasium.registry, "Mine-v0", spec)
        return hashed("Mine-v0,width=2")

    assert registered(SOURCE) == registered(SOURCE) != registered(SOURCE.replace("** 2", "** 3"))


def test_a_module_in_the_working_folder_counts_before_it_is_imported(tmp_path, monkeypatch):
    def named(action):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        (folder / "my_rig.py").write_text(f"def expert(observation): return {action}")
        monkeypatch.chdir(folder)
        try:
            return hashed("my_rig:expert")
        finally:
            sys.modules.pop("my_rig", None)

    assert named(0) == named(0) != named(1)
