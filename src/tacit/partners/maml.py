"""First-order MAML (Finn et al. 2017) over a pool of partners."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core.arrays import Array
from tacit.core.settings import setting
from tacit.core.stacks import either, stacked
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.nn import Policy, Torso
from tacit.partners import conditioned
from tacit.partners.conditioned import (
    Features,
    PartnerConditioned,
    WithPartners,
    check_plain,
    partners_of,
)
from tacit.rl import Cadence, Metrics, OptState, Problem, optimiser, ppo
from tacit.rl.ppo import PPO


class Weights(NamedTuple):
    """With partner i, the network's weights are `start + shifts[i]`."""

    start: Torso
    shifts: Torso


class _Agent(PartnerConditioned):
    adapting: Array
    """Whether this round trains the shifts, and not the start."""

    def given(self, features: Features, mask: Array | None) -> Any:
        network: Any = self.torso
        held = jax.lax.stop_gradient(network)
        start = either(self.adapting, held.start, network.start)
        adapted = jax.tree.map(jnp.add, start, either(self.adapting, network.shifts, held.shifts))
        outputs = jax.vmap(lambda own: own(features.rows))(adapted)
        return self.head.distribution(features.own(outputs), mask)


class State(NamedTuple):
    learner: ppo.State
    outer_opt_state: OptState


class MAML(WithPartners[State]):
    """First-order MAML: learn the policy that one round of PPO best adapts to each partner.

    Rounds take turns. The first adapts to every partner from the same start. The second plays the
    adapted policies, and applies their gradients to the start.
    """

    learner: PPO = setting(PPO(), "The learner of both kinds of round.")

    metrics: ClassVar = PPO.metrics

    def resolve(self, problem: Problem) -> Self:
        check_plain(self.learner)
        return self.replace(learner=self.learner.fill(warmup=0).resolve(problem))

    def cadence(self, problem: Problem) -> Cadence:
        return self.learner.cadence(problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        start = self.learner.init(problem, rng).policy.for_partner(None)
        still = jax.tree.map(np.zeros_like, start.torso)
        weights = Weights(start.torso, stacked([still] * len(partners_of(problem))))
        agent = _Agent.around(start, weights, adapting=np.True_)
        learner = conditioned.first_state(self.learner, agent, problem, rng)
        return State(learner, learner.opt_state)

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        return state.learner.policy.sample(obs, key)

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        learner, metrics = self.learner.update(state.learner, batch, key, progress)
        agent: Any = learner.policy
        (start, shifts), adapting = agent.torso, agent.adapting
        # Each adaptation begins as a new run would: with no shifts, and no memory in Adam.
        for_outer = (shifts, state.outer_opt_state)
        blank = optimiser.restarted(learner.opt_state, (agent.params, learner.critic.network))
        shifts, opt_state = either(
            adapting, for_outer, (jax.tree.map(jnp.zeros_like, shifts), blank)
        )
        outer_opt_state = either(adapting, state.outer_opt_state, learner.opt_state)
        policy = agent.replace(torso=Weights(start, shifts), adapting=~adapting)
        return State(learner._replace(policy=policy, opt_state=opt_state), outer_opt_state), metrics

    def policy(self, state: State) -> Policy:
        agent: Any = state.learner.policy
        return agent.plain(agent.torso.start)
