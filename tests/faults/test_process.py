"""Forks, the compile cache and JAX's settings. Each belongs to a process, so most get a new one."""

import json
import os
import subprocess
import sys
import zlib

import pytest
from jax._src import compilation_cache

from tacit.core import compilation

FORKED = """
import multiprocessing, warnings
import gymnasium, numpy as np
import tacit

warnings.simplefilter("ignore")

def forked(work):
    def child():
        try:
            work()
            print("worked", flush=True)
        except tacit.TacitError as error:
            print("spawn" if "Spawn it" in str(error) else error, flush=True)

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join(60)
    process.kill()

def train():
    small = tacit.PPO(envs=2, horizon=4, minibatch=8, hidden=(4,))
    return tacit.train(small, "CartPole-v1", steps=8, episodes=1, evaluations=0)
"""
COMPILES = """
import json, jax
from tacit.core import compilation
{before}
compilation.enable_cache()
for size in range({programs}):
    jax.jit(lambda x: x + 1)(jax.numpy.asarray([0.0] * size))
print(json.dumps(jax.config.values, default=str))
"""


@pytest.fixture
def python(tmp_path):
    def run(script, **variables):
        variables = {k: v for k, v in os.environ.items() if not k.startswith("JAX_")} | variables
        command = [sys.executable, "-c", script]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def compiled(python, tmp_path):
    """JAX's settings after compiling so many programs with a cache of its own, and its warnings."""

    def run(before="", programs=0, **variables):
        script = COMPILES.format(before=before, programs=programs)
        done = python(script, XDG_CACHE_HOME=str(tmp_path), **variables)
        return json.loads(done.stdout), done.stderr

    return run


@pytest.mark.slow
def test_a_fork_of_a_process_that_has_trained_is_told_to_spawn(python):
    works = {
        "train": "spawn",
        "lambda: forked(train)": "spawn worked",
        "lambda: tacit.evaluate(policy, 'CartPole-v1', 3)": "spawn",
        "lambda: tacit.collect(policy, 'CartPole-v1', 3)": "spawn",
        "lambda: tacit.train(tacit.BC(), data=data, steps=1)": "spawn",
        "lambda: tacit.train(tacit.PPO(), 'tacit/Arms-v0', partners='train')": "spawn",
        "lambda: tacit.train(tacit.NSGA2(), 'tacit/Epidemic-v0')": "spawn",
        "lambda: tacit.plan('tacit/Jungle-v0,size=4x4')": "spawn",
        "lambda: tacit.evaluate(lambda obs: 0, 'tacit/Jungle-v0,size=4x4', 2)": "spawn",
        "lambda: gymnasium.make('tacit/Epidemic-v0').reset()": "spawn",
        "lambda: tacit.estimate(policy, data)": "spawn",
        "lambda: tacit.load_policy('policy').predict(np.zeros(4))": "worked",
    }
    script = "(policy := train().policy).save('policy')\n"
    script += "data = tacit.collect(policy, 'CartPole-v1', 4)\n"
    script += "".join(f"forked({work})\n" for work in works)
    assert python(FORKED + script).stdout.split() == " ".join(works.values()).split()


@pytest.mark.slow
def test_what_counts_is_whether_jax_had_started(python):
    script = "import jax\ntacit.as_pettingzoo('tacit/Blocks-v0')\n"
    script += "forked(train)\njax.numpy.ones(2) + 1\nforked(train)"
    assert python(FORKED + script).stdout.split() == ["worked", "spawn"]


@pytest.mark.slow
def test_a_torn_program_is_compiled_and_stored_again(compiled, tmp_path):
    everything = {"programs": 3, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    compiled(**everything)
    files = sorted((tmp_path / "tacit").glob("*-cache"))
    assert len(files) >= 3
    for file in files:
        os.truncate(file, file.stat().st_size // 2)
    assert compiled(**everything)[1] == ""
    assert not any(compilation._is_torn(file.read_bytes()) for file in files)


@pytest.mark.parametrize(
    "tear",
    [lambda b: b[:-1], lambda b: b"", lambda b: bytes(len(b)), lambda b: b[:9] + b"?" + b[10:]],
    ids=["cut short", "empty", "zeroed", "one byte changed"],
)
def test_only_torn_files_go(tear, tmp_path):
    program = compilation_cache.compress_executable(bytes(range(200)) * 50)
    foreign = b"\x28\xb5\x2f\xfd" if program.startswith(b"x") else zlib.compress(b"")
    for name, content in {"sound": program, "later": program, "foreign": foreign}.items():
        (tmp_path / f"{name}-cache").write_bytes(content)
    compilation._mend(tmp_path)
    (tmp_path / "later-cache").write_bytes(tear(program))
    compilation._mend(tmp_path)
    assert {path.name for path in tmp_path.glob("*-cache")} == {"sound-cache", "foreign-cache"}


@pytest.mark.slow
def test_the_cache_keeps_to_its_limit_even_if_it_was_written_without_one(compiled, tmp_path):
    (folder := tmp_path / "tacit").mkdir()
    (folder / "early-cache").write_bytes(zlib.compress(os.urandom(30_000)))
    settings, warned = compiled(
        "compilation._MOST_BYTES = 20_000", 12, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0"
    )
    assert (settings["jax_compilation_cache_max_size"], warned) == (20_000, "")
    assert 0 < sum(path.stat().st_size for path in folder.glob("*-cache")) <= 20_000


GPU = "import os; os.makedirs('jax_plugins', exist_ok=True)\n"
"""JAX's builds for GPUs bring a package of that name."""
CHOSEN = {
    "jax_persistent_cache_min_compile_time_secs": 7.0,
    "jax_compilation_cache_max_size": 12_345_678,
    "jax_default_matmul_precision": "tensorfloat32",
    "jax_enable_x64": True,
}


@pytest.mark.slow
@pytest.mark.parametrize("way", ["config", "variables"])
def test_no_setting_of_the_user_is_changed(compiled, way):
    if way == "config":
        settings, _ = compiled(GPU + f"[jax.config.update(*each) for each in {CHOSEN}.items()]")
    else:
        settings, _ = compiled(GPU, **{name.upper(): str(value) for name, value in CHOSEN.items()})
    assert {name: settings[name] for name in CHOSEN} == CHOSEN


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables",
    [
        {"JAX_COMPILATION_CACHE_DIR": "mine"},
        {"JAX_COMPILATION_CACHE_DIR": ""},
        {"JAX_ENABLE_COMPILATION_CACHE": "false"},
    ],
)
def test_a_cache_elsewhere_or_nowhere_is_left_so(compiled, tmp_path, variables):
    settings, _ = compiled(**variables)
    assert settings["jax_compilation_cache_max_size"] == -1
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_products_are_exact_on_a_gpu(compiled):
    assert compiled(GPU)[0]["jax_default_matmul_precision"] == "highest"
    assert compiled(GPU, JAX_PLATFORMS="cpu")[0]["jax_default_matmul_precision"] is None


def test_workers_keep_the_users_choice_of_preallocation(python):
    script = "from tacit.core.processes import WORKER_ENVIRONMENT as e; print(*e.items())"
    name = "XLA_PYTHON_CLIENT_PREALLOCATE"
    assert repr((name, "true")) in python(script, **{name: "true"}).stdout
