"""A tabular task's rewards as heat maps, with a policy's arrows on them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import arrays, storage
from tacit.envs.tabular.task import TabularTask
from tacit.inverse.across_tasks import PopulationIRL
from tacit.report import charts
from tacit.report.charts import Chart
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section
from tacit.rl import Problem, exact, tabular

MAPS = "maps.json"

_ARROWS = (
    "An arrow grows with its action's probability, a square means staying, and walls are grey."
)
_BY_NUMBER = "The states stand in the order of their numbers, row by row."

_REWARD_COLOURS = [[0, "#d55e00"], [0.5, "#f7f7f5"], [1, "#3d9bd1"]]
_VISIT_COLOURS = [[0, "#f7f7f5"], [1, "#009e73"]]
_WALL, _INK = "#7b8794", "#1f2933"

_MOST_LETTERED = 16
"""A wider or taller grid has no room for its symbols, or for more than one arrow a cell."""

_FAINTEST = 0.15
"""An action that is less likely than this gets no arrow."""


def reward_map(
    title: str, task: TabularTask, rewards: np.ndarray, policy: np.ndarray | None, caption: str = ""
) -> Chart:
    """`policy` holds the probabilities of each action and state."""
    shown = rewards[_open(task)]
    # White is the median, and each side has its own scale, so that lava doesn't wash out the rest.
    low, middle, high = np.quantile(shown, [0, 0.5, 1])
    spans = np.where(rewards < middle, middle - low, high - middle)
    shades = 0.5 + 0.5 * (rewards - middle) / np.where(spans > 0, spans, 1)
    ticks = {0.5: middle} | {at: end for at, end in enumerate([low, high]) if end != middle}
    cells = _cells(task, rewards, shades, _REWARD_COLOURS, ticks)
    return _chart(title, task, [cells, *([] if policy is None else _arrows(task, policy))], caption)


def visit_map(title: str, task: TabularTask, counts: np.ndarray, caption: str = "") -> Chart:
    shades = np.log1p(counts) / np.log1p(counts.max())
    cells = _cells(task, counts, shades, _VISIT_COLOURS, {0: 0, 1: counts.max()})
    return _chart(title, task, [cells], caption)


def true_rewards(task: TabularTask) -> np.ndarray:
    """If they aren't given by state: the mean for ending in a state, or else for leaving it."""
    if task.state_rewards is not None:
        return np.asarray(task.state_rewards)
    outcomes, terminal = task.outcomes, task.dynamics.terminal
    owner = np.where(terminal[outcomes.successor], outcomes.successor, outcomes.state)
    weights = outcomes.probability * ~terminal[outcomes.state]
    rewards = np.bincount(owner, weights * outcomes.reward, len(terminal))
    total = np.bincount(owner, weights, len(terminal))
    return rewards / np.where(total > 0, total, 1)


def _shape(task: TabularTask) -> tuple[int, int]:
    """States with no grid of their own are laid out by number, in a square."""
    if task.grid is not None:
        return task.grid.shape
    width = math.ceil(math.sqrt(states := task.dynamics.shape[1]))
    return math.ceil(states / width), width


def _open(task: TabularTask) -> np.ndarray:
    return np.ones(task.dynamics.shape[1], bool) if task.grid is None else ~task.grid.walls


def _cells(
    task: TabularTask,
    values: np.ndarray,
    shades: np.ndarray,
    colours: list[list[Any]],
    ticks: dict[float, float],
) -> dict[str, Any]:
    def laid_out(cells: np.ndarray) -> np.ndarray:
        padded = np.full(_shape(task), np.nan)
        padded.flat[: len(cells)] = np.where(_open(task), cells, np.nan)
        return padded

    details = np.dstack([laid_out(np.arange(len(values))), laid_out(values).round(4)])
    digits = 2 - math.floor(math.log10(max(map(abs, ticks.values())) or 1))
    text = [f"{round(float(value), max(digits, 0)) + 0:,.12g}" for value in ticks.values()]
    labels = {"tickvals": list(ticks), "ticktext": text}
    gap = int(max(_shape(task)) <= _MOST_LETTERED)
    return {
        "type": "heatmap",
        "z": charts.numbers(laid_out(shades).round(3)),
        "zmin": 0,
        "zmax": 1,
        "xgap": gap,
        "ygap": gap,
        "colorscale": colours,
        "colorbar": {**labels, "thickness": 10, "outlinewidth": 0},
        "customdata": charts.numbers(details),
        "hovertemplate": "state %{customdata[0]}: %{customdata[1]}<extra></extra>",
        "hoverongaps": False,
    }


def _arrows(task: TabularTask, policy: np.ndarray) -> list[dict[str, Any]]:
    """Polygons in the cells' own units, so that they scale with the map. Staying is a square."""
    if task.grid is None:
        return []
    small = max(task.grid.shape) <= _MOST_LETTERED
    drawn = policy >= _FAINTEST if small else np.eye(len(policy), dtype=bool)[policy.argmax(0)].T
    action, state = np.nonzero(drawn & _open(task) & ~task.dynamics.terminal)
    row, column = np.divmod(state, task.grid.shape[1])
    down, right = np.array(task.grid.headings)[action].T
    heading, size = (right + 1j * down)[:, None], np.sqrt(policy[action, state])[:, None]
    half = np.array([0.035j, 0.22 + 0.035j, 0.22 + 0.15j])
    arrow = np.array([*half, 0.46, *half[::-1].conj(), half[0], np.nan])
    square = 0.13 * np.array([*[1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j], *[1 + 1j] * 4, np.nan])
    corners = (column + 1j * row)[:, None] + size * np.where(heading == 0, square, heading * arrow)
    x, y = (charts.numbers(part.ravel().round(2)) for part in (corners.real, corners.imag))
    style = {"mode": "none", "fill": "toself", "fillcolor": _INK, "hoverinfo": "skip"}
    return [{"x": x, "y": y, **style}]


def _symbols(task: TabularTask) -> list[dict[str, Any]]:
    if task.grid is None or max(task.grid.shape) > _MOST_LETTERED:
        return []
    lettered = np.flatnonzero(_open(task) & (task.grid.symbols != "."))
    row, column = np.divmod(lettered, task.grid.shape[1])
    text = [charts.label(symbol) for symbol in task.grid.symbols[lettered].tolist()]
    style = {"mode": "text", "textfont": {"size": 8, "color": _INK}, "hoverinfo": "skip"}
    return [{"x": (column - 0.3).tolist(), "y": (row - 0.27).tolist(), "text": text, **style}]


def _chart(title: str, task: TabularTask, traces: list[dict[str, Any]], caption: str) -> Chart:
    (height, width), axis = _shape(task), {"visible": False, "constrain": "domain"}
    layout = charts.layout() | {
        "xaxis": {**axis, "range": [-0.5, width - 0.5], "constraintoward": "right"},
        "yaxis": {**axis, "range": [height - 0.5, -0.5], "scaleanchor": "x"},
        "plot_bgcolor": _WALL,
    }
    return Chart(title, {"data": [*traces, *_symbols(task)], "layout": layout}, caption)


class TabularSection(Section):
    """What can be said exactly of a run in a tabular task, whichever algorithm it used."""

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        """The policy's value when it draws its actions, and the best there is."""
        problem, task = outcome.problem, outcome.problem.task
        if task is None or outcome.policy.history > 1:
            return {}
        both = problem.observation_space, problem.action_space
        table = tabular.action_probabilities(outcome.policy, *both)
        if outcome.folder is not None:
            # Kept in the run's folder, so that its report can be drawn without the task.
            legend = _BY_NUMBER if task.grid is None else _ARROWS
            drawn = _maps(outcome, problem, task, table)
            storage.write_json(outcome.folder / MAPS, {"legend": legend, "charts": drawn})
        if not task.rewarded:
            return {}
        _, best = exact.solve(task, task.step_rewards)
        return {"exact_return": exact.value(task, table), "optimal_return": exact.value(task, best)}

    def headline(self, result: Mapping[str, Any]) -> Rows:
        best = result.get("optimal_return")
        return [] if best is None else [("optimal return", f"{best:.5g}")]

    def rows(self, result: Mapping[str, Any], config: Mapping[str, Any]) -> Rows:
        pull = result.get("regularisation")
        return self.headline(result) + ([] if pull is None else [("regularisation", f"{pull:.4g}")])

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if (path := folder / MAPS).exists() and (kept := storage.read_json(path))["charts"]:
            page.heading("Rewards")
            page.text(kept["legend"])
            page.charts(*(Chart(*parts) for parts in kept["charts"]))


def _maps(outcome: Outcome, problem: Problem, task: TabularTask, table: np.ndarray) -> list[Chart]:
    """Of the true and the inferred reward, and of the data."""
    states: Any = problem.observation_space
    reward, own, drawn = outcome.algorithm.reward(outcome.state), "With this run's policy.", []
    if task.rewarded and reward is None:
        drawn.append(reward_map("True reward", task, true_rewards(task), table, own))
    elif task.rewarded:
        best, caption = exact.solve(task, task.step_rewards)[1][0], "With its best policy."
        drawn.append(reward_map("True reward", task, true_rewards(task), best, caption))
    if reward is not None:
        inferred = tabular.state_rewards(reward := arrays.to_host(reward), states)
        if task.features is not None and task.features.ndim > 2:  # As the policy earns them.
            each = tabular.step_rewards(reward, task.dynamics, states, problem.action_space)
            inferred = (table * each).sum(axis=0)
        drawn.append(reward_map("Inferred reward", task, inferred, table, own))
    if (data := problem.data) is None:
        return drawn
    if isinstance(outcome.algorithm, PopulationIRL) and not outcome.algorithm.likelihood:
        mean = outcome.algorithm.mean_reward(outcome.state)
        pull = "The inferred reward is pulled towards it."
        drawn.append(reward_map("Related tasks' mean reward", task, mean, None, pull))
    ends = data.final_observations[data.terminated & data.has_final]
    counts = np.bincount(np.append(data.observations, ends) - states.start, minlength=states.n)
    return [*drawn, visit_map("Demonstrated visits", task, counts, "On a logarithmic scale.")]
