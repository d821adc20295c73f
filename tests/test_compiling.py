"""A second run compiles nothing, though its numbers and the size of its data differ."""

import contextlib
import logging
from typing import ClassVar

import jax
import numpy as np
import pytest

import tacit
from tacit.core import compilation
from tacit.core.settings import setting
from tacit.data import padding
from tests.probes import Quiz
from tests.test_conformance import (
    answers_for,
    demonstrations,
    mixed_log,
    plans,
    small,
    some_quickly,
    train,
)

SIZES = ("memory", "rehearsal", "shift", "validation")
"""Shares of a batch, an image or the data, which size arrays as whole numbers do."""


@pytest.fixture(autouse=True)
def programs_stay(monkeypatch):
    """After many other tests, making room would drop them between two runs."""
    compilation.make_room()
    monkeypatch.setattr(compilation, "make_room", lambda: None)


@contextlib.contextmanager
def compilations(caplog):
    names = []
    with jax.log_compiles(), caplog.at_level(logging.WARNING, "jax"):
        caplog.clear()
        yield names
    names += [text.split()[1] for text in caplog.messages if text.startswith("Compiling")]


def with_other_numbers(algorithm):
    numbers = {k: v for k, v in algorithm.to_dict().items() if isinstance(v, float)}
    return algorithm.replace(**{k: 0.97 * v for k, v in numbers.items() if not k.endswith(SIZES)})


@some_quickly
def test_other_numbers_another_seed_and_more_data_compile_nothing(name, caplog):
    first, quiz = small(name), None if plans(name) else Quiz(answers=answers_for(name))
    before, after = {}, {}
    if first.inputs.data and name != "dagger":
        data = mixed_log(quiz) if first.inputs.log else demonstrations(quiz)
        before, after = {"data": data[len(data) // 10 :]}, {"data": data}
    run = train(name, rounds=3, algorithm=first, **before)
    second = with_other_numbers(first.replace(**run.config["settings"]))
    with compilations(caplog) as names:
        train(name, rounds=4, algorithm=second, seed=1, **after)
    assert names == []


@pytest.mark.parametrize(
    ("shape", "rows"),
    [((100, 4), 65_536), ((70_000, 4), 262_144), ((200, 128, 128), 256), ((70, 480, 640), 80)],
)
def test_padding_is_generous_only_while_it_is_cheap(shape, rows):
    assert padding.capacity(np.broadcast_to(np.zeros(3, np.uint8), (*shape, 3))) == rows


def test_a_whole_number_does_compile(caplog):
    train("ppo", rounds=2)
    with compilations(caplog) as names:
        train("ppo", rounds=2, algorithm=small("ppo", epochs=7))
    assert "jit(run_chunk)" in names


def test_a_traced_number_has_its_effect():
    def moved(rate):
        return train("ppo", rounds=1, algorithm=small("ppo", learning_rate=rate)).metrics[0]["kl"]

    assert moved(1e-2) > 100 * moved(1e-4) > 0


@pytest.mark.parametrize("asks", [False, True])
def test_the_numbers_of_a_users_class_are_traced_only_if_it_asks(asks):
    kinds = set()

    class Branching(tacit.PPO):
        boldness: float = setting(0.5, "A number that the code might branch on.")
        if asks:
            traced: ClassVar = True

        def update(self, *arguments):
            kinds.update(isinstance(x, float) for x in (self.boldness, self.gamma))
            return super().update(*arguments)

    train("ppo", rounds=1, algorithm=Branching(envs=2, horizon=8, hidden=(4,)))
    assert kinds == {not asks}
