import json

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

import tacit
from tacit.core import spaces
from tacit.nn.encoder import Encoder, Normaliser


@pytest.mark.parametrize(
    "space",
    [
        Box(np.float32([-np.inf, 0]), np.float32([1, np.inf])),
        Box(0, 255, (4, 4, 3), np.uint8),
        Box(-1, 1, (), np.float64),
        Discrete(3, start=-1),
        MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-1, 0]]),
        Dict(b=MultiBinary([2, 2]), a=Tuple([MultiBinary(3), Discrete(2)])),
    ],
    ids=str,
)
def test_a_space_survives_strict_json(space):
    assert spaces.from_json(json.loads(json.dumps(spaces.to_json(space), allow_nan=False))) == space


def test_an_unsupported_space_is_named():
    with pytest.raises(tacit.TacitError, match="Text"):
        spaces.to_json(Dict(words=Text(5)))


@pytest.mark.parametrize(
    ("outer", "inner", "expected"),
    [
        (Box(-1, 1, (2,)), Box(-9, 9, (2,)), True),
        (Box(-1, 1, (2,)), Box(-1, 1, (3,)), False),
        (Discrete(3), Discrete(2), True),
        (Discrete(3), Discrete(3, start=-1), False),
        (Discrete(3), Box(0, 2, ()), False),
        (MultiDiscrete([2, 2]), MultiBinary(2), True),
        (Dict(a=Discrete(2)), Dict(b=Discrete(2)), False),
    ],
)
def test_which_spaces_hold_which(outer, inner, expected):
    assert spaces.holds(outer, inner) is expected


def test_delivered_actions_are_inside_bounds_that_single_precision_rounds_outwards():
    space = Box(-0.1, 0.1, (1,), np.float64)
    assert all(action in space for action in spaces.deliver(space, np.float32([[5], [-5]])))


def test_encoding_puts_boxes_first_and_choices_one_hot():
    space = Dict(
        a=Discrete(4, start=10), b=Box(-9, 9, (2,)), c=MultiDiscrete([2, 3]), d=MultiBinary(2)
    )
    values = {"a": [12], "b": [[0.5, -3.0]], "c": [[1, 0]], "d": [[0, 1]]}
    encoded = Encoder.create(space)({key: np.array(value) for key, value in values.items()})
    assert encoded.tolist() == [[0.5, -3, 0, 0, 1, 0, 0, 1, 1, 0, 0, 0, 1]]


def test_running_statistics_are_those_of_all_rows():
    rows = np.random.default_rng(0).normal([5, -100], [1e-3, 20], (1000, 2)).astype("f4")
    normaliser = Normaliser.create(2).updated(rows[:1]).updated(rows[1:300]).updated(rows[300:])
    np.testing.assert_allclose(normaliser.mean, rows.mean(axis=0, dtype="f8"), rtol=1e-5)
    np.testing.assert_allclose(normaliser.scale, rows.std(axis=0, dtype="f8"), rtol=1e-2)


@pytest.mark.parametrize("constant", [0.0, 0.1, 1234.567])
def test_a_constant_column_stays_small_when_it_moves_a_little(constant):
    rows = np.full((777, 1), constant, "f4")
    normaliser = Normaliser.create(1).updated(rows).updated(rows)
    assert abs(normaliser(rows[:1] * 1.001 + 0.001).item()) < 0.01
