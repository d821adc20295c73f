"""Copies of a Gymnasium environment, stepped as a batch from Python."""

import contextlib
import functools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tacit.core import processes, seeds, spaces, trees, values
from tacit.core.errors import DivergedError, EnvError, SettingError, TacitWarning
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.agents import traceable
from tacit.envs.checks import blamed
from tacit.envs.factory import EnvFactory
from tacit.envs.host.simulators import Local
from tacit.envs.host.subprocess_pool import Remote
from tacit.envs.host.vector import Vector, put
from tacit.nn.agent import Agent, reset_where

_Log: TypeAlias = list[tuple[np.ndarray, Transitions]]
"""Batches of steps in the order of time, each with the copies that its rows are of."""

_LEAST_SHARE = 0.5e-3
"""The seconds of stepping that make up for a message to one more worker."""
_MOST_WORKERS = 512


class HostVecEnv:
    """The counterpart of `JaxVecEnv`. The simulators hold their own state, so `env_state` is None.

    Attributes:
        mark: An immutable record of where the last whole rollout ended, which `snapshot` saves:
            each open episode's seed, its actions in blocks, and its observation.
    """

    mark: Any

    def __init__(self, env: EnvFactory, width: int, simulators: Local | Remote | Vector) -> None:
        self._env, self.width, self._simulators = env, width, simulators
        self._acting = np.arange(width)  # The copies that step next, and that `_obs` is of.
        self._spare: _Log = []

    @staticmethod
    def open(env: EnvFactory, width: int, *, briefly: bool = False) -> "HostVecEnv":
        """If they are needed only `briefly`, no workers are started just to gain time."""
        if env.vector is not None:
            return _Autoresetting(env, width, Vector(env))
        return HostVecEnv(env, width, _placed(env, width, briefly))

    @property
    def masked(self) -> bool:
        """Whether the observations come as `Masked`. That is known after `reset`."""
        return isinstance(self._obs, spaces.Masked)

    def reset(self, key: Any) -> None:
        self._seeds = _draw_seeds(_generator(key), self.width)
        self._obs = self._simulators.reset(self._acting, self._seeds)
        self.mark = self._seeds, [()] * self.width, self._obs

    def rollout(
        self, env_state: None, agent: Agent, agent_state: Tree, horizon: int, key: Any
    ) -> tuple[None, Tree, Transitions]:
        """`horizon` steps of every copy, along the axes (time, copy). Actions stay unclipped."""
        rng, state, log = _generator(key), trees.tree_map(np.array, agent_state), [*self._spare]
        with self._ready(agent):
            while (lacking := horizon - min(map(len, self._rows(log)))) > 0:
                for _ in range(lacking):
                    copies, own = self._acting, trees.take(state, self._acting)
                    own, step = self._step(copies, self._obs, agent, own, rng)
                    if state is not None:
                        state = put(state, copies, reset_where(step.ended, agent, own))
                    log.append((copies, step))
                    self._restart(step, rng)
        steps, queues = self._joined(log), self._rows(log)
        spare = [_trimmed(queue[horizon:], steps, horizon) for queue in queues]
        owners = np.repeat(range(self.width), list(map(len, spare)))
        self._spare = [(owners, trees.take(steps, np.concatenate(spare)))] if len(owners) else []
        batch = trees.take(steps, np.stack([queue[:horizon] for queue in queues], axis=1))
        self.mark = self._marked(batch)
        return None, state, batch

    def episodes(
        self, starts: Sequence[int], agent: Agent, cap: int, rng: np.random.Generator
    ) -> list[Transitions]:
        """One episode from each seed, side by side, of at most `cap` steps. This is no rollout."""
        copies, log = np.arange(len(starts)), list[Any]()
        obs, state = (
            self._simulators.reset(copies, np.array(starts)),
            agent.initial_state(len(copies)),
        )
        with self._ready(agent):
            while len(copies) and len(log) < cap:
                state, step = self._step(copies, obs, agent, state, rng)
                log.append((copies, step))
                obs = step.next_observation
                if np.count_nonzero(ended := step.ended):
                    copies, obs, state = trees.take((copies, obs, state), ~ended)
        steps, queues = self._joined(log), self._rows(log)
        return [trees.take(steps, queue) for queue in queues[: len(starts)]]

    def scored_episodes(
        self, starts: Sequence[int], agent: Agent, cap: int, rng: np.random.Generator
    ) -> tuple[list[Transitions], np.ndarray]:
        """`episodes`, and for each 1 if a step succeeded, 0 if none did, or NaN if none said."""
        self._simulators.watch(copies := np.arange(len(starts)))
        return self.episodes(starts, agent, cap, rng), self._simulators.successes(copies)

    def snapshot(self) -> dict[str, np.ndarray]:
        (starts, blocks, obs), found = self.mark, {}
        for copy, actions in enumerate(blocks):
            found[f"{copy}.seed"] = np.array(starts[copy])
            found[f"{copy}.actions"] = np.concatenate(actions) if actions else np.zeros(0)
            found[f"{copy}.observation"] = _flat(obs, copy)
        return found

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        """Whether the saved episodes go on, replayed. Otherwise new ones start, with a warning."""
        starts, actions, saved = (
            [snapshot[f"{copy}.{part}"] for copy in range(self.width)]
            for part in ("seed", "actions", "observation")
        )
        self._seeds, lengths = np.array(starts), np.array(list(map(len, actions)))
        obs = self._simulators.reset(self._acting, self._seeds)
        for time in range(lengths.max()):
            due = np.flatnonzero(time < lengths)
            _, reached, *ends = self._simulators.step(
                due, np.array([actions[c][time] for c in due])
            )
            if np.any(ends):
                break
            obs = put(obs, due, reached)
        else:
            if all(np.array_equal(_flat(obs, copy), row) for copy, row in enumerate(saved)):
                self._obs = obs
                self.mark = self._seeds, [(own,) if len(own) else () for own in actions], obs
                return True
        self._start_anew("didn't repeat its episode from the same seed and actions", int(starts[0]))
        return False

    def close(self) -> None:
        self._simulators.close()

    def _ready(self, agent: Agent) -> contextlib.AbstractContextManager[None]:
        """A user's function may want the alarm for itself between steps."""
        if isinstance(self._simulators, Remote) or not traceable(agent):
            return contextlib.nullcontext()
        return self._simulators.guard.ready()

    def _restart(self, step: Transitions, rng: np.random.Generator) -> None:
        """Set `_acting` and `_obs` after a step, with new episodes where it ended one."""
        self._obs = step.next_observation
        if len(ended := step.ended.nonzero()[0]):
            self._seeds = put(self._seeds, ended, _draw_seeds(rng, len(ended)))
            self._obs = put(self._obs, ended, self._simulators.reset(ended, self._seeds[ended]))

    def _marked(self, batch: Transitions) -> Any:
        taken, ends = spaces.deliver(self._env.action_space, batch.action), batch.ended.T
        blocks = [
            (taken[own[-1] + 1 :, copy],) if len(own) else (*self.mark[1][copy], taken[:, copy])
            for copy, own in enumerate(map(np.flatnonzero, ends))
        ]
        return self._seeds, blocks, self._obs

    def _step(
        self, copies: np.ndarray, obs: Tree, agent: Agent, state: Tree, rng: np.random.Generator
    ) -> tuple[Tree, Transitions]:
        """One step of these copies. They get clipped actions, and the step keeps the raw ones."""
        env, (state, action) = self._env, agent.step(state, obs, rng)
        if not values.all_finite(action := np.array(action)):
            blamed(env.name, values.check_finite, obs, "observations")
            raise DivergedError("The policy chose an action that is not finite.")
        reward, *outcome = self._simulators.step(copies, spaces.deliver(env.action_space, action))
        shape = () if env.reward_space is None else env.reward_space.shape
        if (size := reward.size // len(copies)) != math.prod(shape):
            raise EnvError(
                f"{env.name} gave a reward of {size} numbers, where {math.prod(shape)} would fit. "
                "Return one number, or give it a reward_space of the reward's shape."
            )
        return state, Transitions(obs, action, reward.reshape(-1, *shape), *outcome)

    def _rows(self, log: _Log) -> list[np.ndarray]:
        """Where each copy's steps are among all those of a log."""
        owners = np.concatenate([copies for copies, _ in log] or [np.zeros(0, int)])
        ends = np.bincount(owners, minlength=self.width).cumsum()
        return np.split(owners.argsort(kind="stable"), ends[:-1])

    def _joined(self, log: _Log) -> Transitions:
        steps = check_steps(self._env.name, trees.concatenate([step for _, step in log]))
        return steps._replace(reward=steps.reward.astype(np.float32))

    def _start_anew(self, why: str, seed: int) -> None:
        warnings.warn(
            f"{self._env.name} {why}. New episodes start, so this run will differ from one that "
            "was never interrupted.",
            TacitWarning,
            stacklevel=3,
        )
        self.reset(seeds.key(seed, "restart"))


class _Autoresetting(HostVecEnv):
    """The `mark` counts rollouts. A copy that spends a step on its reset falls behind the rest."""

    _simulators: Vector

    def reset(self, key: Any) -> None:
        self._acting, self._spare, self.mark = np.arange(self.width), [], 0
        self._obs = self._simulators.reset(self._acting, _draw_seeds(_generator(key), 1))

    def snapshot(self) -> dict[str, np.ndarray]:
        return {"rollouts": np.array(self.mark)}

    def restore(self, snapshot: Mapping[str, np.ndarray]) -> bool:
        if rollouts := int(snapshot["rollouts"]):
            self._start_anew("resets its own copies, so they can't be replayed", rollouts)
        self.mark = rollouts
        return not rollouts

    def _restart(self, step: Transitions, rng: np.random.Generator) -> None:
        vector = self._simulators
        while not len(acting := np.flatnonzero(~vector.restarting[: self.width])):
            vector.step(acting, vector.actions[acting])
        self._acting, self._obs = acting, trees.take(vector.obs, acting)

    def _marked(self, batch: Transitions) -> Any:
        return self.mark + 1


def _placed(env: EnvFactory, count: int, briefly: bool) -> Local | Remote:
    """The copies, here or in workers. That changes a run's speed, and never its result."""
    local = functools.partial(Local, env.name, env.make, borrowed=env.borrowed)
    remote = functools.partial(Remote, env.subprocess_pool, env.name, env.make)

    def opened(count: int, workers: int, *, helping: bool = False) -> Local | Remote:
        if (workers := min(workers, count - helping)) > _MOST_WORKERS:
            raise SettingError(f"Tacit starts at most {_MOST_WORKERS} workers. Lower --workers.")
        if workers:
            return remote(count, workers, env.timeout, helping)
        return local(count, env.timeout)

    if env.workers is not None:
        return opened(count, env.workers)
    if not env.portable or os.name != "posix" or processes.in_worker():
        return opened(count, 0)
    least, most = int(env.isolated), min(count, processes.cores())
    helping = not env.isolated
    if briefly or most == 1:
        return opened(count, max(least, len(env.subprocess_pool.workers)), helping=helping)
    with contextlib.closing(opened(1, least)) as trial:
        useful = min(most, int(count * trial.pace() / _LEAST_SHARE))
        return opened(count, max(least, useful - helping), helping=helping)


def check_steps(name: str, steps: Transitions) -> Transitions:
    """The steps, unless they hold a number that would poison a learner or a score."""
    for obs in (steps.observation, steps.next_observation):
        blamed(name, values.check_finite, obs, "observations")
    blamed(name, values.check_finite, steps.reward, "rewards")
    return steps


def _trimmed(spare: np.ndarray, steps: Transitions, horizon: int) -> np.ndarray:
    """Without its whole episodes if it is over a rollout long, so that it never grows stale."""
    if len(spare) <= horizon or not len(ends := np.flatnonzero(steps.ended[spare]) + 1):
        return spare
    return np.concatenate([spare[: ends[0]], spare[ends[-1] :]])


def _flat(obs: Tree, copy: int) -> np.ndarray:
    return np.concatenate([leaf[copy].ravel() for leaf in trees.leaves(spaces.unmasked(obs))])


def _generator(key: Any) -> np.random.Generator:
    return np.random.default_rng(np.asarray(key))


def _draw_seeds(rng: np.random.Generator, count: int) -> np.ndarray:
    return rng.integers(2**31, size=count)
