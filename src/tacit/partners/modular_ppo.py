"""Modular policies for conventions (Shih et al. 2021)."""

import dataclasses
from typing import Any, ClassVar, Literal, Self, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.errors import SettingError
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.nn.policy import Policy
from tacit.nn.torsos import MLP
from tacit.nn.user_networks import UserNetwork
from tacit.partners import modular
from tacit.partners.conditioned import (
    Features,
    PartnerConditioned,
    WithPartners,
    first_state,
    partners_of,
)
from tacit.partners.modular import Modular
from tacit.rl.algorithm import Metrics, Problem
from tacit.rl.ppo import PPO, Samples, State, features_of

Part: TypeAlias = Literal["none", "task", "partners"]


def marginal_distance(task: Array, combined: Array) -> Array:
    """The L1 distance from the task module's probabilities to their mean with each partner.

    Both are logits, whose last axes are (rows, choices, options). `combined` has a leading one.
    """
    gaps = jax.nn.softmax(task) - jax.nn.softmax(combined).mean(axis=0)
    return jnp.abs(gaps).sum(axis=(-2, -1)).mean()


class _Agent(PartnerConditioned):
    known: Array
    """The partners' identities. They are kept apart from the network, which is all weights."""

    def given(self, features: Features, mask: Array | None) -> Any:
        rules, conventions = self.torso.logits(features.rows)  # type: ignore[attr-defined]
        return self.head.distribution(rules + features.own(conventions), mask)


class ModularPPO(WithPartners[State], PPO):
    """Modular PPO: learn a game's rules once, and each partner's conventions apart from them."""

    regularisation: float | None = setting(
        None,
        "λ, which pulls the task module towards the mean of its play with each partner. "
        "Default: 0.5, or 0 with one partner.",
        at_least=0,
    )
    latent: int | None = setting(
        None, "The width of z, in place of the task module's last hidden layer.", at_least=1
    )
    partner_hidden: tuple[int, ...] | None = setting(
        None,
        "Widths of a partner module's hidden layers. Default: those of the starting agent's, or "
        "else as --hidden.",
        at_least=1,
    )
    task_logits: bool | None = setting(
        None, "Add the task module's logits. Default: yes, or as the starting agent does."
    )
    freeze: Part = setting("none", "The modules that don't change.")
    fresh: Part = setting("none", "The modules of the starting agent that begin anew.")
    warmup: int | None = setting(
        0, "Rounds in which only the critic learns; the policy then eases in.", at_least=0
    )

    metrics: ClassVar = {
        **PPO.metrics,
        "marginal_distance": "The L1 distance between the task module's own probabilities and "
        "their mean with each partner, which λ weights.",
    }

    def resolve(self, problem: Problem) -> Self:
        earlier, partners = _modular(problem.init), partners_of(problem)
        if problem.init is None and (self.freeze, self.fresh) != ("none", "none"):
            raise SettingError("--freeze and --fresh need an agent to start from. Give --init.")
        if self.freeze == self.fresh != "none":
            raise SettingError(
                f"Fresh {self.fresh} modules can't be frozen: they would stay blank."
            )
        if self.freeze == "task" and self.normalise:
            raise SettingError("A frozen task module keeps its normaliser. Leave out --normalise.")
        for partner in partners if self.freeze == "partners" else ():
            if earlier is None or earlier.index(partner.identity) is None:
                raise SettingError(
                    f"The agent has no module to freeze for the partner {partner.name}. Train "
                    "with that partner first."
                )
        filled = self.fill(
            task_logits=earlier is None or earlier.task_logits,
            partner_hidden=self.hidden if earlier is None else modular.widths(earlier.partners),
        )
        pulls = len(partners) > 1 and filled.task_logits
        filled = filled.fill(regularisation=0.5 if pulls else 0.0)
        filled._first_policy(problem, np.random.default_rng(0))  # Raises if the sizes differ.
        return PPO.resolve(filled, problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        return first_state(self, self._first_policy(problem, rng), problem, rng)

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        return state.policy.sample(obs, key)

    def policy(self, state: State) -> Policy:
        agent: Any = state.policy
        plain: Policy = agent.plain(dataclasses.replace(agent.torso, known=agent.known))
        return plain

    def _first_policy(self, problem: Problem, rng: np.random.Generator) -> _Agent:
        hidden = self.hidden if self.latent is None else (*self.hidden[:-1], self.latent)
        spaces = problem.observation_space, problem.action_space
        start, earlier = problem.init, _modular(problem.init)
        if start is None or self.fresh == "task":
            blank: Any = Policy.create(*spaces, hidden, rng, activation=self.activation)
            start, task = start or blank, blank.torso
            if self.network is not None:  # It gives z, and one more layer the logits.
                base = UserNetwork.create(self.network, start.encoder.size, hidden[-1], rng)
                last = MLP.create([hidden[-1], start.head.inputs], rng, self.activation, 0.01)
                task = dataclasses.replace(last, base=base)
        else:
            task = MLP.around(start.torso, start.head.inputs) if earlier is None else earlier.task
        identities = [partner.identity for partner in partners_of(problem)]
        kept = None if self.fresh == "partners" else earlier
        partners = modular.partner_modules(task, self.partner_hidden or (), identities, kept, rng)
        network = Modular(task, partners, None, bool(self.task_logits))
        return _Agent.around(start, network, known=np.array(identities, np.uint32))

    def _loss(
        self, policy: Any, networks: tuple[Any, MLP], samples: Samples
    ) -> tuple[Array, Metrics]:
        network, values, over = networks[0].torso, networks[1], policy.head.distribution
        features = features_of(policy, samples.inputs)
        if self.freeze != "none":
            held = jax.lax.stop_gradient(getattr(network, self.freeze))
            network = dataclasses.replace(network, **{self.freeze: held})
        rules, conventions = network.logits(features.rows)
        distribution = over(rules + features.own(conventions), samples.mask)
        total, metrics = self._objective(distribution, values(features)[:, 0], samples)

        combined = jax.vmap(lambda own: over(rules + own, samples.mask).logits)(conventions)
        distance = marginal_distance(over(rules, samples.mask).logits, combined)
        if self.regularisation:
            total += self.regularisation * distance
        return total, {**metrics, "marginal_distance": distance}


def _modular(policy: Policy | None) -> Modular | None:
    return policy.torso if policy and isinstance(policy.torso, Modular) else None
