"""A user's vector environment, stepped like Tacit's own copies."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from tacit.core import spaces, trees, values
from tacit.core.errors import EnvError
from tacit.core.trees import Tree
from tacit.envs.checks import Masks, Observations, blamed, first_legal, flags
from tacit.envs.factory import EnvFactory
from tacit.envs.host.guards import Guard
from tacit.envs.host.layers import attribute
from tacit.envs.host.simulators import Outcome
from tacit.envs.host.success import Successes, share_of


class Vector:
    """In any autoreset mode. A copy that a step doesn't name repeats its action, if it may.

    Attributes:
        obs: What each copy shows now. After an episode's end that is the next one's start.
        restarting: The copies whose next step is no step, but a reset.
    """

    def __init__(self, env: EnvFactory) -> None:
        assert env.vector is not None
        self._name, self.guard, self._env = env.name, Guard(env.name, env.timeout), env.vector
        self._width, self._space, inner = (
            env.vector.num_envs,
            env.action_space,
            env.vector.unwrapped,
        )
        # The metadata can be a class's, which the last vector environment to be made wrote in.
        stated = self._env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(inner, "autoreset_mode", stated))
        self._obs = Observations(env.name, env.observation_space)
        self._masks = Masks(env.name, env.observation_space, env.action_space)
        self._mask_method = attribute(self._env, "action_masks")
        if hasattr(inner, "env_fns") and all(inner.call("has_wrapper_attr", "action_masks")):  # type: ignore[attr-defined]
            self._mask_method = lambda: inner.call("action_masks")  # type: ignore[attr-defined]
        first = values.zeros(self._space, self._width) + getattr(self._space, "start", 0)
        self.actions, self.obs = spaces.deliver(self._space, first), None
        self._successes: Successes | None = None

    def reset(self, copies: np.ndarray, seeds: np.ndarray) -> Tree:
        self.restarting = np.zeros(self._width, bool)
        with self.guard:
            obs, info = self._env.reset(seed=int(seeds[0]))
            self.obs = self._observed(obs, info, self.restarting, first=self.obs is None)
        return trees.take(self.obs, copies)

    def step(self, copies: np.ndarray, actions: np.ndarray) -> Outcome:
        if len(copies) < self._width and (legal := first_legal(self.obs, self._space)) is not None:
            self.actions = legal
        self.actions[copies], same_step = actions, self._mode == AutoresetMode.SAME_STEP
        with self.guard:
            obs, rewards, terminated, truncated, info = self._env.step(self.actions.copy())
            terminated = flags(self._name, terminated, "terminated", self._width)
            ended = terminated | flags(self._name, truncated, "truncated", self._width)
            rewards = np.array(blamed(self._name, values.as_numbers, rewards, "rewards"))
            self.obs = reached = self._observed(obs, info, ended & (not same_step))
            if self._successes is not None:
                for copy in copies.tolist():
                    own = info.get("final_info") if same_step and ended[copy] else info
                    self._successes.note(copy, share_of(own, copy))
            if self._mode == AutoresetMode.NEXT_STEP:
                self.restarting = ended
            elif len(last := np.flatnonzero(ended)) and same_step:
                reached = put(reached, last, self._finals(info, last))
            elif len(last):
                fresh = self._observed(
                    *self._env.reset(options={"reset_mask": ended.copy()}), ~ended
                )
                self.obs = put(reached, last, trees.take(fresh, last))
        if rewards.shape[:1] != (self._width,):
            raise EnvError(
                f"{self._name} has {self._width} copies, and gave rewards of the shape "
                f"{rewards.shape}. Return one for each copy."
            )
        outcome: Outcome = trees.take((rewards, reached, terminated, ended & ~terminated), copies)
        return outcome

    def watch(self, copies: np.ndarray) -> None:
        self._successes = Successes(self._name, self._width)

    def successes(self, copies: np.ndarray) -> np.ndarray:
        assert self._successes is not None
        return self._successes.found[copies]

    def close(self) -> None:
        """It is the user's, and stays open."""

    def _observed(self, obs: Any, info: Any, idle: np.ndarray, first: bool = False) -> Tree:
        """The batch, with its masks if they are heeded. Those of `idle` copies may be empty."""
        batch, masks = self._obs.read(obs, self._width), self._masks
        asked = callable(self._mask_method) and (first or masks.heeded)
        given = list(self._mask_method()) if asked else self._in_info(info)
        if not masks.heeded:
            masks.notice(given[0], at_reset=first)
        if not masks.heeded:
            return batch
        return spaces.Masked(batch, masks.read(given, idle))

    def _finals(self, info: Any, copies: np.ndarray) -> Tree:
        if "final_obs" not in info:
            raise EnvError(
                f"{self._name} says that it resets in the same step, and gives no "
                "info['final_obs']. Add that, or mend metadata['autoreset_mode']."
            )
        obs = self._obs.cast(*(self._obs.copy(info["final_obs"][copy]) for copy in copies))
        if not self._masks.heeded:
            return obs
        given = self._in_info(info.get("final_info", {}))
        return spaces.Masked(obs, self._masks.read([given[copy] for copy in copies], True))

    def _in_info(self, info: Any) -> list[Any]:
        """Each copy's mask or None, from Gymnasium's batched infos or from a list of infos."""
        if isinstance(info, list | tuple | np.ndarray):
            return [(own or {}).get("action_mask") for own in info]
        if not info or "action_mask" not in info:
            return [None] * self._width
        has = info.get("_action_mask", [True] * self._width)
        return [mask if own else None for mask, own in zip(info["action_mask"], has, strict=True)]


def put(tree: Tree, rows: np.ndarray, new: Tree) -> Tree:
    """A copy of a batch, with these rows replaced."""
    tree = trees.tree_map(np.array, tree)
    trees.tree_map(lambda leaf, part: leaf.__setitem__(rows, part), tree, new)
    return tree
