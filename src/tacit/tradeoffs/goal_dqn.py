"""Goal-conditioned DQN, with and without constraints (Colas et al. 2021)."""

import dataclasses
import math
from typing import Any, ClassVar, Literal, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from tacit.core import spaces
from tacit.core.arrays import Array, in_blocks
from tacit.core.errors import SettingError
from tacit.core.objectives import shares
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.envs.factory import objectives_of
from tacit.nn import MLP, Architecture, CategoricalHead, Policy, WholeNumberEncoder
from tacit.rl import Metrics, OptState, Problem, optimiser, td_target
from tacit.rl.algorithm import VectorRewards
from tacit.rl.q_learning import ActionValues, Learning, QLearner, legal, of_action
from tacit.rl.returns import n_step_transitions
from tacit.tradeoffs.goals import GoalAgent, Goals, GoalSeeking, draw_goals, follow_episodes

_LONGEST_TARGET, _STEPS_FOR_EACH = 8, 50


class State(NamedTuple):
    """The agent, and what it learns from.

    Attributes:
        replay: Steps, each with its episode's returns up to its end.
        goals: The goal of each environment's episode.
        returns: The returns of each of those episodes so far.
        ended: Whether any episode has, and so given the limits a range.
        falling: Whether an objective's rewards are never positive, so a broken limit stays broken.
    """

    agent: GoalAgent
    learning: Learning
    target_risks: tuple[MLP, ...]
    risk_opt_state: OptState
    replay: Buffer
    goals: Goals
    returns: Array
    ended: Array
    falling: Array
    epsilon: Array


class TDTargets(NamedTuple):
    features: Array
    goals: Goals
    codes: Array
    values: Array
    risks: list[Array]


class GoalDQN(GoalSeeking, QLearner[State]):
    """Goal-conditioned DQN: one agent for every weighting of the objectives, and every ceiling."""

    guard: Literal["probability", "count"] = setting(
        "probability",
        "What a limit's critic learns: the chance of ending beyond it, or as published, the "
        "number of steps beyond it, which must stay below one.",
    )
    conditioned: bool = setting(
        True,
        "The values see the goal, and bootstrap from the action that it picks. Otherwise, as "
        "published, each bootstraps from its own best action.",
    )
    n_step: int | Literal["auto"] = setting(
        "auto",
        f"Steps of real rewards in a target. `auto` takes one for every {_STEPS_FOR_EACH} in the "
        f"mean episode, up to {_LONGEST_TARGET}, and only one if compiled or constrained.",
        at_least=1,
        at_most=64,
    )

    vector_rewards: ClassVar[VectorRewards] = "only"
    sections: ClassVar = ("front",)
    compiled_steps: ClassVar = 4_000_000
    host_steps: ClassVar = 150_000
    metrics: ClassVar = QLearner.metrics | {"risk_loss": "The loss of the limits' critics."}

    def resolve(self, problem: Problem) -> Self:
        assert problem.env is not None
        objectives_of(problem.env)
        if self.constrained and self.n_step not in (1, "auto"):
            raise SettingError("A limit's critic looks one step ahead. Leave out --n-step.")
        is_short = (problem.env.time_limit or math.inf) <= 2 * _STEPS_FOR_EACH
        is_one = is_short or self.constrained or problem.env.compiled is not None
        resolved = super().resolve(problem)
        return resolved.replace(n_step=1) if self.n_step == "auto" and is_one else resolved

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        env: Any = problem.env
        objectives, envs = problem.objectives, self.cadence(problem).envs
        encoder = WholeNumberEncoder.create(problem.observation_space)
        head, count = CategoricalHead(spaces.Frozen(problem.action_space)), len(objectives)
        goal_size = count * (3 if self.constrained else 1)
        architecture = Architecture(self.hidden, network=self.network)
        values = ActionValues.create(
            encoder, architecture, rng, actions=head.inputs, objectives=count, goal_size=goal_size
        )
        limited = objectives if self.constrained else ()
        risks = tuple(architecture.build(encoder, head.inputs, rng, 0.0, 1) for _ in limited)
        tolerance = 1 if self.guard == "count" else math.log(self.risk / (1 - self.risk))
        guard = {
            "risks": risks,
            "tolerance": np.float32(tolerance),
            **GoalAgent.declared_by(objectives),
        }
        agent = GoalAgent(
            encoder=encoder, head=head, values=values, conditioned=self.conditioned, **guard
        )
        step = problem.blank_step(count)
        return State(
            agent,
            Learning.of(values, envs, self.optimiser),
            risks,
            optimiser.init(risks, self.optimiser),
            self.empty_replay((step, step.reward)),
            Goals.from_cube(rng.random((envs, 2 * count), np.float32), self.constrained),
            np.zeros((envs, count), np.float32),
            np.False_,
            env.reward_space.high <= 0,
            np.float32(1),
        )

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        agent, features = state.agent, state.agent.encoder(obs)
        scores, _ = agent.assess(features, Goals(*(part[: len(features)] for part in state.goals)))
        mask = spaces.action_mask(agent.encoder.latest(obs), agent.head.space)
        return self.explore(scores, mask, agent.head, state.epsilon, key)

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        own_key, rows_key, goals_key = jax.random.split(key, 3)
        state, size = self._remembered(state, batch, own_key), self.updates * self.batch
        # What an action leads to doesn't depend on the goal, so any step can serve any goal.
        rows = self._drawn(state.replay, rows_key, size, stride=batch.ended.shape[1])
        goals = draw_goals(goals_key, size, state.agent)
        targets = in_blocks(lambda block: self._td_targets(state, *block), (*rows, goals))

        inputs = state.agent.value_inputs(targets.features, targets.goals)
        learning = state.learning.adapted(batch, targets.values, self.gamma)
        learning, loss = self.fit(learning, inputs, targets.codes, targets.values, progress)
        agent = dataclasses.replace(state.agent, values=learning.online)
        state = state._replace(agent=agent, learning=learning, epsilon=self.epsilon_at(progress))
        metrics = {"value_loss": loss, "epsilon": state.epsilon}
        if self.constrained:
            state, metrics["risk_loss"] = self._fit_risks(state, targets, progress)
        return state, metrics

    def agent(self, state: State) -> GoalAgent:
        return state.agent

    def policy(self, state: State) -> Policy:
        """At equal weights, with no limit."""
        weights = shares(None, state.agent.objectives)
        return state.agent.at(Goals(weights, 0 * weights, weights < 0))

    def _remembered(self, state: State, batch: Transitions, key: jax.Array) -> State:
        state, agent, totals = follow_episodes(state, state.agent, batch, key)
        steps = batch.flattened()
        agent = dataclasses.replace(agent, encoder=agent.encoder.updated(steps.observation))
        return state._replace(agent=agent, replay=state.replay.add((steps, totals)))

    def _drawn(
        self, replay: Buffer, key: jax.Array, count: int, stride: int
    ) -> tuple[Transitions, Array, Array]:
        """Replayed stretches, each as one step, with the discount after it and its first totals.

        Their later actions served other goals, which biases a target. But in long episodes one
        action matters little, and one-step targets drown its worth in their overestimates.
        """
        longest = most = self.n_step
        if longest == "auto":
            episodes = replay.rows[0].ended.sum() + 1
            longest, most = _LONGEST_TARGET, replay.size // (episodes * _STEPS_FOR_EACH)
        rows = replay.draw(key, count) + stride * np.arange(longest)[:, None]
        steps, totals = replay[rows % replay.size]
        return *n_step_transitions(steps, self.gamma, most), totals[0]

    def _td_targets(
        self, state: State, steps: Transitions, discounts: Array, totals: Array, goals: Goals
    ) -> TDTargets:
        """The targets of some steps under these goals."""
        agent, next_obs = state.agent, state.agent.encoder(steps.next_observation)
        mask = spaces.action_mask(agent.encoder.latest(steps.next_observation), agent.head.space)
        scores, risks = agent.assess(next_obs, goals)
        inputs = agent.value_inputs(next_obs, goals)
        table = state.learning.target(inputs)
        if self.conditioned:
            ahead = of_action(table, legal(scores, mask).argmax(axis=1))
        else:
            own_best = jax.vmap(legal, (1, None), 1)(agent.values(inputs), mask).argmax(axis=2)
            ahead = jax.vmap(of_action, 1, 1)(table, own_best)
        values = td_target(steps.reward, ahead, steps.terminated[:, None], discounts[:, None])

        broken, risk_targets = totals < agent.floors(goals.tightness), []
        for i, risk_inputs in enumerate(agent.risk_inputs(next_obs, goals)):
            safest = legal(-risks[i], mask).argmax(axis=1)
            later = of_action(state.target_risks[i](risk_inputs), safest)
            if self.guard == "count":
                risk_targets.append(broken[:, i] + jnp.where(steps.ended, 0, later))
            else:
                decided = steps.ended | (broken[:, i] & state.falling[i])
                risk_targets.append(jnp.where(decided, broken[:, i], jax.nn.sigmoid(later)))
        features, codes = agent.encoder(steps.observation), agent.head.encode(steps.action)
        return TDTargets(features, goals, codes, values, risk_targets)

    def _fit_risks(self, state: State, targets: TDTargets, progress: Array) -> tuple[State, Array]:
        error = optax.huber_loss if self.guard == "count" else optax.sigmoid_binary_cross_entropy

        def loss(critics: tuple[MLP, ...], rows: tuple[Any, ...]) -> tuple[Array, Array]:
            inputs, codes, wanted = rows
            each = zip(critics, inputs, wanted, strict=True)
            total = sum(error(of_action(c(x), codes), y).mean() for c, x, y in each)
            return total, total / len(critics)

        inputs = state.agent.risk_inputs(targets.features, targets.goals)
        minibatches = optimiser.minibatches((inputs, targets.codes, targets.risks), self.updates)
        risks, opt_state, mean = optimiser.descend(
            loss, state.agent.risks, state.risk_opt_state, minibatches, rate=self.rate(progress)
        )
        agent = dataclasses.replace(state.agent, risks=risks)
        target_risks = self.polyak(state.target_risks, risks)
        state = state._replace(agent=agent, target_risks=target_risks, risk_opt_state=opt_state)
        return state, mean
