"""Soft actor-critic that is conditioned on a goal: the weights, and any limit."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from gymnasium.spaces import Box

from tacit.core import trees
from tacit.core.arrays import Array, namespace
from tacit.core.errors import SettingError
from tacit.core.modules import Module
from tacit.core.objectives import scales, shares
from tacit.core.settings import MOST, setting
from tacit.core.stacks import either
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.nn import MLP, Architecture, Encoder, Policy
from tacit.nn.encoder import Normaliser
from tacit.rl import Cadence, Inputs, Metrics, OptState, Problem, optimiser, sac
from tacit.rl.algorithm import VectorRewards
from tacit.rl.critic import polyak_update
from tacit.rl.loop import Loop
from tacit.rl.sac import SAC
from tacit.tradeoffs.constants import working_range
from tacit.tradeoffs.goals import (
    GoalConditioned,
    Goals,
    GoalSeeking,
    draw_goals,
    follow_episodes,
    with_inputs,
)

_RISK_WEIGHT = 5.0
"""The policy's loss for each unit of log-odds by which an action's risk is too high."""


class GoalActor(GoalConditioned):
    """A policy whose network reads the goal after the observation.

    Attributes:
        sizes: Of each objective's rewards. The network reads weights as shares of these, so that
            objectives of any size have an equal part of its range.
    """

    policy: Policy
    sizes: Array
    has_limits: bool = eqx.field(static=True)

    @property
    def constrained(self) -> bool:
        return self.has_limits

    def at(self, goal: Goals) -> Policy:
        weights = goal.weights * self.sizes / scales(self.objectives)
        inputs = goal._replace(weights=weights / weights.sum()).inputs(self.constrained)
        return self.policy.replace(torso=with_inputs(self.policy.torso, inputs))  # type: ignore[arg-type]

    def rescaled(self, goal: Goals) -> Goals:
        weights = goal.weights / self.sizes * scales(self.objectives)
        return goal._replace(weights=weights / weights.sum())


class _WithGoal(Module):
    """An encoder of pairs: an observation, and the inputs that stand for a goal."""

    own: Encoder
    extra: int = eqx.field(static=True)

    def __getattr__(self, name: str) -> Any:
        if name in ("images", "side"):
            return getattr(self.own, name)
        raise AttributeError(name)

    @property
    def size(self) -> int:
        return self.own.size + self.extra

    def __call__(self, pair: tuple[Tree, Array]) -> Array:
        return namespace(pair[1]).concatenate([self.own(pair[0]), pair[1]], axis=1)

    def latest(self, pair: tuple[Tree, Array]) -> Tree:
        return self.own.latest(pair[0])

    def updated(self, obs: Tree) -> Self:
        """It takes observations alone, as the replay holds them."""
        return type(self)(self.own.updated(obs), self.extra)


class Risks(NamedTuple):
    """A critic with an output for each objective: the log-odds of ending beyond its limit."""

    online: MLP
    target: MLP
    opt_state: OptState


class State(NamedTuple):
    """The learner's replay has steps, each with its episode's returns up to its end and its goal.

    Attributes:
        ranges: An agent that has only the ranges of the limits.
        goals: The goal of each environment's episode.
        returns: The returns of each of those episodes so far.
        ended: Whether any episode has, and so given the limits a range.
        falling: Whether an objective's rewards are never positive, so a broken limit stays broken.
    """

    learner: sac.State
    risks: Risks | None
    ranges: GoalActor
    goals: Goals
    returns: Array
    ended: Array
    falling: Array


class _Relabelled(NamedTuple):
    """The replay as SAC reads it. Half of each minibatch has new goals, and half its own.

    A step with a new goal doesn't lead to the next one's observation, so its target takes one
    reward, and none that was earned for another goal.
    """

    buffer: Buffer
    spare: Goals
    sizes: Array
    constrained: bool

    @property
    def size(self) -> Array:
        return self.buffer.size

    def draw(self, key: jax.Array, *shape: int) -> Array:
        return self.buffer.draw(key, *shape)

    def __getitem__(self, rows: Array) -> Transitions:
        steps, _, own = self.buffer[rows]
        column = jnp.arange(rows.shape[-1])
        spare = trees.take(self.spare, (rows + column) % len(self.spare.weights))
        goals = either(column[:, None] % 2 == 0, own, spare)
        reward = (goals.weights * steps.reward / self.sizes).sum(axis=-1)
        return _towards(steps, goals.inputs(self.constrained))._replace(reward=reward)


class _Scaling(Loop):
    """It first finds the range in which unbounded actions lie."""

    def start(self) -> None:
        assert self.problem.env is not None
        self.problem = self.problem.replace(action_space=working_range(self.problem.env, self.seed))
        super().start()

    @classmethod
    def batches(cls, algorithm: Any, problem: Problem) -> bool:
        space: Any = problem.action_space
        return space.is_bounded() and super().batches(algorithm, problem)


class GoalSAC(GoalSeeking, SAC):
    """Goal-conditioned SAC: one policy with continuous actions for every weighting and ceiling."""

    weights: tuple[float, ...] = setting(
        (), "Those of the run's own policy. Default: equal ones.", at_least=0
    )
    updates: int = setting(
        128, "The critics' gradient updates in a round.", at_least=1, at_most=MOST
    )
    n_step: int = setting(
        1, "Steps of real rewards in a target under the episode's own goal.", at_least=1, at_most=64
    )
    points: int = setting(
        32, "Evenly spread goals at which the front is measured.", at_least=2, at_most=100_000
    )
    midpoints: int = setting(
        16, "Further goals, put where that front has gaps.", at_least=0, at_most=10_000
    )

    inputs: ClassVar = Inputs(env=True, reward=True)
    action_spaces: ClassVar = (Box,)
    vector_rewards: ClassVar[VectorRewards] = "only"
    trainer: ClassVar = _Scaling
    sections: ClassVar = ("front",)
    metrics: ClassVar = SAC.metrics | {"risk_loss": "The loss of the limits' critic."}

    def resolve(self, problem: Problem) -> Self:
        shares(self.weights or None, problem.objectives)
        if problem.init is not None:
            raise SettingError(
                "GoalSAC can't start from a policy, which reads no goal. Leave out --init."
            )
        if self.overlap:
            raise SettingError("GoalSAC draws goals as it updates, so it can't --overlap.")
        return SAC.resolve(self.fill(entropy=-1.0), problem)  # More noise blurs nearby goals.

    def cadence(self, problem: Problem) -> Cadence:
        return super().cadence(problem)._replace(steps=50_000)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:  # type: ignore[override]
        env: Any = problem.env
        count, envs = len(problem.objectives), self.cadence(problem).envs
        goals = Goals.from_cube(rng.random((envs, 2 * count), np.float32), self.constrained)
        own = Encoder.create(problem.observation_space)
        encoder: Any = _WithGoal(own, goals.inputs(self.constrained).shape[1])
        step = problem.blank_step(count)._replace(truncated=np.zeros(1, bool))
        learner = self.first_state(
            problem, encoder, (step, step.reward, trees.take(goals, [0])), rng
        )
        risks = None
        if self.constrained:
            architecture = Architecture(self.hidden, "relu", self.critic_network)
            network = architecture.build(
                encoder, count, rng, 0.01, learner.critic.action_encoder.size
            )
            risks = Risks(network, network, optimiser.init(network, self.optimiser))
        nothing: Any = None
        ranges = GoalActor(
            **GoalConditioned.declared_by(problem.objectives),
            policy=nothing,
            sizes=None,
            has_limits=self.constrained,
        )
        returns, learner = (
            np.zeros((envs, count), np.float32),
            learner._replace(rewards=Normaliser.create(count)),
        )
        return State(learner, risks, ranges, goals, returns, np.False_, env.reward_space.high <= 0)

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:  # type: ignore[override]
        inputs = state.goals.inputs(self.constrained)[: len(trees.leaves(obs)[0])]
        return super().behaviour_policy(state.learner).sample((obs, inputs), key)

    def update(  # type: ignore[override]
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        own_key, spare_key, risk_key, learn_key = jax.random.split(key, 4)
        state, figures = self._remembered(state, batch, own_key), {}
        learner, spare = state.learner, draw_goals(spare_key, 8 * self.batch + 1, state.ranges)
        if self.constrained:
            state, figures["risk_loss"] = self._fit_risks(state, risk_key, progress)

        def penalty(policy: Policy, key: jax.Array) -> tuple[Array, Metrics]:
            assert state.risks is not None
            steps, _, goals = self._limited(state, key, self.batch)
            logits = _risk(
                state, state.risks.online, steps.observation, policy.mode(steps.observation)
            )
            excess = jax.nn.relu(logits - jnp.log(self.risk / (1 - self.risk)))
            return _RISK_WEIGHT * (excess * goals.limited).sum(axis=1).mean(), {}

        replay: Any = _Relabelled(learner.replay, spare, _sizes(learner), self.constrained)
        learnt, metrics = self.learn(
            learner._replace(replay=replay),
            batch,
            learn_key,
            progress,
            lambda steps: (steps.reward, {}),
            penalty if self.constrained else None,
        )
        return state._replace(learner=learnt._replace(replay=learner.replay)), metrics | figures

    def agent(self, state: State) -> GoalActor:
        policy: Any = super().policy(state.learner)
        policy = policy.replace(encoder=policy.encoder.own)
        return dataclasses.replace(state.ranges, policy=policy, sizes=_sizes(state.learner))

    def policy(self, state: State) -> Policy:  # type: ignore[override]
        weights = shares(self.weights or None, state.ranges.objectives)
        return self.agent(state).at(Goals(weights, 0 * weights, weights < 0))

    behaviour_policy = policy  # type: ignore[assignment]

    def _remembered(self, state: State, batch: Transitions, key: jax.Array) -> State:
        steps, (horizon, width) = batch.flattened(), batch.ended.shape
        goals = trees.take(state.goals, np.tile(np.arange(width), horizon))
        state, ranges, totals = follow_episodes(state, state.ranges, batch, key)
        learner = self.adapted(state.learner, steps)
        learner = learner._replace(replay=learner.replay.add((steps, totals, goals)))
        return state._replace(learner=learner, ranges=ranges)

    def _limited(
        self, state: State, key: jax.Array, count: int
    ) -> tuple[Transitions, Array, Goals]:
        """Replayed steps under new goals that all have a limit, and the returns up to them."""
        (rows_key, goals_key), replay = jax.random.split(key), state.learner.replay
        steps, totals, _ = replay[replay.draw(rows_key, count)]
        goals = draw_goals(goals_key, count, state.ranges, share_limited=1)
        return _towards(steps, goals.inputs(True)), totals, goals

    def _fit_risks(self, state: State, key: jax.Array, progress: Array) -> tuple[State, Array]:
        risks: Any = state.risks
        policy = super().behaviour_policy(state.learner)

        def loss(network: MLP, key: jax.Array) -> Array:
            steps, totals, goals = self._limited(state, key, self.batch)
            broken, after = totals < state.ranges.floors(goals.tightness), steps.next_observation
            later = jax.nn.sigmoid(_risk(state, risks.target, after, policy.mode(after)))
            wanted = jnp.where(steps.ended[:, None] | (broken & state.falling), broken, later)
            logits = _risk(state, network, steps.observation, steps.action)
            errors = optax.sigmoid_binary_cross_entropy(logits, wanted)
            return (errors * goals.limited).sum(axis=1).mean()

        keys, rate = (
            jax.random.split(key, self.updates),
            self.learning_rate * (1 - progress * self.anneal),
        )
        online, opt_state, mean = optimiser.descend(
            loss, risks.online, risks.opt_state, keys, rate=rate
        )
        target = polyak_update(risks.target, online, self.target_rate, self.updates)
        return state._replace(risks=Risks(online, target, opt_state)), mean


def _towards(steps: Transitions, goal_inputs: Array) -> Transitions:
    obs, next_obs = ((each, goal_inputs) for each in (steps.observation, steps.next_observation))
    return steps._replace(observation=obs, next_observation=next_obs)


def _sizes(learner: sac.State) -> Array:
    """The spread of each objective's rewards, unless that is slight beside their mean."""
    size = (learner.rewards.variance + (learner.rewards.mean / 10) ** 2) ** 0.5
    return namespace(size).where(size > 0, size, np.float32(1))


def _risk(state: State, network: MLP, obs: Tree, actions: Array) -> Array:
    return network(state.learner.critic.inputs(obs, actions))
