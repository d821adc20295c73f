"""A new task's reward from features that related tasks share, and a discriminator's correction.

*r*(*s*, *a*) = τ·log π₀(*a* | *s*) + clip(logit *D*(*s*, *a*), ±*b*). Here π₀ is the blend of
the related tasks' clones that best explains the demonstrations: in maximum entropy IRL, log π is
the advantage, and so a reward that has that expert as its optimum. The second is GAIL's, and
learns in the new task's own dynamics what the blend gets wrong there.
"""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, seeds, spaces
from tacit.core.arrays import Array
from tacit.core.settings import MOST, setting
from tacit.core.trees import Tree
from tacit.core.wording import warn
from tacit.data import padding
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, absorbing_logit
from tacit.imitation.gail import GAILReward
from tacit.inverse import clones
from tacit.inverse.related import RELATED, all_episodes, check_demonstrations
from tacit.nn import Policy, Reward
from tacit.report.section import Outcome, Rows, Section
from tacit.rl import Constant, Inputs, Metrics, Problem

_MOST_STEPS, _MOST_EPISODES = 8192, 100
_UNLIKE = 1.0
"""By how many nats a step a new task must be less likely than nearly all related episodes."""
_DOUBT = (
    "The demonstrations are unlike the related tasks': no blend of those explains their actions. "
    "Add related tasks that are nearer to this one, or learn it by itself with airl."
)


class GuidedReward(Reward):
    """τ·log π₀(*a* | *s*) + clip(network, ±`leeway`), where π₀ is the `guide`."""

    guide: Policy = eqx.field(kw_only=True)
    temperature: Array = eqx.field(kw_only=True)
    leeway: Array = eqx.field(kw_only=True)

    def of_steps(self, obs: Tree, actions: Array) -> Array:
        correction = super().of_steps(obs, actions).clip(-self.leeway, self.leeway)
        actions = spaces.clip(self.guide.action_space, actions)
        return self.temperature * self.guide.log_prob(obs, actions) + correction


class Guide(NamedTuple):
    """`level` is the related steps' mean log-probability under their own tasks' clones."""

    policy: Policy
    blend: Array
    leeway: Array
    level: Array
    fits: Array


class State(NamedTuple):
    """That of `Adversarial`, with the guide."""

    learner: Any
    encoder: Any
    action_encoder: Any
    weights: Any
    opt_state: Any
    replay: Any
    reservoir: Any
    expert: Any
    guide: Constant[Guide]


class SharedIRL(Adversarial):
    """Shared IRL: blend what related tasks have in common into a new task's reward."""

    features: tuple[int, ...] = setting(
        (128, 128), "Widths of the layers that the tasks share.", at_least=1
    )
    cloning_updates: int = setting(
        5000, "The updates in which those are learnt.", at_least=1, at_most=MOST
    )
    temperature: float = setting(0.25, "The weight of the blend in the reward.", above=0)
    leeway: float = setting(
        0.5,
        "The most that the discriminator adds to the reward or takes from it, times the square "
        "root of the number of the new task's demonstrations.",
        at_least=0,
    )

    inputs: ClassVar = Inputs(env=True, data=True, own=(RELATED,))
    sections: ClassVar = ("learning", "blend")

    @property
    def reward_model(self) -> GAILReward:
        return GAILReward("logit")

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        check_demonstrations(self, problem)
        if problem.data is not None:
            return super().prepare(problem)
        # With no demonstration of its own, the new task is what suits all the others best.
        pooled = problem.replace(data=Episodes.concatenate(all_episodes(problem)))
        return self.replace(leeway=0.0).prepare(pooled)

    def resolve(self, problem: Problem) -> Self:
        """The learner is to start from the blend, for which a blank stands in."""
        blank = self._blank(problem, seeds.generator(0, "blank"))
        return super().resolve(problem.replace(init=problem.init or blank))

    def init(self, problem: Problem, rng: np.random.Generator) -> Any:
        *related, shown = all_episodes(problem)
        found = clones.clone(self._blank(problem, rng), related, self.cloning_updates, rng)
        blend = clones.blend(found, shown, rng)
        policy = arrays.to_host(found.blended(blend))
        levels = [
            _log_probs(arrays.to_host(found.blended(one_hot)), own)
            for one_hot, own in zip(np.eye(len(related), dtype="f4"), related, strict=True)
        ]
        usual = np.concatenate(levels)
        fits = _log_probs(policy, shown).mean() > np.quantile(usual, 0.02) - _UNLIKE
        leeway = np.float32(self.leeway * math.sqrt(len(shown)))
        state = super().init(problem.replace(init=problem.init or policy), rng)
        return State(*state, Constant(Guide(policy, blend, leeway, np.float32(usual.mean()), fits)))

    def relabel(self, state: Any, steps: Transitions) -> tuple[Array, Metrics]:
        absorbing, steps = self._absorbing_reward(state), steps.unmasked()
        rewards = self._reward_of_steps(state).of_steps(steps.observation, steps.action)
        rewards += steps.terminated * self.value_after_end(jnp.minimum(absorbing, rewards))
        return rewards, {"learnt_reward": rewards.mean(), "absorbing_reward": absorbing}

    def reward(self, state: Any) -> Reward:
        terminal = self.value_after_end(self._absorbing_reward(state))
        ending: dict[str, Any] = {"terminal": terminal, "gamma": self.gamma, "endings": True}
        return dataclasses.replace(self._reward_of_steps(state), **ending)

    def _absorbing_reward(self, state: Any) -> Array:
        guide: Guide = state.guide.value
        correction = absorbing_logit(state.weights).clip(-guide.leeway, guide.leeway)
        return self.temperature * guide.level + correction

    def _reward_of_steps(self, state: Any) -> Reward:
        guide: Guide = state.guide.value
        return GuidedReward(
            state.encoder,
            state.action_encoder,
            state.weights.networks[0],
            np.float32(0),
            guide=guide.policy,
            temperature=jnp.float32(self.temperature),
            leeway=guide.leeway,
        )

    def _blank(self, problem: Problem, rng: np.random.Generator) -> Policy:
        steps = Sampler.of(Episodes.concatenate(all_episodes(problem)), problem.history)
        examples = steps.all(_MOST_STEPS)[:2]
        options = {"activation": "relu", "log_std": -0.5, "examples": examples}
        return self.new_policy(problem, self.features, rng, **options)


class BlendSection(Section):
    def conclude(self, outcome: Outcome) -> dict[str, Any]:
        guide: Guide = outcome.state.guide.value
        warn(doubt := None if guide.fits else _DOUBT)
        return {"blend": guide.blend.tolist(), "unlike_related": bool(doubt)}

    def verdict(self, result: Mapping[str, Any]) -> str | None:
        return _DOUBT if result.get("unlike_related") else None

    def headline(self, result: Mapping[str, Any]) -> Rows:
        weights = ", ".join(f"{weight:.2f}" for weight in result.get("blend", ()))
        return [("related tasks' weights", weights)] if weights else []


def _log_probs(policy: Policy, data: Episodes) -> np.ndarray:
    """The mean over the steps of each of the first episodes."""
    steps = Sampler.of(data := data[:_MOST_EPISODES], policy.history).all()
    rows = steps.observation, steps.action
    each = np.asarray(policy.log_prob(*padding.repeated(rows, padding.capacity(rows))))[
        : data.steps
    ]
    means: np.ndarray = np.add.reduceat(each, data.starts) / data.lengths
    return means
