"""Whole episodes, on either path.

Exactly the episodes that start are finished, so short ones are not counted more often.
"""

import contextlib
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, trees
from tacit.core.errors import TacitWarning
from tacit.core.modules import Module
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs.agents import Agent
from tacit.envs.compiled import CompiledPool
from tacit.envs.factory import EnvFactory
from tacit.envs.host.batches import assemble, checked, step_all
from tacit.envs.host.placement import open_simulators

CAP = 10_000
"""Where an episode is cut if its environment has no time limit."""

_COMPILED_WIDTH, _HOST_WIDTH, _BLOCK = 128, 8, 100


def compiles(env: EnvFactory, player: Agent) -> bool:
    return env.compiled is not None and isinstance(player, Module)


def play(
    env: EnvFactory, player: Agent, episodes: int, seed: int, max_steps: int | None = None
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


def as_episodes(env: EnvFactory, stretches: Sequence[Transitions]) -> Episodes:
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
    env: EnvFactory, player: Agent, episodes: int, seed: int, cap: int
) -> Iterator[Transitions]:
    assert env.compiled is not None
    compilation.enable_cache()
    pool, stride = CompiledPool(env.compiled, min(episodes, _COMPILED_WIDTH)), min(_BLOCK, cap)
    for first in range(0, episodes, pool.width):
        rng = seeds.generator(seed, "episodes", first)
        position, blocks = pool.start(seeds.draw_key(rng)), list[Transitions]()
        over = np.zeros(pool.width, bool)
        while not over.all() and len(blocks) * stride < cap:
            position, block = pool.rollout(position, player, stride, seeds.draw_key(rng))
            blocks.append(arrays.to_host(block))
            over |= blocks[-1].ended.any(axis=0)
        steps = trees.concatenate(blocks)
        lengths = np.where(over, steps.ended.argmax(axis=0) + 1, cap).clip(max=cap)
        for copy, length in enumerate(lengths[: episodes - first]):
            yield checked(env, trees.take(steps, np.s_[:length, copy]))


def _on_host(
    env: EnvFactory, player: Agent, episodes: int, seed: int, cap: int
) -> Iterator[Transitions]:
    # A user's function may have a memory, so it sees one episode after another.
    width = min(episodes, env.copies(_HOST_WIDTH)) if isinstance(player, Module) else 1
    rng = seeds.generator(seed, "actions")
    with contextlib.closing(open_simulators(env, width, briefly=True)) as simulators:
        for first in range(0, episodes, width):
            numbers = enumerate(range(first, min(first + width, episodes)))
            seen = simulators.reset({c: seeds.derive(seed, "episode", n) for c, n in numbers})
            paths: dict[int, list[Transitions]] = {copy: [] for copy in seen}
            while seen:
                for copy, step in step_all(env, simulators, seen, player, rng).items():
                    paths[copy].append(step)
                    seen[copy] = step.next_observation
                    if step.ended or len(paths[copy]) == cap:
                        del seen[copy]
            yield from (assemble(env, path) for path in paths.values())
