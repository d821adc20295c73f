"""What a study's file may name, and the devices and settings that its stages run under."""

import json
import sys
from pathlib import Path

import gymnasium
import jax
import pytest

import tacit
from tacit.core import imports
from tacit.studies import catalogue, runtime

RIG = """
import functools
from os import mkdir
from pathlib import Path
import gymnasium.envs.classic_control, os

class Pole(gymnasium.envs.classic_control.CartPoleEnv):
    def __init__(self, gravity=9.8):
        super().__init__()

def make(marker=None):
    if marker:
        Path(marker).touch()
    return gymnasium.make("CartPole-v1")

plain = functools.partial(make, marker=None)
wrapped = functools.partial(mkdir, mode=0o700)
gymnasium.register("{name}Pole-v0", Pole, max_episode_steps=5)
"""
HOMES = ("own", "installed", "working")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a study. The modules `own`, `installed` and `working` lie where their names say."""
    for name in HOMES:
        (tmp_path / f"{name}-folder").mkdir()
        (tmp_path / f"{name}-folder/{name}.py").write_text(RIG.format(name=name))
    monkeypatch.syspath_prepend(tmp_path / "installed-folder")
    monkeypatch.chdir(tmp_path / "working-folder")

    def write(env="CartPole-v1", text='methods = ["ppo"]'):
        tasks = f"[tasks.t]\nenv = {json.dumps(env)}" if env else ""
        (file := tmp_path / "own-folder/study.toml").write_text(f"{text}\n{tasks}")
        return file

    yield write
    for name in HOMES:
        sys.modules.pop(name, None)
        gymnasium.registry.pop(f"{name}Pole-v0", None)


def assert_refused(outcome, reason):
    assert outcome.status == 2
    assert reason in outcome.err
    assert "--allow-code" in outcome.err
    assert not {"marker", "runs"} & {path.name for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        ("os:mkdir,path=marker", "standard library"),
        ("os:getcwd", "standard library"),
        ("json:Pole-v0", "standard library"),
        ("own:os.mkdir,path=marker", "standard library"),
        ("own:mkdir,path=marker", "standard library"),
        ("own:wrapped,path=marker", "standard library"),
        ("installed:make,marker=marker", "gives arguments"),
        ("installed:plain,marker=marker", "gives arguments"),
        ("working:make", "neither installed nor in the file's folder"),
        ("tacit/Arms-v0,environment=os.mkdir,path=marker", "passes code"),
        ("tacit:tacit/Arms,environment=os.mkdir,path=marker", "passes code"),
        ("own:Pole,gravity=os:getcwd", "passes code"),
        ("own:later.os.mkdir,path=marker", "its module doesn't have"),
        ("tacit.__main__:Pole-v0", "names a script"),
    ],
)
def test_an_environment_that_is_other_code_is_refused(write, cli, env, reason):
    assert_refused(cli("study", write(env)), reason)


@pytest.mark.parametrize(
    "text",
    [
        'tasks = ["os:mkdir,path=marker"]\nmethods = ["ppo"]',
        'methods = ["ppo"]\n[tasks."os:mkdir,path=marker"]',
        'methods = ["bc"]\n[tasks.CartPole-v1]\nexpert = { network = "os:getcwd" }',
        *(
            f'tasks = ["CartPole-v1"]\n[methods.gail]\n{line}'
            for line in (
                'reward_network = "os:getcwd"',
                'learner.critic_network = "os:getcwd"',
                '"learner.optimiser" = "os:getcwd"',
                'sweep.learner.network = ["own:make", "os:getcwd"]',
                '[sweep]\nlearner = [{ network = "os:getcwd" }]',
            )
        ),
    ],
)
def test_every_place_that_can_name_code_is_checked(write, cli, text):
    assert_refused(cli("study", write(None, text)), "standard library")


@pytest.mark.parametrize(
    "env",
    [
        "Pendulum-v1,g=5",
        "tacit/Jungle-v0,size=4x4",
        "working:workingPole-v0,gravity=1",
        "installed:Pole,gravity=1",
        "working:Pole,gravity=1",
        "own:make,marker=marker",
        "own:plain",
        "installed:make",
        "installed:make,max_episode_steps=5",
    ],
)
def test_ids_classes_and_plain_functions_need_no_flag(write, env):
    assert catalogue.load(write(env)).tasks["t"].env == env


@pytest.mark.parametrize(
    ("key", "message"),
    [("expert", "no file or folder"), ("expert_env", "no setting")],
)
def test_these_never_take_code(write, cli, key, message):
    file = write(None, f'methods = ["dagger"]\n[tasks.CartPole-v1]\n{key} = "os:getcwd"')
    assert message in cli("study", file).err
    assert message in cli("study", file, "--allow-code").err


@pytest.mark.parametrize("key", ["partners", "teacher"])
def test_these_need_the_flag_for_the_standard_library(write, cli, key):
    file = write(None, f'methods = ["ppo"]\n[tasks.CartPole-v1]\n{key} = "os:getcwd"')
    assert "--allow-code" in cli("study", file).err


def test_a_module_that_is_missing_is_named(write, cli):
    assert "Can't import absent" in cli("study", write("absent:make")).err


def test_a_dotted_name_is_no_function():
    with pytest.raises(ImportError, match="module:function"):
        imports.find("os.getcwd")


def test_the_flag_and_the_argument_allow_any_function(write, cli, tmp_path):
    file = write("installed:make,marker=marker")
    assert cli("study", file, "--allow-code", "--help").status == 0
    with pytest.raises(tacit.TacitError, match="allow_code=True"):
        tacit.run_study(file, tmp_path / "out")
    assert not Path("marker").exists()
    with pytest.raises(tacit.TacitError, match="holds other files"):  # So it got past planning.
        tacit.run_study(file, tmp_path, allow_code=True)
    assert Path("marker").exists()


@pytest.mark.slow
def test_a_function_beside_the_file_reaches_the_workers(write, tmp_path):
    found = tacit.run_study(write("own:make"), tmp_path / "out", quick=True, workers=1)
    assert (found.computed, found.failures) == (1, [])


STUDY = """
import os, time
from pathlib import Path
from tacit.studies import Stage, Study

def variables(number, together):
    Path({folder!r}, f"started-{{number}}").touch()
    while len(list(Path({folder!r}).glob("started-*"))) < together:
        time.sleep(0.01)
    return {{"value": 0, **{{name: os.environ.get(name, "unset") for name in {names!r}}}}}

class Variables(Study):
    seeds: int = 1

    def plan(self, plan):
        for seed in range(self.seeds):
            found = Stage(variables, number=seed, together=self.seeds)
            labels = {{name: found[name] for name in {names!r}}}
            plan.record(found["value"], method="m", task="t", seed=seed, metric="x", **labels)
"""
NAMES = ["JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES", "JAX_ENABLE_X64"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a study whose stages all run at once, and report their workers' variables."""
    for name in (*NAMES, "XLA_FLAGS", "XLA_PYTHON_CLIENT_PREALLOCATE"):
        monkeypatch.setenv(name, "")  # So that it is put back even if it was unset.
        monkeypatch.delenv(name)
    (file := tmp_path / "variables.py").write_text(STUDY.format(folder=str(tmp_path), names=NAMES))
    return lambda seeds=1: tacit.run_study(file, tmp_path / "out", workers=seeds, seeds=seeds)


@pytest.fixture
def gpus(monkeypatch):
    """Stands in for a machine whose user chose its GPUs. Append their kinds."""
    monkeypatch.setattr(runtime, "_user_settings", lambda: {"JAX_PLATFORMS": "cuda"})
    kinds = []
    monkeypatch.setattr(runtime, "_devices", lambda variables: kinds)
    return kinds


def test_workers_leave_the_gpus_alone_unless_asked(run):
    assert run().rows[0]["JAX_PLATFORMS"] == "cpu"


@pytest.mark.slow
@pytest.mark.parametrize(("visible", "expected"), [(None, ["0", "1"]), ("5,7", ["5", "5", "7"])])
def test_workers_take_the_gpus_in_turn(run, gpus, monkeypatch, visible, expected):
    gpus += ["A", "A"]
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert sorted(row["CUDA_VISIBLE_DEVICES"] for row in run(len(expected)).rows) == expected


def test_a_result_is_kept_for_its_kind_of_device(run, gpus):
    computed = []
    for kinds in (["A"], ["A", "A"], ["B"]):
        gpus[:] = kinds
        computed.append(run().computed)
    assert computed == [1, 0, 1]


def test_settings_that_change_results_reach_the_workers_and_the_key(run, monkeypatch):
    assert run().rows[0]["JAX_ENABLE_X64"] == "unset"
    with jax.enable_x64():
        assert run().rows[0]["JAX_ENABLE_X64"] == "True"
    assert run().reused == 1
    monkeypatch.setenv("XLA_FLAGS", "--xla_gpu_deterministic_ops=true")
    assert run().computed == 1


@pytest.mark.slow
def test_devices_are_listed_and_a_missing_platform_is_named():
    assert runtime._devices({"JAX_PLATFORMS": "cpu"}) == ["cpu"]
    with pytest.raises(tacit.TacitError, match="no device for JAX_PLATFORMS=abacus"):
        runtime._devices({"JAX_PLATFORMS": "abacus"})
