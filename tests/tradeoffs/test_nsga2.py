"""NSGA-II: its ranking by hand, and fronts that are known."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box

import tacit
from tacit.core.errors import FileError
from tacit.tradeoffs.nsga2 import crowding, ranking
from tests.probes import stop_at
from tests.tradeoffs.probes import MENU, PRICES, Menu

SMALL = tacit.NSGA2(population=12, hidden=(4,))


def test_crowding_by_hand():
    returns = np.array([[1.0, 8], [4, 0], [0, 10], [2, 2]])
    assert crowding(returns).tolist() == [2 / 4 + 8 / 10, np.inf, np.inf, 3 / 4 + 8 / 10]


def test_ranking_goes_by_front_then_by_room_and_puts_copies_last():
    returns = np.array([[1.0, 8], [4, 0], [4, 0], [1, 1], [0, 10], [2, 2]])
    assert ranking(returns).tolist() == [1, 4, 5, 0, 3, 2]


def test_it_finds_a_point_that_no_weighting_picks():
    run = tacit.train(SMALL, MENU, steps=24 * 20, episodes=1, evaluations=0)
    found = np.unique(run.front.means[~run.front.dominated], axis=0)
    assert found.tolist() == sorted(PRICES[:3] + PRICES[4:])
    assert run.score.mean == [-3, -300]


def test_continuous_actions_spread_along_the_front():
    class Dial(Menu):
        action_space = Box(10, 20, (1,))

        def step(self, action):
            return np.zeros(1, "f4"), np.array([10 - action[0], action[0] - 20]), True, False, {}

    env = gymnasium.wrappers.TimeLimit(Dial(), 1)
    money = np.sort(tacit.train(SMALL, env, steps=24 * 30, episodes=1).front.means[:, 0])
    assert (money[0], money[-1]) == (0, 10)
    assert np.diff(money).max() < 2.5


def test_the_best_front_so_far_outlives_an_interruption_and_a_worse_front(tmp_path):
    options = {"steps": 24 * 20, "episodes": 1, "out": tmp_path}
    rows = []

    def watch(row):
        rows.append(row)
        stop_at(24 * 10)(row)

    with pytest.raises(KeyboardInterrupt):
        tacit.train(SMALL, MENU, **options, callback=watch)
    with pytest.raises(FileError, match=r"has not finished.*best-front"):
        tacit.load_front(tmp_path)
    best = tacit.load_front(tmp_path / "best-front")
    assert best.share == max(row["hypervolume_share"] for row in rows)

    best.points[0].totals.flags.writeable = True
    best.points[0].totals[:] = 0
    best.save(tmp_path / "best-front")
    run = tacit.train(SMALL, MENU, **options, resume=True)
    assert tacit.load_front(tmp_path / "best-front").share == 1
    assert tacit.load_front(tmp_path).share == run.result["front"]["hypervolume_share"] < 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_it_finds_all_of_deep_sea_treasure():
    run = tacit.train(tacit.NSGA2(), "deep-sea-treasure-v0", episodes=1, evaluations=0)
    known = gymnasium.make("deep-sea-treasure-v0").unwrapped.pareto_front(gamma=1)
    found = np.unique(run.front.means[~run.front.dominated], axis=0)
    assert found == pytest.approx(np.array(known))


def test_on_the_host_a_front_along_the_way_has_only_the_fittest(tmp_path):
    algorithm = tacit.NSGA2(population=20, horizon=1)
    run = tacit.train(algorithm, MENU, steps=80, episodes=1, out=tmp_path)
    rough = tacit.load_front(tmp_path / "best-front")
    assert (len(rough.points), len(run.front.points)) == (16, 20)


def test_copies_go_by_the_novelty_of_their_behaviour():
    returns, behaviours = np.zeros((5, 2)), np.array([[0.0], [0], [1], [9], [5]])
    assert ranking(returns, behaviours).tolist() == [0, 3, 4, 2, 1]
