"""Overcooked, and other people's games. The scores with people are `tacit study overcooked`'s.

    python benchmarks/overcooked.py PART [PART ...] [--seeds 0 1 2]

peer     The time to a self-play score of 180 in `cramped_room`, beside IPPO in JaxMARL's.
page     From a key press to the frame that shows it, in Chromium.
speaker  A pool in mpe2's speaker and listener, its cross-play, and a listener with a new speaker.
spread   A pool in mpe2's `simple_spread` for three.

A time is all the CPU time of a process on one core, with an empty compile cache. It needs Linux.
"""

import argparse
import functools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from typing import Any

import numpy as np
from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_by_seed

import tacit
from tacit.envs import factory
from tacit.runs.driver import Driver
from tacit.runs.spec import RunSpec

GAME, SCORE = "tacit/Overcooked-v0", 180
SPEAKER, SPREAD = (f"mpe2.simple_{name}_v4:parallel_env" for name in ("speaker_listener", "spread"))
BLIND_CRITICS = tacit.PPO(gae_lambda=1, gamma=0.9, entropy=0, learning_rate=3e-3)
"""Neither seat sees enough to tell its return, so no critic may stand in for that."""
QUIET: dict[str, Any] = {"evaluations": 0, "workers": 0, "progress": False}

TIME_FRAMES = """() => {
  let pressed = null, isSent = false;
  const fetchAsBefore = window.fetch;
  window.delays = [];
  document.addEventListener("keydown", (event) => { pressed = event.timeStamp; }, true);
  window.fetch = (path, how) => (isSent = !path.endsWith("stay"), fetchAsBefore(path, how));
  new MutationObserver(() => {
    const since = pressed;
    if (isSent) requestAnimationFrame(() => delays.push(performance.now() - since));
  }).observe(document.getElementById("kitchen"), { attributeFilter: ["data-frame"] });
}"""


def to_score(seed: str) -> dict[str, float]:
    """One member with the defaults. As for the peer, 16 games with drawn actions are the score."""
    method, shaped = tacit.SelfPlay(size=1), f"{GAME},shaping=true"
    with Driver(RunSpec.prepare(method, shaped, seed=int(seed)), evaluations=0) as driver:
        trainer, score = driver.trainer, 0.0
        while score < SCORE and not trainer.finished:
            driver.advance(10)
            score = tacit.evaluate(driver.policy, GAME, 16, deterministic=False).mean
    ticks = trainer.done * trainer.round_steps // 2
    return {"score": score, "ticks": ticks, "seconds": time.process_time()}


def at_the_page(seed: int) -> dict[str, float]:
    """200 presses, each 150 to 300 ms after the one before, beside an untrained network."""
    from playwright.sync_api import sync_playwright

    env, rng = factory.resolve(GAME), np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        tacit.Policy.create(env.observation_space, env.action_space, (64, 64), rng).save(
            f"{folder}/agent"
        )
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        command = f"-m tacit play {folder}/agent --env {GAME} --out {folder}/me".split()
        pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, *command], **pipes) as run:
            page.goto(next(filter(None, (re.search(r"http://\S+", x) for x in run.stderr)))[0])
            page.locator("#kitchen[data-frame]").wait_for()
            page.evaluate(TIME_FRAMES)
            for key in rng.choice(
                ["ArrowUp", "ArrowDown", "ArrowLeft", "ArrowRight", "Space"], 200
            ):
                page.keyboard.press(key)
                time.sleep(rng.uniform(0.15, 0.3))
            delays = page.evaluate("() => delays")
            page.keyboard.press("q")
    return {"presses": len(delays), "median ms": np.median(delays), "longest ms": max(delays)}


def speaker(seed: str) -> dict[str, float]:
    """The first member's listener meets the second's speaker."""
    how = {"seed": int(seed), **QUIET}
    method = tacit.SelfPlay(size=2, learner=BLIND_CRITICS)
    pool = tacit.train(method, SPEAKER, partners="self", steps=1_600_000, **how).policy
    returns = np.array(tacit.cross_play(pool, SPEAKER, episodes=200, seat=2).returns)
    meeting = {"partners": pool.members()["@1"], "seat": 2}
    adapted = tacit.train(tacit.PPO(), SPEAKER, init=pool, steps=100_000, **meeting, **how).policy
    return {
        "with itself": returns.diagonal().mean(),
        "with the other": np.fliplr(returns).diagonal().mean(),
        "before adapting": returns[0, 1],
        "after": tacit.evaluate(adapted, SPEAKER, 200, deterministic=False, **meeting).mean,
        "seconds": time.process_time(),
    }


def spread(seed: str) -> dict[str, float]:
    how = {"partners": "self", "steps": 600_000, "seed": int(seed), **QUIET}
    pool = tacit.train(tacit.SelfPlay(size=2), SPREAD, **how).policy
    returns = np.array(tacit.cross_play(pool, SPREAD, episodes=100).returns)
    blank = pool.members(checkpoints=True)["@0, checkpoint 1"]
    return {
        "untrained": tacit.evaluate(blank, SPREAD, 100, partners=blank, deterministic=False).mean,
        "with itself": returns.diagonal().mean(),
        "with the other": np.fliplr(returns).diagonal().mean(),
        "seconds": time.process_time(),
    }


def measure(part: str, seed: int) -> dict[str, dict[str, float]]:
    if part == "peer":
        peer = on_one_core(peer_python("jaxmarl"), HERE / "peers" / "jaxmarl_ippo.py", SCORE, seed)
        return {"IPPO": peer, "Tacit": alone(to_score, seed)}
    return {part: at_the_page(seed) if part == "page" else alone(globals()[part], seed)}


def main() -> None:
    answer_as_child()
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="+", choices=["peer", "page", "speaker", "spread"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    for part in options.parts:
        print_by_seed(part, options.seeds, functools.partial(measure, part))


if __name__ == "__main__":
    main()
