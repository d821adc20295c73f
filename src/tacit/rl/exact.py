"""`tacit.plan` and `tacit.expected_return`: exact answers, in double precision."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np

from tacit.core import compilation
from tacit.core.errors import EnvError, SettingError
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.data.formats.policies import load_reward
from tacit.envs import agents, factory
from tacit.envs.factory import EnvFactory, EnvLike
from tacit.envs.tabular import validation
from tacit.envs.tabular.task import TabularTask
from tacit.envs.tabular.toy_text import tabulate
from tacit.nn import Policy, Reward
from tacit.rl import planning, tabular
from tacit.rl.planning import Backup


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Solution:
    """What a planner found.

    Attributes:
        policy: The first step's choices as an ordinary policy, which can't tell the time.
        probabilities: Of each action, in the shape (steps, states, actions).
        values: Each state's value at the first step. A soft planner's includes the entropy.
        occupancy: The discounted number of steps that start in each state.
        expected_return: The undiscounted return of `probabilities` on the task's own reward, or
            None if it has none.
    """

    policy: Policy
    probabilities: np.ndarray
    values: np.ndarray
    occupancy: np.ndarray
    expected_return: float | None

    def __repr__(self) -> str:
        earned = "unknown" if self.expected_return is None else f"{self.expected_return:.6g}"
        return f"<Solution: expected return {earned}>"


def plan(
    env: EnvLike,
    backup: Backup = "optimal",
    *,
    reward: Reward | PathLike | Any = None,
    gamma: float = 1.0,
    stationary: bool = False,
) -> Solution:
    """Solve a task whose transitions are known.

    Args:
        env: A `TabularTask` or its file, `tacit/Jungle-v0`, or a toy-text environment.
        backup: `"optimal"` is value iteration, with ties split evenly. `"causal"` adds causal
            entropy to the return (Ziebart 2010), and `"maxent"` entropy (Ziebart et al. 2008).
        reward: What to plan for in place of the task's own: a learnt reward, its file, or a
            number for each state.
        gamma: The discount.
        stationary: Use the first step's policy at every step.
    """
    backup = checked("backup", backup, Backup)
    gamma = checked("gamma", gamma, float, at_least=0, at_most=1)
    found = factory.resolve(env)
    if isinstance(reward, str) or hasattr(reward, "__fspath__"):
        reward = load_reward(reward)
    task = counted_for(tabulate(found), reward)
    values, steps = solve(task, _rewards(reward, task, found), backup, gamma)
    first = planning.prompt(steps[0], steps.sum(axis=0)) if backup == "optimal" else steps[0]
    followed = steps[0] if stationary else steps
    return Solution(
        tabular.as_policy(first, found.observation_space, found.action_space),
        np.broadcast_to(followed, steps.shape).swapaxes(1, 2),
        values,
        occupancy(task, followed, gamma),
        value(task, followed) if task.rewarded else None,
    )


def expected_return(
    policy: Policy | PathLike | Any, env: EnvLike, *, deterministic: bool = True
) -> float:
    """What `tacit.evaluate` estimates, computed exactly for a task whose transitions are known.

    Args:
        policy: A policy, its file, a run folder, or action probabilities in the shape
            (states, actions) or (steps, states, actions).
        env: As for `plan`.
        deterministic: Take a policy's most likely actions. Probabilities count as they are.
    """
    found = factory.resolve(env)
    task, both = tabulate(found), (found.observation_space, found.action_space)
    _need_reward(task, found)
    if isinstance(policy, list | tuple | np.ndarray | jax.Array):
        return value(task, _probabilities(policy, task))
    fitted = agents.as_policy(policy).fitted_to(*both, found.name)
    table = tabular.action_probabilities(fitted, *both)
    return value(task, np.eye(len(table))[:, table.argmax(axis=0)] if deterministic else table)


def counted_for(task: TabularTask, reward: Any) -> TabularTask:
    """Fitted weights are planned for by the convention that they were fitted in."""
    return task.as_choices() if isinstance(reward, Reward) and reward.fit else task


def solve(
    task: TabularTask, rewards: np.ndarray, backup: Backup = "optimal", gamma: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    with double_precision():
        values, policy = _solve(task.dynamics, rewards, backup, np.float64(gamma))
        return np.asarray(values), np.asarray(policy)


def occupancy(task: TabularTask, policy: np.ndarray, gamma: float) -> np.ndarray:
    return _flow(task, policy, gamma).sum(axis=0) * ~task.dynamics.terminal


def value(task: TabularTask, policy: np.ndarray) -> float:
    return float((_flow(task, policy, 1.0) * task.step_rewards).sum())


def _flow(task: TabularTask, policy: np.ndarray, gamma: float) -> np.ndarray:
    with double_precision():
        discounts = gamma ** np.arange(task.dynamics.horizon)
        return np.asarray(_occupancy(task.dynamics, policy.astype(float, copy=False), discounts))


def double_precision() -> Any:
    compilation.enable_cache()
    return jax.enable_x64(True)


def _rewards(reward: Any, task: TabularTask, env: EnvFactory) -> np.ndarray:
    if reward is None:
        _need_reward(task, env)
        return task.step_rewards
    if not isinstance(reward, Reward):
        own = validation.numbers(reward, "reward", task.dynamics.shape[1:])
        with double_precision():
            return np.asarray(task.dynamics.action_rewards(own))
    reward.check_fits(env.observation_space, env.action_space, env.name)
    return tabular.step_rewards(reward, task.dynamics, env.observation_space, env.action_space)


def _need_reward(task: TabularTask, env: EnvFactory) -> None:
    if not task.rewarded:
        raise EnvError(f"{env.name} has no reward of its own. Give the task its rewards.")


def _probabilities(given: Any, task: TabularTask) -> np.ndarray:
    shape = task.dynamics.shape[::-1]
    table = validation.numbers(given, "policy", shape, (task.dynamics.horizon, *shape))
    if (wrong := (table.min(axis=-1) < 0) | (np.abs(table.sum(axis=-1) - 1) > 1e-4)).any():
        place = np.argwhere(wrong)[0].tolist()
        raise SettingError(f"policy{place} is {table[*place]}. Give probabilities that sum to 1.")
    return (table / table.sum(axis=-1, keepdims=True)).swapaxes(-1, -2)


_solve, _occupancy = eqx.filter_jit(planning.solve), eqx.filter_jit(planning.occupancy)
