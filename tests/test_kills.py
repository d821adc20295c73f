"""What a kill leaves behind opens or is ignored, and resuming gives the same bits.

A process that is stopped has written what it would have, had it been killed then. So one process
gives the folders of fifty kills, at the cost of one start.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import tacit
from tests.probes import Quiz, bits

pytestmark = pytest.mark.slow

KILLS = 50
STUDY = """
from tacit.studies import Stage, Study

def draw(seed):
    import numpy
    return numpy.random.default_rng(seed).normal(size=1000)

def total(numbers):
    return numbers.sum()

class Sums(Study):
    def plan(self, plan):
        for seed in range(self.seeds):
            found = Stage(total, numbers=Stage(draw, seed=seed))
            plan.record(found, method="sum", task="normal", seed=seed, metric="total")
"""


def train(out, **options):
    ppo, sizes = tacit.PPO(envs=4, horizon=16, hidden=(16,)), {"steps": 1280, "episodes": 2}
    return tacit.train(ppo, Quiz(), **sizes, evaluations=2, out=out / "run", **options)


def collect(out):
    tacit.collect(lambda _: 0, "FrozenLake-v1", 1).save(out / "episodes")


def study(out):
    return tacit.run_study(out.parent / "sums.py", out / "study", seeds=12, workers=1)


def repeat(work, folder):
    """The victim. It does its work in one new folder after another."""
    from tacit.runs import chunking

    chunking._CHECKPOINT_SECONDS = chunking._CHUNK_SECONDS = 0
    for number in range(10**9):
        (out := Path(folder, f"try-{number:06}")).mkdir()
        globals()[work](out)


def remains(work, folder):
    """Copies of the victim's newest folder, at random moments at which it has begun to fill."""
    program = f"from tests.test_kills import repeat; repeat({work!r}, {str(folder)!r})"
    rng, copies = np.random.default_rng(0), []
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[1]) as victim:
        try:
            while len(copies) < KILLS:
                assert victim.poll() is None
                time.sleep(rng.uniform(0, 0.2))
                victim.send_signal(signal.SIGSTOP)
                os.waitpid(victim.pid, os.WUNTRACED)
                _, *later = sorted(folder.glob("try-*")) or [None]  # The first mostly compiles.
                if later and any(later[-1].iterdir()):
                    copies.append(shutil.copytree(later[-1], folder / f"kill-{len(copies)}"))
                victim.send_signal(signal.SIGCONT)
        finally:
            victim.kill()
    return copies


def test_training(tmp_path, cli):
    whole, found = train(tmp_path / "whole"), remains("train", tmp_path)
    assert sum(not (left / "run" / "result.json").exists() for left in found) > 10
    for left in found:
        if (left / "run" / "policy").exists():
            assert tacit.load_policy(left / "run").predict([1, 0.5]) in Quiz().action_space
        if (left / "run" / "config.json").exists():
            assert cli("report", left / "run").status == 0
        resumed = train(left, resume=True)
        assert bits(resumed.state) == bits(whole.state)
        assert [row["round"] for row in resumed.metrics] == [*range(1, 21)]


def test_collecting(tmp_path):
    collect(tmp_path)
    whole = tacit.load(tmp_path / "episodes").fingerprint()
    for left in remains("collect", tmp_path):
        if not (left / "episodes").exists():
            collect(left)
        assert tacit.load(left).fingerprint() == whole


def test_a_study(tmp_path):
    (tmp_path / "sums.py").write_text(STUDY)
    whole = (study(tmp_path / "whole").folder / "results.csv").read_bytes()
    resumed = [study(left) for left in remains("study", tmp_path)]
    assert any(results.computed and results.reused for results in resumed)
    assert all((results.folder / "results.csv").read_bytes() == whole for results in resumed)
