"""Environments by name."""

import pytest

import tacit
from tacit.core.errors import EnvError
from tacit.envs import factory

HOME = "tests.envs.simulators"


def test_a_class_needs_no_id_and_runs_in_a_worker():
    name = f"{HOME}:Unregistered,pay=2,max_episode_steps=4"
    assert factory.resolve(name).isolated
    assert tacit.evaluate(lambda _: [0.0], name, 1).mean == 8


def test_an_id_comes_before_a_class_of_the_same_name():
    with pytest.warns(UserWarning, match="latest versioned"):
        assert factory.resolve(f"{HOME}:Faulty").time_limit == 23


def test_a_compiled_class_stays_compiled():
    found = factory.resolve("tests.probes:OneState,pay=2,time_limit=4")
    assert (found.compiled.pay, found.time_limit, found.portable) == (2, 4, False)


@pytest.mark.parametrize(
    ("arguments", "limit"), [("time_limit=10", 10), ("time_limit=10,max_episode_steps=7", 7)]
)
def test_an_id_takes_its_environments_own_time_limit(arguments, limit):
    assert factory.resolve(f"tacit/Jungle-v0,{arguments}").time_limit == limit


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lab/kiln.py", "write kiln:NAME"),
        ("kiln.py:Kiln", "write kiln:Kiln"),
        (f"{HOME}:Nothing", "registers no such id, and has no class or function called Nothing"),
        ("nowhere:Kiln", "No module named 'nowhere'"),
        (f"{HOME}:Unregistered,colour=red", "unexpected keyword argument 'colour'"),
        ("tests.probes:OneState,max_episode_steps=4", "takes time_limit"),
        ("builtins:dict", "must return an environment"),
    ],
)
def test_a_wrong_name_gets_its_remedy(name, message):
    with pytest.raises(EnvError, match=message):
        factory.resolve(name)
