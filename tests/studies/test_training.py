"""`tacit.studies.stages`: the files that it tracks, and the mistakes that it finds early."""

import numpy as np
import pytest

import tacit
from tacit.studies import Stage, training
from tacit.studies.five_steps import FiveSteps, Method
from tacit.studies.graph import Graph
from tacit.studies.stages import scoring
from tests.offline.logs import bandit

MAP = "AG\nA = 0\nG = {}\nhorizon = 3"
JUNGLE = "tacit/Jungle-v0,size=4x4"
PLANNER = tacit.ValueIteration()


def key(stage):
    return Graph([], "version").node(stage).key


def five_steps(env):
    planner, methods = Method(PLANNER), {"bc": Method(tacit.BC())}
    given = {"tasks": {"maze": env}, "tests": {"maze": []}, "methods": methods, "m": [1]}
    return FiveSteps(**given, expert=planner, learner=planner, gamma=1).run("bc", "maze", 0, 1)


@pytest.mark.parametrize(
    "stage",
    [
        lambda env: training(PLANNER, env, seed=0),
        lambda env: training(PLANNER, f"{env},horizon=2", seed=0),
        lambda env: training(tacit.GAIL(), JUNGLE, expert=Stage(lambda: 0), expert_env=env, seed=0),
        lambda env: scoring(lambda _: 0, env, seed=0),
        five_steps,
    ],
)
def test_a_tasks_file_counts_by_its_content(stage, tmp_path):
    keys = []
    for name, prize in (("a.txt", 1), ("b.txt", 1), ("a.txt", 2)):
        (tmp_path / name).write_text(MAP.format(prize))
        keys.append(key(stage(str(tmp_path / name))))
    assert keys[0] == keys[1] != keys[2]


def test_supplied_returns_are_tracked_and_checked(tmp_path):
    np.savetxt(path := tmp_path / "returns.txt", np.arange(512))
    stage = training(tacit.BAIL(), data=bandit(), returns=str(path), seed=0)
    assert stage.arguments["returns"].path == path
    with pytest.raises(tacit.TacitError, match="512 steps"):
        training(tacit.BAIL(), data=bandit(), returns=np.zeros(5), seed=0)
    with pytest.raises(tacit.TacitError, match="These do: bail"):
        training(tacit.IQL(), data=bandit(), returns=stage["returns"], seed=0)


def test_related_tasks_may_be_files_or_come_from_stages(tmp_path):
    tacit.collect(lambda _: 0, JUNGLE, 1).save(path := tmp_path / "demos")
    inferred = training(tacit.MCEIRL(), JUNGLE, data=path, seed=0)["reward"]
    stage = training(tacit.PopulationIRL(), JUNGLE, related=[str(path), inferred], seed=0)
    file, reward = stage.arguments["related"]
    assert (file.path, reward) == (path, inferred)
