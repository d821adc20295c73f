"""Whole episodes, on either path.

Exactly the episodes that start are finished, so short ones are not counted more often.
"""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tacit.core import arrays, compilation, seeds, spaces, trees
from tacit.core.errors import TacitWarning
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.envs import checks
from tacit.envs.agents import traceable
from tacit.envs.factory import EnvFactory
from tacit.envs.host.host_vec import HostVecEnv, check_steps
from tacit.envs.jax_vec import Faults, JaxVecEnv
from tacit.nn.agent import Agent

CAP = 10_000
"""Where an episode is cut if its environment has no time limit."""

BLOCK, WIDTH = 100, 128
"""The most steps, and episodes, in one compiled call."""

_HOST_WIDTH = 8


class Played(NamedTuple):
    """An episode. `success` is 1 if any step's `info` said so, 0 if none did, or NaN if unsaid."""

    steps: Transitions
    success: float = math.nan


def compiles(env: EnvFactory, agent: Agent) -> bool:
    return env.compiled is not None and traceable(agent)


def play(
    env: EnvFactory, agent: Agent, episodes: int, seed: int, max_steps: int | None = None
) -> Iterator[Transitions]:
    """Yield each episode's steps. One that reaches `max_steps` is truncated, with a warning."""
    return (episode.steps for episode in play_scored(env, agent, episodes, seed, max_steps))


def play_scored(
    env: EnvFactory, agent: Agent, episodes: int, seed: int, max_steps: int | None = None
) -> Iterator[Played]:
    """`play`, with each episode's success."""
    cap, capped = max_steps or env.time_limit or CAP, 0
    path = _compiled if compiles(env, agent) else _on_host
    for episode in path(env, agent, episodes, seed, cap):
        if not episode.steps.ended[-1]:
            episode.steps.truncated[-1] = True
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
    steps = trees.concatenate([stretch.unmasked() for stretch in stretches])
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
    env: EnvFactory, agent: Agent, episodes: int, seed: int, cap: int
) -> Iterator[Played]:
    assert env.compiled is not None
    compilation.enable_cache()
    envs, stride = JaxVecEnv(env.compiled, min(episodes, WIDTH)), min(BLOCK, cap)
    for first in range(0, episodes, envs.width):
        rng = seeds.generator(seed, "episodes", first)
        env_state, state = envs.reset(seeds.draw_key(rng)), agent.initial_state(envs.width)
        over, blocks = np.zeros(envs.width, bool), list[Transitions]()
        while not over.all() and len(blocks) * stride < cap:
            key = seeds.draw_key(rng)
            env_state, state, block, faults = envs.checked_rollout(
                env_state, agent, state, stride, key
            )
            _check(env, arrays.to_host(faults))
            blocks.append(arrays.to_host(block))
            over |= blocks[-1].ended.any(axis=0)
        steps = trees.concatenate(blocks)
        lengths = np.where(over, steps.ended.argmax(axis=0) + 1, cap).clip(max=cap)
        for copy, length in enumerate(lengths[: episodes - first]):
            yield Played(check_steps(env.name, trees.take(steps, np.s_[:length, copy])))


def _check(env: EnvFactory, faults: Faults) -> None:
    if faults.in_obs.any():
        cause = checks.not_whole(faults.obs[faults.in_obs][0])
        raise checks.misfit(env.name, env.observation_space, cause)
    if faults.in_flag.any():
        raise checks.not_a_flag(env.name, faults.flag[faults.in_flag][0].item(), "terminated")


def _on_host(env: EnvFactory, agent: Agent, episodes: int, seed: int, cap: int) -> Iterator[Played]:
    # A user's function may have a memory, so it sees one episode after another.
    width = min(episodes, env.copies(_HOST_WIDTH)) if traceable(agent) else 1
    rng = seeds.generator(seed, "actions")
    with contextlib.closing(HostVecEnv.open(env, width, briefly=True)) as envs:
        for first in range(0, episodes, width):
            numbers = range(first, min(first + width, episodes))
            starts = [seeds.derive(seed, "episode", number) for number in numbers]
            yield from map(Played, *envs.scored_episodes(starts, agent, cap, rng))
