import functools
import json

import gymnasium
import numpy as np
import pytest

import tacit
from tacit import MCEIRL, Episodes, MaxEntIRL, PooledIRL, PopulationIRL, TabularTask
from tacit.inverse import demonstrations
from tacit.inverse.across_tasks import divergence

CELLS = np.arange(16)
EAST, STAY = 2, 4


def jungle(likes="soda"):
    return f"tacit/Jungle-v0,size=4x4,likes={likes}"


@functools.cache
def shown(likes="soda", count=100):
    expert = tacit.plan(jungle(likes), "causal").policy
    return tacit.collect(expert, jungle(likes), 100, deterministic=False)[:count]


def infer(method, env, data=None, **options):
    return tacit.train(method, env, data, evaluations=0, episodes=1, **options)


def walk(task, *paths, actions=None, terminated=False, finals=True):
    """Episodes that go east or stay."""
    steps = [EAST if b != a else STAY for path in paths for a, b in zip(path, path[1:])]  # noqa: B905, RUF007
    return Episodes.from_lengths(
        np.concatenate([path if finals else path[:-1] for path in paths]),
        actions or steps,
        lengths=[len(path) - 1 for path in paths],
        terminated=terminated,
    ).fitted_to(task.observation_space, task.action_space, "the task")


def corridor(**options):
    return TabularTask.from_map("A.G", horizon=3, **options)


@pytest.mark.parametrize(
    ("method", "backup"),
    [
        (MCEIRL(), "causal"),
        (MCEIRL(gamma=0.9, stationary=True, regularisation=0.1), "causal"),
        (MaxEntIRL(), "maxent"),
    ],
)
def test_inference_ends_where_the_published_gradient_vanishes(method, backup):
    data = shown(count=5)
    run = infer(method, jungle(), data)
    rewards, options = (
        run.reward.predict(CELLS),
        {"gamma": method.gamma, "stationary": method.stationary},
    )
    expected = tacit.plan(jungle(), backup, reward=rewards, **options).occupancy
    counts = np.bincount(data.observations, np.tile(method.gamma ** np.arange(100), 5), 16)
    pull = (method.regularisation or 0.01) / 5 * rewards
    gradient = expected / expected.sum() - counts / counts.sum() + pull
    assert np.abs(gradient).sum() < 2e-4 < np.abs(pull).sum()
    assert run.result["converged"]
    assert run.result["steps"] < 100
    assert tacit.plan(jungle(), reward=run.reward).expected_return > 0.95 * 88.8325


def test_without_a_prior_an_impossible_match_stays_finite():
    run = infer(MCEIRL(regularisation=0), jungle(), shown(count=1))
    assert not run.result["converged"]
    assert np.isfinite(run.reward.predict(CELLS)).all()


def test_a_task_with_nothing_to_learn_is_finished_at_once():
    task = TabularTask.from_arrays([[[1]]], 0, 3)
    run = infer(MCEIRL(), task, Episodes.from_arrays([0, 0, 0], [0, 0, 0]))
    assert (run.result["steps"], run.reward.predict(0), run.score) == (1, 0, None)


def test_a_reward_for_each_symbol_reaches_cells_that_were_never_visited():
    rewards = infer(MCEIRL(basis="symbols"), jungle(), shown()).reward.predict(CELLS)
    road, ground, soda, lava = rewards[[1, 7, 15, 14]]
    assert rewards[2] == pytest.approx(lava, abs=1e-4)
    assert (soda - road, ground - road) == pytest.approx((1, -1), abs=0.3)
    assert lava - road < -5


@pytest.mark.slow
def test_given_features_count_whatever_their_units():
    text, place = "A....", np.arange(5.0)
    expert = tacit.plan(TabularTask.from_map(text, horizon=8), "causal", reward=0.5 * place).policy
    data = tacit.collect(expert, TabularTask.from_map(text, horizon=8), 100, deterministic=False)
    for features in (place, np.column_stack([1e6 * place, 1e-6 * place, 0 * place])):
        run = infer(
            MCEIRL(stationary=True), TabularTask.from_map(text, horizon=8, features=features), data
        )
        assert run.reward.predict(np.arange(5)) == pytest.approx(0.5 * place, rel=0.15, abs=1e-6)


def test_frequencies_are_discounted_and_count_an_end_once():
    task = corridor()
    frequencies, weights = demonstrations.visits(walk(task, [0, 1, 2, 2]), task, 0.5)
    assert (1.75 * frequencies, 1.75 * weights) == (pytest.approx([1, 0.5, 0.25]),) * 2
    task = corridor(terminal="G")
    for finals, assumed in ((True, False), (False, False), (False, True)):
        data = walk(task, [0, 1, 2], terminated=True, finals=finals)
        data = data.replace(end_assumed=np.array([assumed]))
        assert 1.75 * demonstrations.visits(data, task, 0.5).frequencies == pytest.approx(
            [1, 0.5, 0.5]
        )


def test_steps_after_a_recording_was_cut_are_not_compared():
    task = corridor(terminal="G")
    data = walk(task, [0, 0], [0, 0, 0, 0])
    assert demonstrations.visits(data, task, 1).weights == pytest.approx([0.5, 0.25, 0.25])
    data = walk(task, [0, 1, 2], [0, 0, 0], terminated=[True, False])
    assert demonstrations.visits(data, task, 1).weights == pytest.approx([0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ([1, 1], {}, r"step 0 .* no episode starts in state 1 \(row 1, column 2\)"),
        ([0, 0, 2], {}, r"step 1 .* action 2 can't lead from state 0 .* to state 2"),
        ([0, 1, 1], {"actions": [STAY, STAY, STAY]}, r"step 0 .* action 4 can't lead"),
        ([0, 1, 2, 2], {}, r"step 2 .* would have ended"),
        ([0, 0, 0, 0, 0], {}, r"step 3 .* ends after 3 steps"),
        ([0, 1], {"terminated": [False, True]}, r"step 0 .* marked as terminated"),
    ],
)
def test_an_impossible_demonstration_is_named(path, options, message):
    task = corridor(terminal="G")
    data = walk(task, [0, 0], path, **options)
    with pytest.raises(tacit.TacitError, match=f"the demonstrations, episode 1, {message}"):
        infer(MCEIRL(), task, data)
    with pytest.raises(tacit.TacitError, match=f"related task 1, episode 1, {message}"):
        infer(PopulationIRL(), task, related=[data[0], data])


def test_frozen_lake_tells_the_goal_from_the_holes_and_rewards_it(tmp_path):
    env = "FrozenLake-v1"
    data = tacit.collect(tacit.plan(env, gamma=0.99).policy, env, 50)
    run = infer(MCEIRL(), env, data, out=tmp_path)
    assert tacit.expected_return(tmp_path, env) > 0.7
    own = run.reward.predict(CELLS, np.zeros(16))
    assert own[15] > 10 > own[[5, 7, 11, 12]].max()
    # South from state 14 slips into the goal a third of the time, and west never does.
    assert run.reward.predict(14, 1) == pytest.approx(own[14] + own[15] / 3, rel=1e-4)
    wrapped = tacit.LearntReward(gymnasium.make(env), tmp_path)
    wrapped.reset(seed=0)
    assert wrapped.step(0)[1] == pytest.approx(own[0], abs=1e-4)


def test_with_no_demonstration_the_answer_is_the_mean_of_the_related_rewards():
    related = [shown("water"), shown("both")]
    each = [infer(MCEIRL(), jungle(), data).reward for data in related]
    mean = np.mean([reward.predict(CELLS) for reward in each], axis=0)
    for given in (related, each):
        run = infer(PopulationIRL(regularisation=0.1), jungle(), related=given)
        assert run.reward.predict(CELLS) == pytest.approx(mean, abs=1e-4)
        assert run.result["steps"] == 0


def test_one_demonstration_overrules_the_related_tasks_but_not_a_pool():
    related, data = [shown("water"), shown("both")], shown(count=1)

    def earned(method, data):
        reward = infer(method, jungle(), data, related=related).reward
        return tacit.plan(jungle(), reward=reward).expected_return

    assert earned(PopulationIRL(), data) > 0.95 * 88.8325
    assert max(earned(PopulationIRL(), None), earned(PooledIRL(), data)) < 0


def test_the_pool_is_one_inference_from_all_demonstrations():
    parts = [shown(count=5), shown("water")]
    pooled = infer(PooledIRL(), jungle(), parts[0], related=parts[1:]).reward
    joined = infer(MCEIRL(), jungle(), Episodes.concatenate(parts)).reward
    assert pooled.predict(CELLS) == pytest.approx(joined.predict(CELLS), abs=1e-4)


def test_tasks_that_agree_pull_harder_than_tasks_that_differ():
    soda, water = (infer(MCEIRL(), jungle(), shown(likes)).reward for likes in ("soda", "water"))

    def chosen(*related):
        return infer(PopulationIRL(), jungle(), related=related).result["regularisation"]

    assert chosen(soda, soda) == 0.1 > chosen(soda, water)
    assert chosen(soda) == 0.03


def test_divergence_weighs_states_by_their_visits():
    policy, imitation = np.array([[1, 0.5], [0, 0.5]]), np.array([[0.5, 0.5], [0.5, 0.5]])
    assert divergence(policy, imitation, np.array([3, 7])) == pytest.approx(3 * np.log(2))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (PopulationIRL(), {}, "needs --related"),
        (MCEIRL(), {"related": ["any"]}, "doesn't take --related"),
        (MCEIRL(), {"init": "any"}, "Leave out --init"),
        (MCEIRL(basis="features"), {}, "has no features"),
    ],
)
def test_mistakes_are_named(method, options, message):
    with pytest.raises(tacit.TacitError, match=message):
        infer(method, jungle(), shown(), **options)


def test_from_a_users_map_to_a_new_tasks_report(tmp_path, cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "site.txt").write_text("horizon = 6\n<.A.>")
    for name, path in {"west": [2, 1, 0, 0, 0, 0], "east": [2, 3, 4, 4, 4, 4]}.items():
        moves = [3 if name == "west" else EAST] * 2 + [STAY] * 4
        rows = "".join(f"0,{state},{move}\n" for state, move in zip(path, moves, strict=True))
        (tmp_path / f"{name}.csv").write_text(f"episode,state,action\n{rows}")
    common = ("--env", "site.txt", "--json")
    first = cli("train", "mce-irl", *common, "--data", "west.csv", "--out", "west").json
    assert first["converged"]
    assert "return_mean" not in first

    flags = ("train", "population-irl", *common, "--data", "east.csv", "--out", "new")
    assert cli(*flags, "--related", "west", "west/reward", "east.csv").status == 0
    assert "related was" in cli(*flags, "--related", "west", "--resume").err
    assert cli("train", "value-iteration", *common, "--reward-file", "new", "--out", "best").json
    assert tacit.load_policy("best").predict([2, 3]).tolist() == [EAST, EAST]

    charts = json.loads((tmp_path / "new" / "maps.json").read_text())["charts"]
    titles = ["Inferred reward", "Related tasks' mean reward", "Demonstrated visits"]
    assert [title for title, *_ in charts] == titles
    west, east = (tacit.train(tacit.MCEIRL(), "site.txt", f"{n}.csv") for n in ("west", "east"))
    mean = (2 * west.state.rewards + east.state.rewards) / 3
    drawn = [value for _, value in charts[1][1]["data"][0]["customdata"][0]]
    assert drawn == pytest.approx(mean, abs=0.01)
    assert "Assumed" not in " ".join(west.config["notes"])
    cells, arrows, symbols = charts[0][1]["data"]
    drawn = [value for _, value in cells["customdata"][0]]
    assert drawn == pytest.approx(tacit.load_reward("new").predict(np.arange(5)), abs=1e-4)
    around_start = [x - 2 for x in arrows["x"] if x is not None and abs(x - 2) < 0.5]
    assert max(around_start) > 0.35 > -min(around_start)
    assert symbols["text"] == ["&lt;", "A", "&gt;"]
    page = (tmp_path / "new" / "report.html").read_text()
    chosen = json.loads((tmp_path / "new" / "result.json").read_text())["regularisation"]
    for words in ("Inferred reward", f"{chosen} (chosen)", "1 episode, 6", "related</td><td>3<"):
        assert words in page
