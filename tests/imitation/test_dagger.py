from pathlib import Path

import numpy as np
import pytest

import tacit
from tacit.runs.spec import RunSpec
from tests.probes import Walk, bits

SMALL = tacit.DAgger(round_steps=40, beta_rounds=2, updates=200, hidden=(16,))


def homewards(place):
    return np.clip(-0.5 * place, -1, 1)


def test_beta_falls_linearly_from_one_to_zero():
    assert [tacit.DAgger(beta_rounds=4).beta(k) for k in range(6)] == [1, 0.75, 0.5, 0.25, 0, 0]


@pytest.mark.parametrize(("limit", "steps"), [(50, 200), (500, 500), (5000, 1000)])
def test_a_round_is_as_long_as_an_episode_within_reason(limit, steps):
    spec = RunSpec.prepare(
        tacit.DAgger(), f"CartPole-v1,max_episode_steps={limit}", expert=lambda _: 0
    )
    assert (spec.algorithm.round_steps, spec.steps) == (steps, 20 * steps)


def test_the_experts_action_is_recorded_whoever_drives_and_it_is_asked_once_a_step(tmp_path):
    asked = []

    def expert(place):
        asked.append(place)
        return [1.0, 1.0]

    def drift(algorithm, name):
        tacit.train(algorithm, Walk, expert=expert, steps=40, out=tmp_path / name, episodes=1)
        data = tacit.load(tmp_path / name / "rounds" / "000" / "collected-0.tacit")
        assert (data.actions == 1).all()
        steps = data.transitions()
        return (steps.next_observation - steps.observation).mean()

    assert drift(SMALL, "expert") == pytest.approx(0.3, abs=0.03)
    assert drift(SMALL.replace(beta_rounds=0), "learner") == pytest.approx(0, abs=0.03)
    assert len(asked) == 80


def test_rounds_by_hand_give_the_policy_of_train_across_restarts(tmp_path):
    whole = tacit.train(SMALL, Walk, expert=homewards, steps=120, episodes=1)
    for number in range(3):
        with tacit.DAggerRounds(SMALL, Walk, tmp_path) as rounds:
            assert rounds.round == number
            rounds.collect(homewards)
        with tacit.DAggerRounds(SMALL, Walk, tmp_path) as rounds:
            assert rounds.update()["labels"] == 40 * (number + 1)
    assert bits(tacit.load_policy(tmp_path)) == bits(whole.policy)


def test_rounds_by_hand_may_go_past_the_default_length(tmp_path):
    with tacit.DAggerRounds(SMALL.replace(round_steps=2, updates=10), Walk, tmp_path) as rounds:
        for _ in range(22):
            rounds.collect(homewards)
            rounds.update()
        assert rounds.finish().result["steps"] == 44


def test_an_update_with_no_demonstrations_says_where_they_go(tmp_path):
    with tacit.DAggerRounds(SMALL, Walk, tmp_path) as rounds:
        with pytest.raises(tacit.TacitError, match=r"Round 0 has no demonstrations.*rounds.000"):
            rounds.update()
        tacit.collect(lambda _: 0, "CartPole-v1", 1).save(rounds.folder / "wrong.tacit")
        with pytest.raises(tacit.TacitError, match=r"wrong\.tacit.*doesn't fit"):
            rounds.update()


def test_the_order_in_which_a_folder_lists_its_files_changes_nothing(tmp_path, monkeypatch):
    data, policies, listing = tacit.collect(homewards, Walk, 3), [], Path.glob
    for reverse in (False, True):
        monkeypatch.setattr(Path, "glob", lambda *a, r=reverse: sorted(listing(*a), reverse=r))
        with tacit.DAggerRounds(SMALL, Walk, tmp_path / str(reverse)) as rounds:
            for number, episode in enumerate(data):
                episode.save(rounds.folder / f"{number}.tacit")
            rounds.update()
            policies.append(bits(rounds.policy))
    assert policies[0] == policies[1]


def test_a_round_that_is_on_disk_is_not_asked_for_again(tmp_path):
    def expert(place):
        asked.append(place)
        return homewards(place)

    asked = []
    tacit.train(SMALL, Walk, expert=expert, steps=80, out=tmp_path, episodes=1)
    for checkpoint in (tmp_path / "checkpoints").iterdir():
        checkpoint.unlink()
    for name in ("result.json", "policy"):  # As if it had been killed before it saved.
        (tmp_path / name).unlink()
    tacit.train(SMALL, Walk, expert=expert, steps=120, out=tmp_path, episodes=1, resume=True)
    assert len(asked) == 120
