"""Double deep Q-learning (Mnih et al. 2015, van Hasselt et al. 2016)."""

from typing import Any, ClassVar, NamedTuple, Self

import jax
import numpy as np

from tacit.core import spaces
from tacit.core.arrays import Array, in_blocks
from tacit.core.errors import SettingError
from tacit.core.objectives import scales, shares
from tacit.core.settings import setting
from tacit.core.trees import Tree
from tacit.data.buffer import Buffer
from tacit.data.transitions import Transitions
from tacit.envs.factory import objectives_of
from tacit.nn.encoder import Encoder, WholeNumberEncoder
from tacit.nn.heads import Choices, action_mask
from tacit.nn.policy import Policy
from tacit.nn.torsos import Actor
from tacit.rl.algorithm import Inputs, Metrics, Problem
from tacit.rl.critic import td_target
from tacit.rl.q_learning import ActionValues, Learning, QLearner, legal, of_action
from tacit.rl.replay import blank_step

_WHOLE = np.ones(1, np.float32)


class State(NamedTuple):
    """`worth` is what a unit of each of the environment's rewards counts for."""

    encoder: Encoder
    codec: Choices
    learning: Learning
    replay: Buffer
    worth: Array
    chance: Array


class DQN(QLearner[State]):
    """Double DQN: learn from a reward, or from one weighting of several, with discrete actions."""

    weights: tuple[float, ...] = setting(
        (), "For a vector reward: each objective's weight, once divided by its scale.", at_least=0
    )

    inputs: ClassVar = Inputs(env=True, reward=True, weights=True)
    compiled_steps: ClassVar = 1_000_000

    def resolve(self, problem: Problem) -> Self:
        self._worth(problem)
        return super().resolve(problem)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        encoder = WholeNumberEncoder.create(problem.observation_space)
        codec = Choices(spaces.Frozen(problem.action_space))
        values = ActionValues.create(encoder, self.hidden, rng, actions=codec.outputs)
        replay = self.empty_replay(blank_step(problem, 1))
        worth = self._worth(problem).astype(np.float32)
        learning = Learning.of(values, self.cadence(problem).envs)
        return State(encoder, codec, learning, replay, worth, np.float32(1))

    def act(self, state: State, observations: Tree, key: jax.Array) -> Array:
        scores = state.learning.online.scores(state.encoder(observations), _WHOLE)
        mask = action_mask(observations, state.codec.space)
        return self.explore(scores, mask, state.codec, state.chance, key)

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        rewards = batch.reward.reshape(*batch.ended.shape, -1)
        batch = batch._replace(reward=rewards @ state.worth[:, None])
        new = batch.flattened()
        encoder, replay = state.encoder.updated(new.observation), state.replay.add(new)
        online, target, *_ = state.learning

        def lesson(steps: Transitions) -> tuple[Array, Array, Array]:
            reached = encoder(steps.next_observation)
            mask = action_mask(steps.next_observation, state.codec.space)
            best = legal(online.scores(reached, _WHOLE), mask).argmax(axis=1)
            ahead = of_action(target(reached), best)
            targets = td_target(steps.reward, ahead, steps.terminated[:, None], self.gamma)
            return encoder(steps.observation), state.codec.encode(steps.action), targets

        inputs, codes, targets = in_blocks(
            lesson, replay[replay.draw(key, self.updates * self.batch)]
        )
        learning = state.learning.adapted(batch, targets, self.gamma)
        learning, loss = self.fit(learning, inputs, codes, targets, progress)
        chance = self.chance(progress)
        state = state._replace(encoder=encoder, learning=learning, replay=replay, chance=chance)
        return state, {"value_loss": loss, "epsilon": chance}

    def policy(self, state: State) -> Policy:
        network = Actor(state.learning.online.weighted(_WHOLE), None)
        return Policy(state.encoder, network, state.codec)

    def _worth(self, problem: Problem) -> np.ndarray:
        env: Any = problem.env
        if env.reward_space is None or problem.reward is not None:
            if self.weights:
                raise SettingError(
                    f"There is one reward in {env.name}, and weights need several objectives. "
                    "Leave out --weights."
                )
            return _WHOLE
        objectives = objectives_of(env)
        if not self.weights:
            raise SettingError(
                f"{env.name} has several objectives ({', '.join(o.name for o in objectives)}). "
                "Give each a weight with --weights (weights=), or train nsga2 for the whole front."
            )
        worth: np.ndarray = shares(self.weights, objectives) / scales(objectives)
        return worth
