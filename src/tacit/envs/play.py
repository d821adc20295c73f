"""Whole episodes, on either path.

Exactly the episodes that start are finished, so short ones are not counted more often.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, trees
from tacit.core.errors import TacitWarning
from tacit.core.modules import Module
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs import host
from tacit.envs.compiled import CompiledPool
from tacit.envs.players import Player
from tacit.envs.source import Source

CAP = 10_000
"""Where an episode is cut if its environment has no time limit."""

_COMPILED_WIDTH, _HOST_WIDTH, _BLOCK = 128, 8, 100


def compiles(env: Source, player: Player) -> bool:
    return env.compiled is not None and isinstance(player, Module)


def play(
    env: Source, player: Player, episodes: int, seed: int, max_steps: int | None = None
) -> Iterator[Transitions]:
    """Yield each episode's steps. One that reaches `max_steps` is truncated, with a warning."""
    cap, capped = max_steps or env.time_limit or CAP, 0
    path = _compiled if compiles(env, player) else _on_host
    for episode in path(env, player, episodes, seed, cap):
        if not episode.ended[-1]:
            episode.truncated[-1] = True
            capped += 1
        yield episode
    if capped and max_steps is None:
        warnings.warn(
            f"{capped} of {episodes} episodes of {env.name} hadn't ended after {cap:,} steps, and "
            "were cut there. Give the environment a time limit, or set max_steps.",
            TacitWarning,
            stacklevel=3,
        )


def as_episodes(env: Source, stretches: Sequence[Transitions]) -> Episodes:
    """Stretches of steps, each from one copy of `env`, with the actions as it got them."""
    steps = trees.concatenate(stretches)
    last = np.cumsum([stretch.size for stretch in stretches]) - 1
    ends = np.union1d(np.flatnonzero(steps.ended), last)
    return Episodes.from_lengths(
        steps.observation,
        spaces.deliver(env.action_space, steps.action),
        steps.reward,
        lengths=np.diff(ends, prepend=-1),
        terminated=steps.terminated[ends],
        final_observations=trees.take(steps.next_observation, ends),
        observation_space=env.observation_space,
        action_space=env.action_space,
        format="rollouts",
    )


def _compiled(
    env: Source, player: Player, episodes: int, seed: int, cap: int
) -> Iterator[Transitions]:
    assert env.compiled is not None
    compilation.enable_cache()
    pool = CompiledPool(env.compiled, min(episodes, _COMPILED_WIDTH))
    for first in range(0, episodes, pool.width):
        rng = seeds.generator(seed, "episodes", first)
        position, blocks = pool.start(seeds.draw_key(rng)), list[Transitions]()
        over = np.zeros(pool.width, bool)
        while not over.all() and len(blocks) * _BLOCK < cap:
            position, block = pool.rollout(position, player, _BLOCK, seeds.draw_key(rng))
            blocks.append(arrays.to_host(block))
            over |= blocks[-1].ended.any(axis=0)
        steps = trees.concatenate(blocks)
        lengths = np.where(over, steps.ended.argmax(axis=0) + 1, cap).clip(max=cap)
        for copy, length in enumerate(lengths[: episodes - first]):
            yield host.checked(env, trees.take(steps, np.s_[:length, copy]))


def _on_host(
    env: Source, player: Player, episodes: int, seed: int, cap: int
) -> Iterator[Transitions]:
    # A user's function may have a memory, so it sees one episode after another.
    parallel = isinstance(player, Module) and not env.borrowed
    width = min(episodes, _HOST_WIDTH) if parallel else 1
    simulators = [host.Simulator(env) for _ in range(width)]
    rng = seeds.generator(seed, "actions")
    try:
        for first in range(0, episodes, width):
            paths: dict[host.Simulator, list[Transitions]] = {}
            for number, simulator in enumerate(simulators[: episodes - first], first):
                simulator.reset(seeds.derive(seed, "episode", number))
                paths[simulator] = []
            going = list(paths)
            while going:
                for simulator, step in zip(
                    going, host.step_all(env, going, player, rng), strict=True
                ):
                    paths[simulator].append(step)
                going = [s for s in going if not paths[s][-1].ended and len(paths[s]) < cap]
            yield from (host.assemble(env, path) for path in paths.values())
    finally:
        for simulator in simulators:
            simulator.close()
