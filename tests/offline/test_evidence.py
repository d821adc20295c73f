"""No estimate counts the episodes that a policy was trained on."""

import dataclasses
import json

import numpy as np
import pytest
from gymnasium.spaces import Discrete

import tacit
from tacit import Episodes, TacitWarning
from tacit.core import storage
from tacit.data import overlap
from tacit.offline.evidence import in_stretches
from tests.offline.logs import SMALL, fork, lottery, quick

WIDE = SMALL.replace(hidden=(64,))


@pytest.fixture(scope="module")
def lucky():
    """It has learnt which action happened to pay in each state. Every policy is worth 0."""
    return tacit.train(
        quick("top-share", share=0.2, hidden=(64,)), data=lottery(0), steps=500
    ).policy


def test_its_own_log_judges_refits_and_not_its_luck(lucky, tmp_path):
    lucky.save(tmp_path / "policy")
    fair = tacit.estimate(tmp_path / "policy", lottery(0), WIDE)
    assert fair.evidence == "cross-fitted"
    assert fair.interval[0] < 0 < fair.interval[1]
    flattered = tacit.estimate(lucky.predict, lottery(0), WIDE)
    assert flattered.interval[0] > 0


def test_unseen_episodes_count_alone(lucky):
    fresh = tacit.estimate(lucky, lottery(1), WIDE)
    both = tacit.estimate(lucky, Episodes.concatenate([lottery(0), lottery(1)]), WIDE)
    assert (fresh.evidence, both.evidence) == ("unseen", "held-out")
    assert both.log_return == pytest.approx(fresh.log_return, abs=0.1)
    assert len(both.values) == len(fresh.values)
    assert both.interval[0] < 0 < both.interval[1]


def test_a_policy_that_cannot_be_trained_again_says_so():
    tuned = tacit.train(quick("top-share"), data=fork(), steps=100)
    again = tacit.train(quick("top-share"), data=fork(), init=tuned.policy, steps=100).policy
    with pytest.warns(TacitWarning, match="was trained on these episodes"):
        found = tacit.estimate(again, fork(), SMALL)
    assert (found.evidence, found.trusted) == ("seen", False)
    assert found.interval[0] <= found.mean <= found.interval[1]


def test_an_older_file_may_have_seen_any_log(lucky, tmp_path):
    lucky.save(path := tmp_path / "policy")
    header, arrays = storage.read_archive(path, "policy")
    del header["content"]["fields"]["provenance"]
    storage.write_archive(path, "policy", {"content": header["content"]}, arrays)
    with pytest.warns(TacitWarning, match="may have seen"):
        assert tacit.estimate(path, lottery(1), WIDE).evidence == "unknown"
    assert tacit.estimate(path, lottery(1), WIDE, unseen=True).trusted


def test_a_recipe_is_never_code(lucky):
    recipe = json.loads(lucky.provenance.recipe) | {"algorithm": "os:system"}
    forged = dataclasses.replace(lucky.provenance, recipe=json.dumps(recipe))
    with pytest.warns(TacitWarning, match="was trained on these episodes"):
        tacit.estimate(lucky.replace(provenance=forged), lottery(0), WIDE)


def test_a_learner_remembers_the_steps_that_it_recorded(tmp_path):
    path = tmp_path / "log"
    tacit.train(tacit.PPO(), "CartPole-v1", steps=1, record=path, out=tmp_path / "run", episodes=1)
    known = tacit.load_policy(tmp_path / "run").provenance.checksums
    assert overlap.shared(overlap.checksums(tacit.load(path)), known).all()


def test_a_log_is_known_in_any_order_and_with_other_rewards():
    data, rng = lottery(0), np.random.default_rng(0)
    changed = data[rng.permutation(len(data))[:100]].replace(rewards=None)
    assert overlap.shared(overlap.checksums(changed), overlap.checksums(data)).all()


@pytest.mark.parametrize("kinds", [4, 300, 3000, 10**9])
def test_episodes_that_recur_by_chance_are_not_taken_for_seen(kinds):
    known, fresh = np.random.default_rng(0).integers(kinds, size=(2, 1000)).astype(np.uint32)
    assert not overlap.shared(fresh, known).any()
    both = np.concatenate([fresh, known])
    assert sorted(both[~overlap.shared(both, known)]) == sorted(fresh)


def test_one_long_recording_is_cut_into_stretches():
    count = np.arange(205.0)
    data = Episodes.from_lengths(
        count[:, None], np.zeros(205, int), count, lengths=[205], terminated=True
    ).replace(action_space=Discrete(1))
    cut = in_stretches(data, gamma=0.9)
    assert cut.lengths.tolist() == [10] * 19 + [15]
    assert cut.terminated.tolist() == [False] * 19 + [True]
    assert cut.final_observations[:-1, 0].tolist() == list(range(10, 200, 10))
    assert in_stretches(data, gamma=0.99) is data
