"""Fronts in MO-Gymnasium, beside known fronts, constant actions and MORL-Baselines.

    python benchmarks/fronts.py [--parts NAME ...] [--seeds 0 1 2]

Every run has a process of its own, on one core, with nothing cached. Times are the CPU seconds of
training, compiling included. Returns are not discounted. Tacit's settings are its defaults.
"""

import argparse
import json
import statistics
import time
from typing import Any

import moocore
import numpy as np
from harness import HERE, alone, answer_as_child, on_one_core, peer_python, print_by_seed

REFERENCES = {
    "water-reservoir-v0,nO=2": (-6500, -1200),
    "water-reservoir-v0,nO=3": (-6500, -1200, -70),
    "mo-hopper-2obj-v5": (-100, -100),
    "mo-halfcheetah-v5": (-100, -6000),
    "minecart-v0": (-1, -1, -200),
    "mo-lunar-lander-v3": (-101, -1001, -101, -101),
    "fruit-tree-v0": (0,) * 6,
}
POINTS, EPISODES = 32, 3
"""At which both sides' fronts are measured."""


def learn(name: str, env: str, seed: str, episodes: str, steps: str, settings: str) -> Any:
    began, ended = time.process_time(), [0.0]
    import tacit
    from tacit.core import registry

    run = tacit.train(
        registry.find(name)(**json.loads(settings)),
        env,
        steps=json.loads(steps),
        seed=int(seed),
        evaluations=0,
        episodes=int(episodes),
        callback=lambda *_: ended.append(time.process_time()),
    )
    return {
        "returns": run.front.means.tolist(),
        "errors": [point.standard_error.tolist() for point in run.front.points],
        "weights": [point.weights for point in run.front.points],
        "distinct": int(run.front.distinct.sum()),
        "seconds": ended[-1] - began,
        "steps": run.result["steps"],
    }


def ours(
    name: str, env: str, seed: int, episodes: int, steps: int | None = None, **settings: Any
) -> Any:
    return alone(learn, name, env, seed, episodes, json.dumps(steps), json.dumps(settings))


def gpi_ls(env: str, steps: int, seconds: float, updates: int) -> Any:
    script = peer_python("morl"), HERE / "peers" / "morl_gpi_ls.py"
    arguments = env, steps, seconds, updates, POINTS, EPISODES
    return on_one_core(*script, *arguments, WANDB_MODE="disabled")


def figures(env: str, run: Any) -> dict[str, Any]:
    volume = moocore.hypervolume(run["returns"], ref=REFERENCES[env], maximise=True)
    return {"hypervolume": volume} | {key: run.get(key) for key in ("distinct", "steps", "seconds")}


def known_front(env: str) -> np.ndarray:
    import mo_gymnasium

    return np.array(mo_gymnasium.make(env).unwrapped.pareto_front(gamma=1))


def beside_known_front(options: argparse.Namespace, env: str, episodes: int, *names: str) -> None:
    """A known point counts as reached if some point is no worse, within two standard errors."""
    known = known_front(env)

    def reached(name: str, seed: int) -> dict[str, Any]:
        run = ours(name, env, seed, episodes)
        hopeful = np.add(run["returns"], 2 * np.array(run["errors"])) + 1e-5
        count = (hopeful[:, None] >= known).all(axis=2).any(axis=0).sum()
        return {f"of {len(known)} points": count, "seconds": run["seconds"]}

    print_by_seed(env, options.seeds, lambda seed: {name: reached(name, seed) for name in names})


def gathering(options: argparse.Namespace) -> None:
    beside_known_front(options, "resource-gathering-v0", 30, "goal-dqn")


def treasure(options: argparse.Namespace) -> None:
    beside_known_front(options, "deep-sea-treasure-v0", 1, "goal-dqn", "nsga2")


def fruit(options: argparse.Namespace) -> None:
    """Without midpoints, all sides are measured at the same weights, which none chose."""
    env, script = "fruit-tree-v0", (peer_python("morl"), HERE / "peers" / "morl_envelope.py")

    def measure(seed: int) -> dict[str, Any]:
        run, known = ours("goal-dqn", env, seed, 1, 5000, midpoints=0), known_front(env)
        given = run["steps"], seed, json.dumps(run["weights"])
        best = {"returns": known[(run["weights"] @ known.T).argmax(axis=1)]}
        theirs = on_one_core(*script, *given, WANDB_MODE="disabled")
        sides = {"goal-dqn": run, "Envelope": theirs, "the best fruit for each weighting": best}
        return {name: figures(env, side) for name, side in sides.items()}

    print_by_seed(env, options.seeds, measure)


def constant_releases(env: str, episodes: str, seed: str) -> Any:
    import tacit
    from tacit.envs import factory
    from tacit.tradeoffs.constants import constant
    from tacit.tradeoffs.measuring import front_seed

    found, releases = factory.resolve(env), [*range(0, 102, 2), *range(110, 310, 10)]
    policies = [constant(found, [release]) for release in releases]
    front = tacit.Front.measure(policies, found, int(episodes), seed=front_seed(int(seed)))
    return {"returns": front.means.tolist()}


def reservoir(options: argparse.Namespace) -> None:
    def measure(seed: int) -> dict[str, Any]:
        found = {}
        for env in ("water-reservoir-v0,nO=2", "water-reservoir-v0,nO=3"):
            found[f"{env}, goal-sac"] = figures(env, ours("goal-sac", env, seed, 10))
            found[f"{env}, constants"] = figures(env, alone(constant_releases, env, 10, seed))
        return found

    print_by_seed("Reservoir", options.seeds, measure)


def beside_gpi_ls(options: argparse.Namespace, name: str, env: str, equal_time: bool) -> None:
    """GPI-LS has one seed. Both take 50,000 steps, or it has the median time of Tacit's default."""
    steps = None if equal_time else 50_000
    runs = {
        seed: ours(name, env, seed, EPISODES, steps, points=POINTS, midpoints=0)
        for seed in options.seeds
    }
    print_by_seed(env, options.seeds, lambda seed: {name: figures(env, runs[seed])})
    if options.updates:
        seconds = statistics.median(run["seconds"] for run in runs.values()) if equal_time else 1e9
        theirs = gpi_ls(env, steps or 10**6, seconds, options.updates)
        print_by_seed(env, [0], lambda _: {"GPI-LS": figures(env, theirs)})


def mujoco(options: argparse.Namespace) -> None:
    for env in ("mo-hopper-2obj-v5", "mo-halfcheetah-v5"):
        beside_gpi_ls(options, "goal-sac", env, equal_time=False)


def equal_time(options: argparse.Namespace) -> None:
    for env in ("minecart-v0", "mo-lunar-lander-v3"):
        beside_gpi_ls(options, "goal-dqn", env, equal_time=True)


def main() -> None:
    answer_as_child()
    every = gathering, treasure, fruit, reservoir, mujoco, equal_time
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument(
        "--updates", type=int, default=1, help="GPI-LS's for each step, or 0 to leave it out"
    )
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)
        print(flush=True)


if __name__ == "__main__":
    main()
