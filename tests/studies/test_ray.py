"""Real Ray clusters, on this machine's loopback interface."""

import secrets
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import tacit

pytest.importorskip("ray")
pytestmark = pytest.mark.slow

STUDY = '''
import os, signal, time
from pathlib import Path

import numpy as np

import tacit
from sibling import scale
from tacit.studies import Stage, Study

PROBES = Path({probes!r})


def probe():
    """Tell the test, by a way that the study knows nothing of, where this ran and what it saw."""
    import ray

    if ray.is_initialized():
        node = ray.get_runtime_context().get_node_id()
        (PROBES / f"node {{node}}").write_text(str(Path(__file__).exists()))
        deadline = time.monotonic() + 120
        while len(list(PROBES.glob("node *"))) < {nodes} and time.monotonic() < deadline:
            time.sleep(0.1)


def record(folder, seed):
    probe()
    offset = float((folder / "offset.txt").read_text())
    observations = np.random.default_rng(seed).normal(offset, size=(50_000, 2))
    return tacit.Episodes.from_arrays(observations, np.zeros(50_000, int))


def mean(data, column):
    if column == 2:
        raise IndexError("There are two columns.")
    if not (PROBES / "killed").exists():
        (PROBES / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return scale(data.observations[:, column].mean())


class Spread(Study):
    seeds = 3

    def plan(self, plan):
        for seed in range(self.seeds):
            data = Stage(record, folder=Path(__file__).with_name("data"), seed=seed)
            for column in range(3 if seed == 0 else 2):
                value = Stage(mean, data=data, column=column)
                plan.record(value, method="m", task="t", seed=seed, metric="x", column=column)
'''


@pytest.fixture(autouse=True)
def _private(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Loopback only.


def write_study(tmp_path, nodes):
    (folder := tmp_path / "driver" / "data").mkdir(parents=True)
    (folder / "offset.txt").write_text("3")
    (tmp_path / "probes").mkdir()
    (folder.parent / "sibling.py").write_text("def scale(x): return 10 * x")
    file = folder.parent / "spread.py"
    file.write_text(STUDY.format(probes=str(tmp_path / "probes"), nodes=nodes))
    return file


def run(file, out, *flags):
    command = [sys.executable, "-m", "tacit", "study", file, "--out", file.parent / out, *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert done.returncode == 1, done.stderr
    assert "column=2) failed: IndexError: There are two columns." in done.stderr
    return done.stderr, (file.parent / out / "results.csv").read_text()


def check_against_local_workers(file, address):
    said, on_ray = run(file, "ray", "--ray", address)
    assert "lost its worker" in said
    assert on_ray == run(file, "local", "--workers", "1")[1]
    values = [float(line.split(",")[4]) for line in on_ray.splitlines()[1:]]
    assert values == pytest.approx([30] * 6, abs=0.5)


def test_two_nodes_that_see_neither_the_study_nor_tacit_give_the_same_results(
    tmp_path, monkeypatch
):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("needs a mount namespace to hide the driver's files from the nodes")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    file = write_study(tmp_path, nodes=2)
    hidden = [file.parent, Path(tacit.__file__).parent]
    command = [*unshare, sys.executable, Path(__file__).with_name("nodes.py"), *hidden]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cluster:
        check_against_local_workers(file, cluster.stdout.readline().decode().strip())
    assert [path.read_text() for path in tmp_path.glob("probes/node *")] == ["False", "False"]


def test_ray_local_starts_a_cluster_and_gives_the_same_results(tmp_path):
    check_against_local_workers(write_study(tmp_path, nodes=1), "local")
    assert len(list(tmp_path.glob("probes/node *"))) == 1


def test_an_address_where_nothing_listens_is_a_clear_error(tmp_path, cli):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{reserved.getsockname()[1]}", "127.0.0.1"):
            outcome = cli(
                "study", "imitation", "--quick", "--out", tmp_path / "out", "--ray", address
            )
            assert outcome.status == 2
            assert f"Can't use the Ray cluster at '{address}'" in outcome.err
