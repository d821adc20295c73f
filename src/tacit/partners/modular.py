"""Modular policies (Shih et al. 2021): a game's rules, apart from each partner's conventions."""

import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self, TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import spaces
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError, SpaceError
from tacit.core.settings import setting
from tacit.core.stacks import member, stacked
from tacit.core.storage import PathLike
from tacit.core.tracing import is_on
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.agents import as_policy
from tacit.nn import MLP, Policy, Torso
from tacit.nn.torsos import each
from tacit.nn.user_networks import UserNetwork
from tacit.partners import conditioned
from tacit.partners.conditioned import Features, PartnerConditioned, WithPartners, partners_of
from tacit.rl import Metrics, Problem
from tacit.rl.ppo import PPO, Samples, State, features_of

Part: TypeAlias = Literal["none", "task", "partners"]


class Modular(Torso):
    """With partner i, the logits are the task module's plus those of partner module i.

    Attributes:
        task: Maps features to logits. Its last hidden layer is the latent z.
        partners: Each maps z to logits. Their weights are stacked along a leading axis.
        known: The identity of each module's partner, unless the modules have been trained as one.
        task_logits: If False the task module gives z alone, and its logits count as zeros.
    """

    task: MLP
    partners: MLP
    known: Array | None
    task_logits: bool = eqx.field(static=True, default=True)

    def __call__(self, features: Array) -> Array:
        """For a partner who could be anyone, the modules count by their mean."""
        rules, conventions = self.logits(features)
        return rules + conventions.mean(axis=0)

    @property
    def count(self) -> int:
        return len(self.partners.biases[0])

    def logits(self, features: Array) -> tuple[Array, Array]:
        """The task module's, and each partner module's along a leading axis."""
        latent = self.task.latent(features)
        conventions = each(self.partners, latent)
        if not self.task_logits:
            return namespace(latent).zeros_like(conventions[0]), conventions
        return self.task.last_layer(latent), conventions

    def index(self, identity: int) -> int | None:
        """The number of this partner's module, if it has one."""
        known = [] if self.known is None else np.asarray(self.known).tolist()
        return known.index(identity) if identity in known else None

    def for_partner(self, identity: int | None) -> Self:
        """With that partner's module alone, if it has one.

        Another learner trains the modules' mean, after which they stand for no partner.
        """
        if identity is None:
            return dataclasses.replace(self, known=None)
        return self if (index := self.index(identity)) is None else self.only(index)

    def only(self, index: int) -> Self:
        partners, known = member((self.partners, self.known), slice(index, index + 1))
        return dataclasses.replace(self, partners=partners, known=known)


def join(task: Policy | PathLike, partners: Policy | PathLike) -> Policy:
    """The agent with the task module of one agent, and the partner modules of another."""
    policy, donor = as_policy(task), as_policy(partners)
    first, second = _modular(policy, "task module"), _modular(donor, "partner modules")
    if spaces.Frozen(policy.action_space) != spaces.Frozen(donor.action_space):
        raise SpaceError(
            f"The task module's actions are {policy.action_space}, and the partner modules' are "
            f"{donor.action_space}. Join agents of the same game."
        )
    check_latent(first.task, second.partners)
    return policy.replace(torso=dataclasses.replace(second, task=first.task))


def check_latent(task: MLP, partners: MLP) -> None:
    gives, takes = task.weights[-1].shape[0], partners.weights[0].shape[-2]
    if gives != takes:
        raise SettingError(
            f"The modules differ in size: the task module's z has {gives} numbers, and the "
            f"partner modules read {takes}. Train both with the same --hidden and --latent."
        )


def widths(network: MLP) -> tuple[int, ...]:
    """Of the hidden layers."""
    return tuple(bias.shape[-1] for bias in network.biases[:-1])


def partner_modules(
    task: MLP,
    hidden: Sequence[int],
    identities: Sequence[int],
    earlier: Modular | None,
    rng: np.random.Generator,
) -> MLP:
    """A module for each partner: the one that `earlier` has for it, or else a silent new one."""
    latent, outputs = task.weights[-1].shape
    found = []
    for identity in identities:
        if earlier is None or (index := earlier.index(identity)) is None:
            activation = task.activation if earlier is None else earlier.partners.activation
            found.append(MLP.create([latent, *hidden, outputs], rng, activation, 0.01))
            continue
        check_latent(task, earlier.partners)
        if widths(earlier.partners) != tuple(hidden):
            raise SettingError(
                f"The modules differ in size: the agent's partner modules have hidden layers of "
                f"{widths(earlier.partners)}, and new ones would have {tuple(hidden)}. Leave out "
                "--partner-hidden, or replace them all with --fresh partners."
            )
        found.append(member(earlier.partners, index))
    return stacked(found)


def _modular(policy: Policy, wanted: str) -> Modular:
    if not isinstance(policy.torso, Modular):
        raise SettingError(f"That policy has no {wanted} to give. Train it with modular-ppo.")
    return policy.torso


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
        "Default: 0.3, or 0 with one partner.",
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
        earlier, partners = _modules_of(problem.init), partners_of(problem)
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
            partner_hidden=self.hidden if earlier is None else widths(earlier.partners),
        )
        pulls = len(partners) > 1 and filled.task_logits
        filled = filled.fill(regularisation=0.3 if pulls else 0.0)
        filled._first_policy(problem, np.random.default_rng(0))  # Raises if the sizes differ.
        return PPO.resolve(filled, problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        return conditioned.first_state(self, self._first_policy(problem, rng), problem, rng)

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        return state.policy.sample(obs, key)

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        moved, metrics = super().update(state, batch, key, progress)
        if self.freeze == "none":
            return moved, metrics
        # They have no gradient, but a user's optimiser may still decay them.
        frozen = {self.freeze: getattr(state.policy.torso, self.freeze)}
        torso = dataclasses.replace(moved.policy.torso, **frozen)
        return moved._replace(policy=moved.policy.replace(torso=torso)), metrics

    def policy(self, state: State) -> Policy:
        agent: Any = state.policy
        return agent.plain(dataclasses.replace(agent.torso, known=agent.known))

    def _first_policy(self, problem: Problem, rng: np.random.Generator) -> _Agent:
        hidden = self.hidden if self.latent is None else (*self.hidden[:-1], self.latent)
        both = problem.observation_space, problem.action_space
        start, earlier = problem.init, _modules_of(problem.init)
        if start is None or self.fresh == "task":
            blank: Any = Policy.create(*both, hidden, rng, activation=self.activation)
            start, task = start or blank, blank.torso
            if self.network is not None:  # It gives z, and one more layer the logits.
                base = UserNetwork.create(self.network, start.encoder.size, hidden[-1], rng)
                last = MLP.create([hidden[-1], start.head.inputs], rng, self.activation, 0.01)
                task = dataclasses.replace(last, base=base)
        else:
            task = MLP.around(start.torso, start.head.inputs) if earlier is None else earlier.task
        identities = [partner.identity for partner in partners_of(problem)]
        kept = None if self.fresh == "partners" else earlier
        partners = partner_modules(task, self.partner_hidden or (), identities, kept, rng)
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
        if is_on(self.regularisation):
            total += self.regularisation * distance
        return total, {**metrics, "marginal_distance": distance}


def _modules_of(policy: Policy | None) -> Modular | None:
    return policy.torso if policy and isinstance(policy.torso, Modular) else None
