"""How well agents go together: cross-play, and the distance from a game's optimal actions."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tacit.core import values
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.sampler import Sampler
from tacit.envs import factory
from tacit.envs.agents import as_policy
from tacit.envs.games.factories import FixedPartnerEnv
from tacit.envs.games.partners import Partners
from tacit.nn import FORBIDDEN, Policy
from tacit.partners.modular import Modular
from tacit.partners.optimal import optimal_actions
from tacit.report import charts
from tacit.report.charts import Chart
from tacit.report.page import Page
from tacit.report.section import Outcome, Rows, Section
from tacit.runs.evaluation import collect, evaluate
from tacit.runs.spec import default_episodes, evaluation_seed

_MOST_IN_A_RUN = 16
"""A run's report leaves out the cross-play of a larger pool."""
_COLOURS = [[0, "#f7f7f5"], [1, "#3d9bd1"]]


class CrossPlay(NamedTuple):
    """`returns[i][j]` is the mean return of `players[i]` with `partners[j]`."""

    players: list[str]
    partners: list[str]
    returns: list[list[float]]


class Distance(NamedTuple):
    """Mean L1 distances, from 0 to 2. A plain policy is all task module."""

    task: float
    partners: float | None


def cross_play(
    policy: Policy | PathLike,
    game: Any,
    partners: Partners | None = None,
    episodes: int = 100,
    *,
    seat: int = 1,
    seed: int = 0,
) -> CrossPlay:
    """Score each member of a pool, or each module of an agent, with each partner.

    Without `partners`, a pool's members play with each other. All draw their actions.
    """
    policy = as_policy(policy)
    env = _seated(game, policy if partners is None else partners, seat)
    return _cross_play(policy, env, episodes, seed)


def distance_to_optimal(
    policy: Policy | PathLike,
    game: Any,
    partners: Partners,
    episodes: int = 100,
    *,
    actions: Sequence[int] | None = None,
    seed: int = 0,
) -> Distance:
    """How far each kind of module, by itself, is from picking evenly among the optimal actions.

    The mean is over the visited states in which some action is not optimal. With `actions`, all
    probabilities are those among these actions alone. Unless the game has a method `optimal`, they
    are derived as in `with_optimal_mask`.
    """
    env = _seated(game, partners, seat=1)
    optimal, policy = _own_optimal(env) or optimal_actions(env), as_policy(policy).single()
    if (found := _distance(policy, env, optimal, episodes, actions, seed)) is None:
        raise SettingError(
            f"No state of {env.name} that came up tells its optimal actions from the others."
        )
    return found


class PartnersSection(Section):
    """Who plays well with whom, and what each module has learnt."""

    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        env, policy = outcome.problem.env, outcome.policy
        if env is None or outcome.folder is None:
            return {}
        episodes, seed = default_episodes(env), evaluation_seed(outcome.seed)
        found: dict[str, Any] = {}
        if outcome.problem.data is not None:
            score = evaluate(policy, env, episodes, seed=seed, deterministic=False)
            found["drawn_return_mean"] = score.mean
        if not isinstance(env, FixedPartnerEnv):
            env = _seated(env, policy, seat=1)
        if 1 < len(env.partners) <= _MOST_IN_A_RUN:
            found["cross_play"] = _cross_play(policy, env, episodes, seed)._asdict()
        if isinstance(policy.torso, Modular) and env.seat == 0 and (optimal := _own_optimal(env)):
            distance = _distance(policy, env, optimal, episodes, None, seed)
            found |= {} if distance is None else {"distance_to_optimal": distance._asdict()}
        return found

    def headline(self, result: Mapping[str, Any]) -> Rows:
        """A clone of people is meant to draw its actions: its likeliest may be to stand still."""
        drawn = result.get("drawn_return_mean")
        return [] if drawn is None else [("Return with drawn actions", f"{drawn:.5g}")]

    def draw(self, page: Page, folder: Path, result: Mapping[str, Any]) -> None:
        if "cross_play" in result:
            page.heading("Cross-play")
            page.text(
                "The mean return of each row with each partner, when both draw their actions. "
                "Where a row does well with one partner alone, the partners' conventions differ."
            )
            page.charts(cross_play_map("", **result["cross_play"]))
        if "distance_to_optimal" in result:
            page.heading("Distance to optimal")
            page.text(
                "How far each kind of module, by itself, is from picking evenly among the optimal "
                "actions, from 0 to 2. A task module that holds the game's rules is near 0."
            )
            found = result["distance_to_optimal"]
            task, partners = f"{found['task']:.2f}", f"{found['partners']:.2f}"
            page.headline([("Task module", task), ("Partner modules", partners)])


def _seated(game: Any, partners: Partners, seat: int) -> FixedPartnerEnv:
    if not isinstance(env := factory.resolve(game, partners, seat), FixedPartnerEnv):
        raise SettingError("This needs other players as partners, and not self.")
    return env


def _cross_play(policy: Policy, env: FixedPartnerEnv, episodes: int, seed: int) -> CrossPlay:
    agents = list((policy.members() or {"policy": policy}).items())
    if isinstance(torso := policy.torso, Modular) and not policy.members():
        names = {torso.index(partner.identity): f"for {partner.name}" for partner in env.partners}
        modules = (policy.replace(torso=torso.only(i)) for i in range(torso.count))
        agents = [(f"module {names.get(i, i)}", module) for i, module in enumerate(modules)]

    def score(agent: Policy, pair: FixedPartnerEnv) -> float:
        return float(evaluate(agent, pair, episodes, seed=seed, deterministic=False).mean)

    pairs, partners = env.each(), [partner.name for partner in env.partners]
    returns = [[score(agent, pair) for pair in pairs] for _, agent in agents]
    return CrossPlay([label for label, _ in agents], partners, returns)


def _own_optimal(env: FixedPartnerEnv) -> Callable[[Tree], Any] | None:
    game, blank = env.game.compiled, values.zeros(env.each()[0].observation_space, 1)
    return None if game is None or game.optimal(blank) is None else game.optimal


def _distance(
    policy: Policy,
    env: FixedPartnerEnv,
    optimal_in: Callable[[Tree], Any],
    episodes: int,
    actions: Sequence[int] | None,
    seed: int,
) -> Distance | None:
    space = policy.head.space
    chosen = np.ones(space.n, bool)
    if actions is not None:
        listed = checked("actions", actions, tuple[int, ...], at_least=0, below=space.n)
        chosen = np.isin(np.arange(space.n), listed)
    gaps = []
    for pair in env.each():
        games = collect(policy, pair, episodes, seed=seed, deterministic=False)
        views, obs = games.observations, Sampler.of(games, policy.history).all().observation
        mask = policy.mask(obs)
        allowed = chosen & (True if mask is None else mask != 0)
        optimal = np.asarray(optimal_in(views))
        telling = ~optimal.all(axis=1) & (optimal & allowed).any(axis=1)
        own, features = policy.torso.for_partner(pair.partners[0].identity), policy.encoder(obs)
        if isinstance(own, Modular):
            rules, conventions = own.logits(features)
            logits = np.stack([rules, conventions.mean(axis=0)])
        else:
            logits = own(features)[None]
        even = _probabilities(0.0, optimal & allowed)
        gaps.append(np.abs(_probabilities(logits, allowed) - even).sum(axis=-1)[:, telling])
    if not (all_gaps := np.concatenate(gaps, axis=1)).size:
        return None
    task, *others = all_gaps.mean(axis=1).tolist()
    return Distance(task, others[0] if others else None)


def _probabilities(logits: Any, allowed: np.ndarray) -> np.ndarray:
    logits = np.where(allowed, logits, FORBIDDEN)
    weights: np.ndarray = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def cross_play_map(
    title: str, players: Sequence[str], partners: Sequence[str], returns: Any
) -> Chart:
    def axis(names: Sequence[str]) -> dict[str, Any]:
        # By number, as two partners may have one name.
        labels = [charts.label(name) for name in names]
        return {"tickvals": list(range(len(names))), "ticktext": labels, "showgrid": False}

    cells = {
        "type": "heatmap",
        "z": charts.numbers(returns),
        "zmin": min(0.0, float(np.min(returns))),
        "zmax": float(np.max(returns)),
        "xgap": 1,
        "ygap": 1,
        "colorscale": _COLOURS,
        "showscale": False,
        "texttemplate": "%{z:.3~r}",
        "textfont": {"color": "#1f2933"},
        "hoverinfo": "skip",
    }
    layout = charts.layout(x_label="partner")
    layout["xaxis"] |= axis(partners)
    layout["yaxis"] |= {**axis(players), "autorange": "reversed"}
    return Chart(title, {"data": [cells], "layout": layout})
