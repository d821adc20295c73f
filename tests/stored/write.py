"""`python -m tests.stored.write` makes the folder for this format version, once."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
from gymnasium.spaces import Box, Dict

import tacit
from tacit.cli import main
from tacit.core import storage, trees, values
from tests.probes import Quiz, TwoScores, stop_at

TINY = {"envs": 2, "horizon": 4, "hidden": (2,)}
AIRL = tacit.AIRL(learner=tacit.PPO(gamma=0.9, **TINY), hidden=(2,), batch=2, replay=8, updates=1)
RUN = {"steps": 32, "evaluations": 2, "episodes": 2}
DATASETS = ("data.tacit", "data.hdf5", "data.parquet", "data.csv", "data-v0")
STUDY = """seeds = 1
episodes = 2
methods = ["value-iteration"]
tasks = ["tacit/Jungle-v0,size=4x4"]
"""


def episodes():
    obs = np.float32([[-1, 0.5], [1, 0.5], [1, 0.5], [-1, 0.5]])
    return tacit.Episodes.from_arrays(
        obs[:3],
        np.array([1, -1, -1]),
        np.array([0.5, 1.0, -2.0]),
        [0, 1, 0],
        [0, 0, 1],
        obs[1:],
        observation_space=Quiz().observation_space,
        action_space=Quiz().action_space,
    )


def outputs(policy):
    """The network's own numbers, which a mere action could hide a change in."""
    obs = trees.tree_map(np.ones_like, values.zeros(policy.encoder.space, 1))
    if policy.head.noise_size:
        return np.ravel(policy.planner.mode(obs)).tolist()
    return np.ravel(policy.distribution(obs)[0]).clip(-1e3).tolist()


def policies():
    """One of each kind of network."""
    game, few = "tacit/SmallArms-v0", {"steps": 1, "evaluations": 0, "episodes": 1}
    obs_space = Dict(camera=Box(0, 255, (16, 16), np.uint8), speed=Box(-1, 1, (1,)))
    picture = tacit.Policy.create(obs_space, Box(-2, 2, (1,)), (1,), np.random.default_rng(0))
    pool = tacit.train(tacit.SelfPlay(size=2, learner=tacit.PPO(**TINY)), game, **few).policy
    quiz, bc = Quiz(answers="box"), tacit.BC(hidden=(2,), history=2, members=2, squash=True)
    frames = {"camera": np.zeros((4, 16, 16), np.uint8), "angle": np.float32([6.2, 0, 0.1, 0.2])}
    filmed = tacit.Episodes.from_arrays(frames, np.float32([[0.5], [1], [0], [0.3]]))
    return {
        "ensemble": tacit.train(bc, quiz, tacit.collect(quiz.expert(), quiz, 2), **few).policy,
        "flow": tacit.train(tacit.FlowBC(hidden=(2,), chunk=2), data=filmed, steps=1).policy,
        "images": picture.with_state_dependent_std(),
        "pool": pool,
        "modular": tacit.train(tacit.ModularPPO(hidden=(2,)), game, partners=pool, **few).policy,
    }


def write(folder):
    episodes().save(folder / "data.tacit")
    for name in DATASETS[1:]:
        assert main(["convert", str(folder / "data.tacit"), str(folder / name)]) == 0
    with contextlib.suppress(KeyboardInterrupt):
        options = {"out": folder / "run", "record": folder / "log", "callback": stop_at(16)}
        tacit.train(AIRL, Quiz(), episodes(), **RUN, **options)
    (folder / "run" / ".lock").unlink()
    agent = tacit.GoalDQN(constrained=True, points=2, midpoints=0, replay=8, batch=2, **TINY)
    front = tacit.train(agent, TwoScores(Quiz()), steps=8, evaluations=0, episodes=2).front
    front.save(folder / "front")
    made = policies() | {"guarded": front.points[0].policy}
    for name, policy in made.items():
        policy.save(folder / f"{name}.policy")
    with tempfile.TemporaryDirectory() as scratch:
        (study := Path(scratch, "study.toml")).write_text(STUDY)
        tacit.run_study(study, Path(scratch, "study"), workers=1)
        unwanted = shutil.ignore_patterns("stages", "*.html", ".*")
        shutil.copytree(Path(scratch, "study"), folder / "study", ignore=unwanted)
    expected = {
        "outputs": {f"{name}.policy": outputs(policy) for name, policy in made.items()}
        | {"run": outputs(tacit.load_policy(folder / "run"))},
        "reward": tacit.load_reward(folder / "run").predict([1, 0.5], 1),
        "front": front.means.tolist(),
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    (target := Path(__file__).with_name(f"v{storage.FORMAT_VERSION}")).mkdir()
    write(target)
