import copy
import dataclasses

import numpy as np
import pytest

import tacit


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"learning_rat": 1}, "no setting 'learning_rat'. Did you mean 'learning_rate'"),
        ({"learning_rate": float("nan")}, "learning_rate must be a finite number"),
        ({"learning_rate": 0}, "above 0"),
        ({"gamma": 1.5}, "at most 1"),
        ({"envs": 2.5}, "whole number"),
        ({"envs": True}, "whole number"),
        ({"hidden": 64}, "must be a list"),
        ({"hidden": [64, 0]}, "at least 1"),
        ({"activation": "tahn"}, "Did you mean 'tanh'"),
        ({"anneal": "no"}, "true or false"),
    ],
)
def test_a_bad_setting_is_named(given, message):
    with pytest.raises(tacit.TacitError, match=message):
        tacit.PPO(**given)


def test_an_algorithm_is_an_immutable_value():
    algorithm = tacit.PPO(hidden=[np.int64(8)], envs=4.0)
    assert {algorithm, copy.deepcopy(algorithm), tacit.PPO(hidden=(8,), envs=4)} == {algorithm}
    with pytest.raises(dataclasses.FrozenInstanceError):
        algorithm.envs = 1


def test_nested_settings_change_by_dotted_name_and_keep_the_others():
    before = tacit.GAIL(learner=tacit.PPO(envs=3))
    after = before.replace(**{"learner.gamma": 0.5}, batch=7)
    assert (after.learner.envs, after.learner.gamma, after.batch) == (3, 0.5, 7)
    assert after == before.replace(learner={"gamma": 0.5}, batch=7)


def test_numpy_values_are_settings_like_any_other():
    given = tacit.PPO(anneal=np.False_, hidden=np.array([3, 4]))
    assert given.to_dict() == tacit.PPO(anneal=False, hidden=(3, 4)).to_dict()
