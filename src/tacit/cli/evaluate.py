"""`tacit evaluate`."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
import tyro

import tacit
from tacit.cli import terminal
from tacit.cli.data import DataFlags
from tacit.cli.parsing import Inline, Switch, parse
from tacit.cli.playing import Playing, score_rows
from tacit.core import trees
from tacit.core.errors import SettingError
from tacit.core.wording import warn
from tacit.envs import factory
from tacit.nn import user_networks
from tacit.offline.estimation import opened
from tacit.offline.fqe import FQE
from tacit.offline.report import by_lower_bound, estimate_rows, ranking

Policies: TypeAlias = Annotated[
    tyro.conf.Positional[tuple[str, ...]], tyro.conf.arg(metavar="POLICY", help_behavior_hint="")
]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evaluate(Playing):
    """Score a policy in an environment, or estimate its discounted return from a log."""

    policy: Policies  # type: ignore[assignment]
    """A policy file, a run folder, or module:function. With --data, several are ranked."""
    env: str | None = None
    """A Gymnasium id, module:Class or a task's file. Arguments follow commas: Pendulum-v1,g=5."""
    data: tuple[str, ...] = ()
    """Files or folders of episodes with rewards, for fitted Q evaluation in place of --env."""
    unseen: Switch = False
    """Your word that an older policy, which doesn't remember its training, never saw this log."""
    video: str | None = None
    """An .mp4 or .gif file in which to film three episodes."""
    method: Inline[FQE] = FQE()
    reading: Inline[DataFlags] = DataFlags()


def main(arguments: Sequence[str]) -> None:
    options = parse(Evaluate, "evaluate", arguments)
    if not options.policy:
        raise SettingError("Name the policy, as in: tacit evaluate runs/bc --env CartPole-v1")
    if options.env is not None and not options.data:
        _score(options, options.env)
    elif options.data and options.env is None:
        _estimate(options)
    else:
        raise SettingError(
            "Give either --env, to play the policy there, or --data, to judge it from a log."
        )


def _score(options: Evaluate, env: str) -> None:
    options.reading.check_unused(step="--max-steps", episode="--episodes")
    if options.policy[1:]:
        raise SettingError("Several policies are ranked by --data. With --env, give one at a time.")
    if options.method != FQE() or options.unseen:
        raise SettingError("--gamma and the other flags for a log need --data. Leave them out.")
    with terminal.quiet_stdout(), user_networks.offered(*options.network):
        found = factory.resolve(env, options.partners or None, options.seat)
        score = tacit.evaluate(options.policy[0], found, video=options.video, **options.keywords())
    partners = found.partner_names
    turns = [np.s_[first :: len(partners)] for first in range(min(len(partners), options.episodes))]
    each = [
        (name, tacit.Score(**trees.take(vars(score), own)))
        for name, own in zip(partners, turns, strict=False)
    ]
    if options.json:
        by_partner = [{"partner": name, **own.to_dict()} for name, own in each]
        terminal.print_json(score.to_dict() | ({"partners": by_partner} if each else {}))
        return
    rows = score_rows(score, found)
    rows += [(f"  with {name}", str(own)) for name, own in each if len(each) > 1]
    length = f"{score.lengths.mean():.1f} steps"
    terminal.print_rows([*rows, ("length", length), ("episodes", options.episodes)])


def _estimate(options: Evaluate) -> None:
    if options.partners or options.video:
        raise SettingError("--partners and --video need episodes to be played. Give --env instead.")
    if (options.episodes, options.max_steps) != (Playing.episodes, None):
        terminal.note("With --data no episodes are played, so --episodes and --max-steps are idle.")
    with terminal.quiet_stdout(), user_networks.offered(*options.network):
        data = options.reading.load(options.data)
        # The policy has its own spaces, so these are no guess to mention.
        obs_space, action_space = data.spaces()
        for note in data.replace(observation_space=obs_space, action_space=action_space).guesses():
            terminal.note(note)
        how: Any = {"seed": options.seed, "deterministic": not options.stochastic}
        how |= {"method": options.method, "unseen": options.unseen}
        # A slip in the last name is to show before the first policy's minutes are spent.
        policies = {name: opened(name) for name in options.policy}
        with warnings.catch_warnings():
            if len(policies) > 1:  # They are given below, under their policies' names.
                warnings.filterwarnings("ignore", "Don't trust")
            found = {
                n: tacit.estimate(policy, data, **how).to_dict() for n, policy in policies.items()
            }
    if len(found) > 1:
        _print_ranking(found, options.json)
    elif options.json:
        terminal.print_json(*found.values())
    else:
        terminal.print_rows(estimate_rows(*found.values()))


def _print_ranking(found: dict[str, dict[str, Any]], as_json: bool) -> None:
    if as_json:
        ranked = [{"policy": name, **found[name]} for name in by_lower_bound(found)]
        terminal.print_json({"policies": ranked})
    else:
        terminal.print_rows(ranking(found))
    for name, own in found.items():
        for doubt in own["doubts"]:
            warn(f"Don't trust the estimate of {name}. {doubt}")
