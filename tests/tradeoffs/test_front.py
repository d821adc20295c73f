"""Fronts and the command that picks from them, on costs that are known."""

import contextlib
import dataclasses

import numpy as np
import pytest

import tacit
from tacit.core.errors import EnvError, SettingError
from tacit.envs import factory
from tacit.tradeoffs.constants import baselines
from tacit.tradeoffs.front import Point, covers_more
from tests.tradeoffs.probes import COSTS, MENU, PRICES, Menu, choosing, front_of


@pytest.fixture(scope="module")
def front():
    return tacit.Front.measure(map(choosing, range(5)), MENU, episodes=2)


@pytest.fixture
def saved(front, tmp_path):
    front.save(tmp_path / "front")
    return tmp_path / "front"


def test_every_point_is_kept_and_the_dominated_are_marked(front):
    assert front.means.tolist() == PRICES
    assert front.dominated.tolist() == [False, False, False, True, False]


def test_measuring_on_the_host_counts_the_policies_as_they_play(cli, front, saved, monkeypatch):
    shown = []

    def bar(title, total, *, show):
        return contextlib.nullcontext(lambda done, _: show and shown.append((done, total)))

    monkeypatch.setattr("tacit.tradeoffs.front.progress_bar", bar)
    front.measured_again(MENU, 1)
    assert not shown
    cli("front", saved, "--env", MENU)
    assert shown == [(1, 5), (2, 5), (3, 5), (4, 5), (5, 5)]


def test_hypervolume_by_hand(front):
    volume = 2 * 1000 + 1 * 1100 + 7 * 1700 + 10 * 2000
    assert front.hypervolume() == volume
    assert front.share == volume / (20 * 2000)


def test_a_point_worse_than_the_reference_in_one_objective_adds_nothing():
    assert front_of([[10, 1000], [0, 2001]]).hypervolume() == 10 * 1000
    assert front_of([[21, 0]]).hypervolume() == 0


def test_gains_and_costs_mix():
    objectives = (tacit.Objective("fish"), tacit.Objective("fuel", cost=True))
    front = front_of([[5, 2], [4, 3], [1, 1]], objectives)
    assert front.dominated.tolist() == [False, True, False]
    assert front.hypervolume([0, 4]) == 5 * 2 + 1 * 1
    assert front.best(at_least={"fish": 2}).mean.tolist() == [5, 2]
    assert front.share is None
    with pytest.raises(SettingError, match="a number for each of fish, fuel"):
        front.hypervolume()
    assert covers_more(front.means, front.means[1:], objectives)
    assert not covers_more(front.means[1:], front.means, objectives)


@pytest.mark.parametrize(
    ("flags", "point"),
    [
        ("--out {}/policy", 1),
        ("--weights 1 0", 0),
        ("--weights 1 9", 2),
        ("--at-most money=2.5", 4),
        ("--at-most time=1,000 --weights 1 0", 0),
        ("--at-most money=5 --at-most time=500", 1),
        ("--at-most money=5 time=500", 1),
        ("--near 6 600", 1),
        ("--near time=850", 4),
        ("--point 3", 3),
    ],
)
def test_picking(cli, saved, tmp_path, flags, point):
    found = cli("front", saved, "--json", *flags.format(tmp_path).split()).json
    assert (found["point"], list(found["mean"].values())) == (point, PRICES[point])


def test_a_picked_point_is_an_ordinary_policy(cli, saved, tmp_path):
    outcome = cli("front", saved, "--at-most", "money=2.5", "--out", tmp_path / "policy")
    assert "100.0% of episodes" in outcome.out
    assert tacit.evaluate(tmp_path / "policy", MENU, 1).mean == [-2, -900]


def test_the_list_names_every_point(cli, saved):
    listed = cli("front", saved, "--reference", 10, 1000, "--json").json
    assert [point["dominated"] for point in listed["points"]] == [False, False, False, True, False]
    assert listed["hypervolume"] == 1 * 100 + 7 * 700
    header, first, *_ = cli("front", saved).out.splitlines()
    assert header.split() == ["point", "money", "(euros)", "time", "dominated"]
    assert first.split() == ["0", "0", "±", "0", "1,000", "±", "0", "no"]


def test_fronts_join_only_if_they_can_be_compared(cli, saved, tmp_path):
    front_of([[1, 1]]).save(other := tmp_path / "other")
    assert "same environment" in cli("front", saved, other).err
    joined = cli("front", saved, other, "--env", MENU, "--json").json
    assert [list(p["mean"].values()) for p in joined["points"]] == [*PRICES, PRICES[0]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--at-most money=1 time=100", "The nearest has money 3, time 300"),
        ("--at-most mony=1", "Did you mean 'money'?"),
        ("--at-most 7", "name=amount"),
        ("--at-most money=nan", "finite"),
        ("--weights 1 1 1", "2 objectives (money, time)"),
        ("--weights 0 0", "all 0"),
        ("--weights -1 2", "at least 0"),
        ("--point 5", "from 0 to 4"),
        ("--point 0 --weights 1 1", "one way"),
        ("--reference 1", "a number for each"),
        ("--env CartPole-v1", "two objectives or more"),
        ("--out {}", "is not a policy"),
    ],
)
def test_mistakes_name_their_cause(cli, saved, flags, message):
    before, outcome = saved.read_bytes(), cli("front", saved, *flags.format(saved).split())
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert saved.read_bytes() == before


def test_a_folder_without_a_front_says_which_runs_have_one(cli, tmp_path):
    assert "Give a finished run of nsga2" in cli("front", tmp_path).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nsga2 --env CartPole-v1", "has one reward"),
        ("goal-dqn --env CartPole-v1", "has one reward"),
        ("dqn --env CartPole-v1 --weights 1 1", "Leave out --weights"),
        (f"dqn --env {MENU}", "several objectives (money, time)"),
        (f"dqn --env {MENU} --weights 1 1 1", "give 2 weights"),
        (f"nsga2 --env {MENU} --record steps.tacit", "keeps no steps"),
    ],
)
def test_a_run_that_cannot_work_is_refused_before_it_starts(cli, tmp_path, command, message):
    outcome = cli("train", *command.split(), "--out", tmp_path / "run")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not (tmp_path / "run").exists()


def test_objectives_are_numbered_unless_they_are_declared():
    foreign = tacit.Front.measure([choosing(1)], Menu(objectives=["its", "own", "use"]), 1)
    assert (foreign.names, foreign.means.tolist()) == (["reward_0", "reward_1"], [[-3, -300]])
    with pytest.raises(EnvError, match="different names"):
        tacit.Front.measure([choosing(1)], Menu(objectives=[COSTS[0]] * 2))
    with pytest.raises(SettingError, match="scale must be above 0"):
        tacit.Objective("free", scale=0)


def test_copies_of_a_point_count_once_and_a_collapse_is_named():
    front = front_of([[5, 5], [1, 9], [5, 5], [6, 6]])
    assert (front.distinct.tolist(), front.doubts) == ([True, True, False, False], [])
    (doubt,) = front_of([[5, 5], [5, 5], [6, 6]]).doubts
    assert "collapsed to one point: money 5, time 5" in doubt


def test_a_front_that_a_constant_action_beats_says_so():
    env = factory.resolve(MENU)
    front = tacit.Front.measure(map(choosing, (0, 3)), env, 2)
    front = front.with_constants(baselines(env, 0), env, 0)
    (doubt,) = front.doubts
    assert "beats 1 of the front's 2 points: always taking 1 gives money 3, time 300" in doubt
    assert front.measured_again(MENU).doubts == [doubt]
    with pytest.raises(tacit.TacitError, match="or always take the action 2"):
        front.best(at_most={"time": 100})


@pytest.mark.parametrize(("money", "doubts"), [(4, 0), (6, 1)])
def test_a_front_whose_weights_mislead_says_so(money, doubts):
    front = front_of([[money, 5], [1, 9], [9, 1]])
    thrifty = dataclasses.replace(front.points[0], weights=(1.0, 0.0))
    found = dataclasses.replace(front, points=(thrifty, *front.points[1:])).doubts
    assert ["for money alone gets 6, and another 1" in each for each in found] == [True] * doubts


def test_points_that_only_rounding_tells_apart_count_once():
    assert front_of([[500, 500], [500.01, 499.99], [501, 499]]).distinct.tolist() == [1, 0, 1]


class Brittle(Menu):
    def step(self, action):
        if action == 2:
            raise ValueError("Overflow")
        return super().step(action)


class Idle(Menu):
    """Its first action waits."""

    def step(self, action):
        return (
            super().step(action) if action else (np.zeros(1, "f4"), np.zeros(2), False, False, {})
        )


@pytest.mark.parametrize(("kind", "missing"), [(Brittle, 2), (Idle, 0)])
def test_a_constant_that_fails_or_never_ends_is_left_out(kind, missing):
    env = factory.resolve(kind)
    front = tacit.Front.measure([choosing(1)], env, 2).with_constants(baselines(env, 0), env, 0)
    assert [point.mean.tolist() for point in front.constants] == np.delete(
        PRICES, missing, 0
    ).tolist()


def test_a_users_objectives_outlast_those_that_the_environment_declares():
    env = factory.resolve(MENU).with_objectives(["cash, cost", "hours"])
    again = tacit.Front.measure([choosing(1)], env, 1).measured_again(MENU)
    assert (again.names, again.means.tolist()) == (["cash", "hours"], [[3, -300]])
    other = tacit.Front.measure([choosing(1)], env.with_objectives(["cash", "hours"]), 1)
    with pytest.raises(SettingError, match="cash is a cost in one front and a reward in the other"):
        again + other


@pytest.mark.parametrize("given", [["cash,costs", "hours"], ["cash,hours"], 5])
def test_a_mistyped_objective_is_refused(given):
    with pytest.raises(SettingError, match="objective"):
        factory.resolve(MENU).with_objectives(given)


def test_a_point_that_is_safe_only_by_luck_comes_second():
    totals = [[[8 * (i < broken), time] for i in range(100)] for broken, time in ((5, 1), (1, 2))]
    front = tacit.Front(COSTS, tuple(Point(choosing(0), np.float32(t)) for t in totals), "", "")
    assert [front.best(at_most={"money": 4}, risk=risk).mean[1] for risk in (0.05, 0.1)] == [2, 1]


def test_a_budget_can_be_asked_to_hold_in_most_episodes():
    totals = [[[0, 5], [0, 5], [0, 5], [8, 5]], 4 * [[3, 7]]]
    front = tacit.Front(COSTS, tuple(Point(choosing(0), np.float32(t)) for t in totals), "", "")
    picks = [front.best(at_most={"money": 4}, risk=risk) for risk in (None, 0.7, 0.25, 0.2)]
    assert [point.mean[1] for point in picks] == [5, 5, 7, 7]  # Two standard errors are 0.43.
    assert front.best(at_most={"money": 2.5}, risk=0.25).mean[1] == 5
    with pytest.raises(
        SettingError, match=r"in 95\.0% of its episodes. The safest has it in 75\.0%"
    ):
        front.best(at_most={"money": 2.5}, risk=0.05)


def test_fronts_merge_into_one_file_of_distinct_points(cli, tmp_path):
    for name, actions in (("a", (0, 3)), ("b", (0, 1))):
        tacit.Front.measure(map(choosing, actions), MENU, 1).save(tmp_path / name)
    command = "front", tmp_path / "a", tmp_path / "b", "--merge", tmp_path / "both"
    assert (cli(*command).status, cli(*command).status) == (0, 2)
    assert tacit.load_front(tmp_path / "both").means.tolist() == PRICES[:2]


def test_objectives_are_named_from_the_command_line(cli, tmp_path):
    env = ("--env", "tests.tradeoffs.probes:Menu,objectives=None", "--workers", 0)
    small = ("--population", 8, "--steps", 64, "--episodes", 1, "--evaluations", 0)
    names = ("--objectives", "fee,cost,unit=euros,reference=20", "rest,reference=-2000")
    run = cli("train", "nsga2", *env, *small, *names, "--seeds", 2, "--out", tmp_path, "--json")
    assert run.json["runs"][0]["front"]["hypervolume"] > 0
    found = cli("front", tmp_path, "--at-most", "fee=3", *env[:2], "--json").json
    assert found["mean"] == {"fee": 3, "rest": -300}
    assert "no field 'units'" in cli("train", "nsga2", *env, "--objectives", "a,units=m", "b").err
