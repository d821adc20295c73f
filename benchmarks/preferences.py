"""Learning from comparisons, with the defaults and synthetic answers.

    python benchmarks/preferences.py PART [PART ...] [--seeds 0 1 2] [--envs ID ...] [--expert FILE]

pendulum  100 comparisons, with an empty compile cache.
peer      The time to the score of `imitation`'s Pendulum example, at its 200 comparisons.
mujoco    500 comparisons, beside SAC on the true reward in as many steps.
mistakes  The same with a fifth of the answers wrong.
choosing  Chosen pairs against random ones, on Pendulum.
log       BAIL on the reward from 200 comparisons of a `mixed` log, made with Hopper's --expert.
page      A script presses the keys of the real page in Chromium, on Pendulum.

A time is all the CPU time of a process on one core, apart from the page's. It needs Linux.
"""

import argparse
import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_by_seed

import tacit
from tacit.studies.shipped.logs import noisy_log

PENDULUM, MUJOCO = "Pendulum-v1", ["Hopper-v5", "Walker2d-v5", "HalfCheetah-v5"]


class Reached(Exception):
    pass


def figures(run: tacit.Run) -> dict[str, float]:
    known = {key: run.result.get(key) for key in ("return_mean", "steps", "held_out_accuracy")}
    return known | {"seconds": time.process_time()}


def taught(env: str, seed: str, settings: str) -> dict[str, float]:
    method, how = tacit.Preferences(**json.loads(settings)), {"evaluations": 0, "workers": 0}
    return figures(tacit.train(method, env, teacher="reward", seed=int(seed), **how))


def rewarded(env: str, seed: str, steps: str) -> dict[str, float]:
    how = {"steps": int(steps), "seed": int(seed), "evaluations": 0, "workers": 0}
    return figures(tacit.train(tacit.SAC(), env, **how))


def to_score(goal: str, seed: str) -> dict[str, float]:
    """Scored every 1,000 steps."""

    def watch(row: dict[str, Any]) -> None:
        if row.get("return_mean", -np.inf) >= float(goal):
            raise Reached(row)

    how = {"teacher": "reward", "seed": int(seed), "evaluations": 40, "callback": watch}
    try:
        return figures(tacit.train(tacit.Preferences(), PENDULUM, **how))
    except Reached as stop:
        (row,) = stop.args
        return {
            "return_mean": row["return_mean"],
            "steps": row["step"],
            "seconds": time.process_time(),
        }


def from_log(expert: str, seed: str) -> dict[str, float]:
    """Only the teacher reads the log's rewards."""
    log = noisy_log(expert, MUJOCO[0], (0.1, 0.3, 0.5, 1.0), 200_000, int(seed))
    how = {"teacher": "reward", "seed": int(seed), "evaluations": 0, "workers": 0}
    run = tacit.train(tacit.Preferences(simulate=False), MUJOCO[0], log, **how)
    return figures(run) | {"log": float(log.returns.mean())}


def at_the_page(seed: int) -> dict[str, float]:
    """The script likes the pendulum to point up. It answers once the next pair is ready."""
    from playwright.sync_api import sync_playwright

    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(600_000)
        flags = f"--env {PENDULUM} --teacher web --queries 100 --seed {seed} --json --out {folder}"
        command, began = [sys.executable, "-m", "tacit", "train", "preferences"], time.monotonic()
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([*command, *flags.split()], **pipes) as run:
            page.goto(next(filter(None, (re.search(r"http://\S+", x) for x in run.stderr)))[0])
            delays, questions = [], Path(folder, "questions")
            for number in range(100):
                page.wait_for_function(f"() => shown === {number} && !isSending")
                first, second = tacit.load(questions / f"{number:05d}")
                is_left = first.observations[:, 0].sum() > second.observations[:, 0].sum()
                while number < 99 and not (questions / f"{number + 1:05d}").exists():
                    time.sleep(0.02)
                pressed = time.monotonic()
                page.keyboard.press("ArrowLeft" if is_left else "ArrowRight")
                if number < 99:
                    page.wait_for_function(f"() => shown === {number + 1}")
                    delays.append(time.monotonic() - pressed)
            answered, result = time.monotonic(), json.loads(run.communicate()[0])
    return {
        "return_mean": result["return_mean"],
        "seconds to the last answer": answered - began,
        "seconds to the end": time.monotonic() - began,
        "median ms to the next pair": 1000 * np.median(delays),
        "longest ms": 1000 * max(delays),
    }


def measure(part: str, seed: int, options: Any, cache: str) -> dict[str, dict[str, float]]:
    def run(env: str, cache: str | None = cache, **settings: Any) -> Any:
        return alone(taught, env, seed, json.dumps(settings), cache=cache)

    match part:
        case "pendulum":
            return {PENDULUM: run(PENDULUM, None, queries=100)}
        case "peer":
            script = HERE / "peers" / "imitation_preferences.py"
            found = {"imitation": (peer := on_one_core(peer_python("imitation"), script, seed))}
            with tempfile.TemporaryDirectory() as own:
                for name in ("empty cache", "warm cache"):
                    found[name] = alone(to_score, peer["return_mean"], seed, cache=own)
            return found
        case "mujoco":
            found = {}
            for env in options.envs:
                found[env] = run(env, queries=500)
                found[f"{env}, true"] = alone(rewarded, env, seed, found[env]["steps"], cache=cache)
            return found
        case "mistakes":
            return {env: run(env, queries=500, mistakes=0.2) for env in options.envs}
        case "choosing":
            grid = ((queries, choose) for queries in (10, 20, 40) for choose in (True, False))
            return {f"{n}, choose={c}": run(PENDULUM, queries=n, choose=c) for n, c in grid}
        case "log":
            return {MUJOCO[0]: alone(from_log, options.expert, seed, cache=cache)}
    return {PENDULUM: at_the_page(seed)}


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parts = ["pendulum", "peer", "mujoco", "mistakes", "choosing", "log", "page"]
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--envs", nargs="+", default=MUJOCO)
    parser.add_argument("--expert")
    options = parser.parse_args()
    if "log" in options.parts and not options.expert:
        parser.error("log needs --expert")
    with tempfile.TemporaryDirectory() as cache:
        for part in options.parts:
            one_seed = functools.partial(measure, part, options=options, cache=cache)
            print_by_seed(part, options.seeds, one_seed)


if __name__ == "__main__":
    main()
