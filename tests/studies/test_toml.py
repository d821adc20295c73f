"""Studies in TOML."""

import codecs

import numpy as np
import pytest

import tacit
from tacit.studies import Plan, catalogue
from tacit.studies.plan import Agenda
from tacit.studies.stages import demonstrate

JUNGLE = "tacit/Jungle-v0,size=4x4"
STUDY = """\
title = "Cloning, café"
seeds = 2
steps = 200

[tasks.pole]
env = "CartPole-v1"
data = "demos.tacit"

[methods.bc]
hidden = [8]

[methods.gail]
learner.entropy = 0.5
sweep.learner.gamma = [0.9, 0.99]

[sweep]
demonstrations = [1, 3]
"""


@pytest.fixture
def file(tmp_path):
    observations = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    actions, ends = (observations[:, 2] > 0).astype(int), np.arange(30) % 10 == 9
    data = tacit.Episodes.from_arrays(observations, actions, terminations=ends)
    data.save(tmp_path / "demos.tacit")
    (tmp_path / "grid.toml").write_text(STUDY, encoding="utf-8")
    return tmp_path / "grid.toml"


def planned(file):
    """The arguments of each run, by its labels."""
    catalogue.load(file).plan(plan := Plan())
    figures = (row for row in Agenda.of(plan).figures if row.pop("metric") == "return")
    return {tuple(row.values())[:-1]: row["value"].stage.arguments for row in figures}


def test_the_grid_is_every_method_with_its_sweeps(file):
    runs = planned(file)
    assert len(runs) == 2 * (2 + 2 * 2)
    assert runs["bc", "pole", 0, 1]["algorithm"] == tacit.BC(hidden=(8,))
    run = runs["gail", "pole", 1, 3, 0.9]
    assert run["algorithm"] == tacit.GAIL().replace(learner={"entropy": 0.5, "gamma": 0.9})
    assert (run["seed"], run["steps"], run["data"].arguments["episodes"]) == (1, 200, 3)


def test_each_method_gets_what_it_can_learn_from(file):
    file.write_text("""
        methods = ["bc", "dagger", "ppo"]
        [tasks.Acrobot-v1]
        expert = {steps = 5000}
        demonstrations = 4
    """)
    expert, bc, dagger, ppo = (run for labels, run in planned(file).items() if labels[2] == 0)
    assert bc["data"].arguments["episodes"] == 4
    assert bc["data"].arguments["expert"] is dagger["expert"] is expert["policy"]
    assert dagger["expert"].stage.arguments["steps"] == 5000
    assert ppo == {"algorithm": tacit.PPO(), "env": "Acrobot-v1", "seed": 0}


def test_a_planner_gets_the_tasks_reward_and_not_its_starting_policy(file):
    run = tacit.train(tacit.MCEIRL(), JUNGLE, tacit.collect(lambda _: 0, JUNGLE, 1), steps=1)
    run.policy.save(policy := file.parent / "policy")
    run.reward.save(reward := file.parent / "reward")
    file.write_text(f"""
        methods = ["value-iteration", "ppo"]
        tasks.jungle = {{env = "{JUNGLE}", init = "policy", reward = "reward"}}
    """)
    planner, ppo = (run for labels, run in planned(file).items() if labels[2] == 0)
    assert planner["reward"].path == ppo["reward"].path == reward
    assert ("init" in planner, ppo["init"].path) == (False, policy)


def test_an_experts_recording_has_the_rewards_that_a_log_needs():
    log = demonstrate(lambda _: 0, "CartPole-v1", 2, seed=0)
    assert log.returns.tolist() == log.lengths.tolist()


@pytest.mark.slow
def test_a_map_lies_beside_the_study_and_counts_by_its_content(file):
    file.write_text("""
        seeds = 1
        methods = ["value-iteration"]
        tasks.maze.env = "maze.txt,horizon=3"
    """)
    for prize in (1, 5):
        (file.parent / "maze.txt").write_text(f"AG\nA = 0\nG = {prize}\nhorizon = 9\nslip = 0")
        results = tacit.run_study(file, file.parent / "out", workers=1, episodes=1)
        assert [row["value"] for row in results.rows] == [2 * prize, 3]


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + STUDY.replace("\n", "\r\n").encode(),
        STUDY.encode("utf-16"),
        STUDY.encode("cp1252"),
        STUDY.replace("\n", "\r").encode(),
    ],
    ids=["bom-crlf", "utf-16", "cp1252", "cr"],
)
def test_the_file_may_be_saved_in_any_usual_way(file, saved):
    expected = list(planned(file))
    file.write_bytes(saved)
    assert catalogue.load(file).__doc__ == "Cloning, café"
    assert list(planned(file)) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 2", "seed = 2", "no setting 'seed' here. Did you mean 'seeds'?"),
        ("seeds = 2", "seeds = 0", "seeds must be at least 1"),
        ("seeds = 2", "seeds 2", "not valid TOML: Expected '=' after a key"),
        ("seeds = 2", "quick.steps = 0", "[quick]: steps must be at least 1"),
        ('"demos.tacit"', r'"C:\data\demos"', "'single quotes'"),
        ("demos.tacit", "absent.npz", "[tasks.pole]: There is no file or folder"),
        ('data = "demos.tacit"', "", "[methods.bc] on [tasks.pole]: There is nothing to learn"),
        ('data = "demos.tacit"', 'expert = "os:abort"', "There is no file or folder"),
        ('data = "demos.tacit"', 'expert = "demos.tacit"', "not a policy file"),
        ("CartPole-v1", "CartPol-v1", "There is no environment 'CartPol-v1'"),
        ("CartPole-v1", "Pendulum-v1", "Pendulum-v1"),
        ('env = "CartPole-v1"', 'env = "none"', "GAIL needs an environment"),
        ('demos.tacit"', 'demos.tacit"\ncolumns.actoin = "a"', "no setting 'actoin'"),
        ('demos.tacit"', 'demos.tacit"\npartners = "2=os:system"', "standard library"),
        ("CartPole-v1", "maze.txt", "[tasks.pole]: There is no file or folder"),
        ("[methods.bc]", "[methods.gial]", "[methods.gial]: There is no algorithm 'gial'"),
        ("[methods.bc]", "[methods.dagger]", "DAgger needs an expert"),
        ("[methods.bc]", "[[methods.bc]]", "must be a table"),
        ("hidden", "hiden", "[methods.bc]: BC has no setting 'hiden'. Did you mean 'hidden'?"),
        ("[0.9, 0.99]", "[0.9, 1.5]", "gamma must be at most 1"),
        ("[0.9, 0.99]", "0.9", "must be a list of values"),
        ("[0.9, 0.99]", "[0.9, 0.9]", "has 0.9 twice"),
        ("learner.gamma", "learner.entropy", "learner.entropy is both set and swept"),
        ("[1, 3]", "[1, 4]", "The data has 3 episodes, so it can't give 4"),
        ("demonstrations", "demos", "[sweep]: There is no setting 'demos' here"),
        (STUDY, "", "A study needs tasks"),
    ],
)
def test_a_mistake_is_named_before_any_work(file, cli, old, new, message):
    assert old in STUDY
    file.write_text(STUDY.replace(old, new), encoding="utf-8")
    outcome = cli("study", file, "--out", file.parent / "out")
    assert outcome.status == 2
    assert str(file) in outcome.err
    assert message in outcome.err
    assert not (file.parent / "out").exists()


@pytest.mark.slow
def test_a_figure_is_that_of_the_same_run_outside_a_study(file, cli):
    file.write_text(STUDY.partition("[methods.gail]")[0], encoding="utf-8")
    results = tacit.run_study(file, file.parent / "out", workers=1, evaluations=1, episodes=5)
    data = file.parent / "demos.tacit"
    run = tacit.train(tacit.BC(hidden=(8,)), "CartPole-v1", data, steps=200, seed=1, episodes=5)
    found = {row["metric"]: row["value"] for row in results.rows if row["seed"] == 1}
    assert found["return"] == found["interim return"] == run.score.mean
    stage, _ = (file.parent / "out" / "stages").iterdir()
    assert cli("evaluate", stage, "--env", "CartPole-v1", "--episodes", 1).status == 0
