"""The table `P` of Gymnasium's toy-text environments, and of others that are built like them."""

import warnings
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tacit.core.errors import EnvError, TacitWarning
from tacit.envs.factory import EnvFactory
from tacit.envs.tabular import validation
from tacit.envs.tabular.dynamics import Outcomes
from tacit.envs.tabular.grid import Grid
from tacit.envs.tabular.task import HORIZON, TabularTask, assemble


def tabulate(env: EnvFactory) -> TabularTask:
    """The environment as a task, or an error if it has no table."""
    if isinstance(env.compiled, TabularTask):
        return env.compiled
    if not (isinstance(env.observation_space, Discrete) and isinstance(env.action_space, Discrete)):
        raise _no_table(env)
    with env.instance() as made:
        inner = made.unwrapped
    if isinstance(own := getattr(inner, "environment", None), TabularTask):
        return own.lasting(env.time_limit or own.time_limit)
    start = getattr(inner, "initial_state_distrib", getattr(inner, "isd", None))
    if start is None or not hasattr(inner, "P"):
        raise _no_table(env)
    if env.time_limit is None:
        warnings.warn(
            f"{env.name} has no time limit, so plans look {HORIZON} steps ahead. "
            f"To change that, give it one, as in {env.name},max_episode_steps=200.",
            TacitWarning,
            stacklevel=4,
        )
    try:
        return _from_table(inner, start, env.observation_space, env.action_space, env.time_limit)
    except EnvError as error:
        raise EnvError(f"The table P of {env.name} is malformed. {error}") from None


def _no_table(env: EnvFactory) -> EnvError:
    return EnvError(
        f"Planning needs the transition probabilities, and {env.name} doesn't give them. Use a "
        "text map, a tacit.TabularTask, or an environment with `P` and `initial_state_distrib` "
        "such as FrozenLake-v1. AIRL infers a reward without them."
    )


def _from_table(
    env: Any, start: Any, obs_space: Discrete, action_space: Discrete, time_limit: int | None
) -> TabularTask:
    states, actions = int(obs_space.n), int(action_space.n)
    entries = [
        (state, action, successor - obs_space.start, *rest)
        for state, action in np.ndindex(states, actions)
        for successor, *rest in _listed(env.P, state + obs_space.start, action + action_space.start)
    ]
    state, action, successor, probability, reward, ends = np.array(entries).T
    outcomes = Outcomes(state.astype(int), action.astype(int), successor, probability, reward)
    validation.check_entries(outcomes, states)
    outcomes = outcomes._replace(successor=successor.astype(int))
    start = validation.start_distribution(start, states)
    terminal = _terminal(outcomes, ends != 0, start)
    grid = _grid(env, outcomes, terminal)
    return assemble(outcomes, actions, start, terminal, time_limit or HORIZON, grid=grid)


def _listed(table: Any, state: int, action: int) -> list[tuple[float, ...]]:
    try:
        entries = [tuple(map(float, (to, p, r, end))) for p, to, r, end in table[state][action]]
    except (LookupError, TypeError, ValueError):
        entries = []
    if not entries:
        raise EnvError(
            f"P[{state}][{action}] must list (probability, next state, reward, terminated) for "
            "each outcome. Correct that entry."
        )
    return entries


def _terminal(outcomes: Outcomes, ends: np.ndarray, start: np.ndarray) -> np.ndarray:
    """The states that ending transitions reach. Entries that no episode can use don't count."""
    possible = outcomes.probability > 0
    visited, before = start > 0, 0
    while visited.sum() > before:
        before, used = visited.sum(), possible & visited[outcomes.state]
        visited[outcomes.successor[used & ~ends]] = True
    terminal = np.isin(np.arange(len(start)), outcomes.successor[used & ends])
    if (both := terminal & visited).any():
        raise EnvError(
            f"State {both.argmax()} ends some episodes and not others. "
            "Lead the transitions that terminate to a state of their own."
        )
    return terminal


def _grid(env: Any, outcomes: Outcomes, terminal: np.ndarray) -> Grid | None:
    """FrozenLake's `desc`, or CliffWalking's `shape`. An action heads where it mostly moves."""
    try:
        symbols = np.asarray(env.desc if hasattr(env, "desc") else np.full(env.shape, "."), "U1")
    except (AttributeError, TypeError, ValueError):
        return None
    if symbols.ndim != 2 or symbols.size != len(terminal):
        return None
    source, target = (np.divmod(s, symbols.shape[1]) for s in (outcomes.state, outcomes.successor))
    moves = np.subtract(target, source)
    weights = outcomes.probability * (np.abs(moves).sum(axis=0) == 1)
    drifts = np.transpose([np.bincount(outcomes.action, weights * axis) for axis in moves])
    headings = np.sign(drifts) * (np.abs(drifts) == np.abs(drifts).max(axis=1, keepdims=True))
    return Grid(tuple(map("".join, symbols)), tuple((int(y), int(x)) for y, x in headings))
