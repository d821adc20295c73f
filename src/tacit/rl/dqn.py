"""Double deep Q-learning (Mnih et al. 2015, van Hasselt et al. 2016)."""

from typing import ClassVar, NamedTuple

import jax
import numpy as np

from tacit.core import spaces
from tacit.core.arrays import Array, in_blocks
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.nn import Architecture, CategoricalHead, Encoder, Policy, WholeNumberEncoder
from tacit.rl.algorithm import Metrics, Problem, RewardFn
from tacit.rl.critic import td_target
from tacit.rl.q_learning import ActionValues, Learning, QLearner, legal, of_action
from tacit.rl.weighted import Weighted

_WHOLE = np.ones(1, np.float32)


class State(NamedTuple):
    encoder: Encoder
    head: CategoricalHead
    learning: Learning
    replay: Buffer
    epsilon: Array


class DQN(QLearner[State], Weighted[State]):
    """Double DQN: learn from a reward, or from one weighting of several, with discrete actions."""

    compiled_steps: ClassVar = 1_000_000

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        encoder = WholeNumberEncoder.create(problem.observation_space)
        head = CategoricalHead(spaces.Frozen(problem.action_space))
        architecture = Architecture(self.hidden, network=self.network)
        values = ActionValues.create(encoder, architecture, rng, actions=head.inputs)
        replay = self.empty_replay(problem.blank_step(1))
        learning = Learning.of(values, self.cadence(problem).envs, self.optimiser)
        return State(encoder, head, learning, replay, np.float32(1))

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        scores = state.learning.online.scores(state.encoder(obs), _WHOLE)
        mask = spaces.action_mask(state.encoder.latest(obs), state.head.space)
        return self.explore(scores, mask, state.head, state.epsilon, key)

    def update_with(
        self, reward_fn: RewardFn, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        """Every old step is learnt from again, with today's reward."""
        rewards, figures = reward_fn(batch.flattened())
        state, metrics = self.update(
            state, batch._replace(reward=rewards), key, progress, reward_fn
        )
        return state, metrics | figures

    def update(
        self,
        state: State,
        batch: Transitions,
        key: jax.Array,
        progress: Array,
        reward_fn: RewardFn | None = None,
    ) -> tuple[State, Metrics]:
        batch = batch._replace(reward=batch.reward.reshape(*batch.ended.shape, 1))
        new = batch.flattened()
        encoder, replay = state.encoder.updated(new.observation), state.replay.add(new)
        online, target, *_ = state.learning

        def td_targets(steps: Transitions) -> tuple[Array, Array, Array]:
            next_obs = encoder(steps.next_observation)
            mask = spaces.action_mask(encoder.latest(steps.next_observation), state.head.space)
            best = legal(online.scores(next_obs, _WHOLE), mask).argmax(axis=1)
            ahead = of_action(target(next_obs), best)
            targets = td_target(steps.reward, ahead, steps.terminated[:, None], self.gamma)
            return encoder(steps.observation), state.head.encode(steps.action), targets

        drawn = replay[replay.draw(key, self.updates * self.batch)]
        if reward_fn is not None:
            drawn = drawn._replace(reward=reward_fn(drawn)[0][:, None])
        inputs, codes, targets = in_blocks(td_targets, drawn)
        learning = state.learning.adapted(batch, targets, self.gamma)
        learning, loss = self.fit(learning, inputs, codes, targets, progress)
        epsilon = self.epsilon_at(progress)
        state = state._replace(encoder=encoder, learning=learning, replay=replay, epsilon=epsilon)
        return state, {"value_loss": loss, "epsilon": epsilon}

    def policy(self, state: State) -> Policy:
        return Policy(state.encoder, state.learning.online.weighted(_WHOLE), state.head)
