"""No estimate counts the episodes that a policy was trained on."""

import dataclasses

import jax
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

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


@pytest.mark.slow
def test_its_own_log_judges_refits_and_not_its_luck(lucky, tmp_path):
    lucky.save(tmp_path / "policy")
    fair = tacit.estimate(tmp_path / "policy", lottery(0), WIDE)
    assert fair.evidence == "cross-fitted"
    assert fair.interval[0] < 0 < fair.interval[1]
    assert tacit.estimate(lucky.predict, lottery(0), WIDE).mean == fair.mean
    flattered = tacit.estimate(lambda state: lucky.predict(state), lottery(0), WIDE)
    assert flattered.interval[0] > 0


def test_unseen_episodes_count_alone():
    old, new = (
        walk(seed).replace(rewards=np.random.default_rng(seed).random(2000)) for seed in (0, 1)
    )
    policy = tacit.train(quick("top-share", share=1.0), data=old, steps=100).policy
    fresh = tacit.estimate(policy, new, SMALL)
    both = tacit.estimate(policy, Episodes.concatenate([old, new]), SMALL)
    assert (fresh.evidence, both.evidence) == ("unseen", "held-out")
    assert (both.log_return, len(both.values)) == (fresh.log_return, 40)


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
    recipe = lucky.provenance.recipe | {"algorithm": "os:system"}
    forged = dataclasses.replace(lucky.provenance, recipe=recipe)
    with pytest.warns(TacitWarning, match="was trained on these episodes"):
        tacit.estimate(lucky.replace(provenance=forged), lottery(0), WIDE)


def test_a_learner_remembers_the_steps_that_it_recorded(tmp_path):
    path = tmp_path / "log"
    tacit.train(tacit.PPO(), "CartPole-v1", steps=1, record=path, out=tmp_path / "run", episodes=1)
    known = tacit.load_policy(tmp_path / "run").provenance
    assert overlap.seen(tacit.load(path), known).all()


def walk(seed):
    """40 episodes of 50 steps, no two of which are alike."""
    rows = np.random.default_rng(seed).random((2000, 3), np.float32)
    data = Episodes.from_lengths(rows[:, :2], rows[:, 2:], lengths=[50] * 40, terminated=False)
    return data.replace(action_space=Box(0, 1, (1,)))


def test_distinct_episodes_are_known_in_any_order_and_company():
    known, order = overlap.provenance(walk(0)[:30]), np.random.default_rng(0).permutation(80)
    mixed = Episodes.concatenate([walk(0), walk(1)])[order]
    assert (overlap.seen(mixed, known) == (order < 30)).all()
    assert overlap.seen(walk(0)[3], known).all()


def test_the_same_steps_are_known_when_they_are_cut_otherwise():
    ends = {"terminated": np.zeros(1, bool), "has_final": np.zeros(1, bool)}
    recording = walk(0).replace(lengths=np.array([2000]), **ends)
    assert overlap.seen(walk(0), overlap.provenance(recording)).all()
    assert not overlap.seen(walk(1), overlap.provenance(recording)).any()


@pytest.mark.parametrize("seed", range(5))
def test_episodes_that_recur_by_chance_are_told_from_an_overlap(seed):
    data, order = lottery(seed, 4000), np.random.default_rng(seed).permutation(900)
    for training, given, overlaps in [
        (np.s_[:600], np.s_[600:1200], False),
        (np.s_[:3800], np.s_[3800:], False),
        (np.s_[:200], np.s_[200:], False),
        (np.s_[:600], np.s_[100:700], True),
        (order[:600], np.s_[:900], True),
    ]:
        assert (overlap.seen(data[given], overlap.provenance(data[training])) == overlaps).all()


def test_stored_checksums_stay_valid():
    known = overlap.provenance(fork()[:13].replace(action_space=Discrete(2)))
    assert (known.episodes[0], known.windows[0]) == (355289145, 2587650932)


def test_refits_do_not_stand_for_a_policy_that_they_are_unlike(lucky, tmp_path):
    def stop(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tacit.train(quick("top-share"), data=fork(), out=tmp_path, callback=stop)
    good = tacit.train(quick("top-share"), data=fork(), steps=500).policy
    spoilt = good.replace(torso=good.torso.rescaled(-1, 0))
    for policy, data in [(tmp_path, fork()), (spoilt, fork()), (lucky, lottery(0)[:200])]:
        with pytest.warns(TacitWarning, match="was trained on these episodes"):
            assert tacit.estimate(policy, data, SMALL).evidence == "seen"


def test_policies_of_different_logs_are_trees_of_one_structure(lucky):
    other = lucky.replace(provenance=overlap.provenance(lottery(1)))
    assert jax.tree.structure(lucky) == jax.tree.structure(other)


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
