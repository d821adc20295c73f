"""Tiny environments whose right answers are known."""

import equinox as eqx
import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

import tacit
from tacit.core import spaces, trees
from tacit.envs.wrappers import AsGymnasium


def on_host(env):
    """The same compiled environment, as a function that makes Gymnasium copies."""
    return lambda: gymnasium.wrappers.TimeLimit(AsGymnasium(env), env.time_limit or 10**9)


class OneState(tacit.Environment):
    """Pays `pay` a step, and terminates after `ends_after` steps if that is given."""

    ends_after: int = -1
    pay: float = 1.0
    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(2)

    def reset(self, key):
        return jnp.int32(0)

    def observe(self, state):
        return jnp.zeros(1)

    def step(self, state, action, key):
        return state + 1, self.pay, state + 1 == self.ends_after


class Counter(OneState):
    """Shows how many steps the episode has had."""

    def observe(self, state):
        return state[None]


class Corridor(tacit.Environment):
    """Action 1 ends the episode, and pays nothing either way."""

    observation_space = Box(-1, 1, (1,))
    action_space = Discrete(2)

    def reset(self, key):
        return jnp.zeros(1)

    def step(self, state, action, key):
        return state, 0.0, action == 1


CUES = {
    "box": (Box(-1, 1, (2,)), lambda cue: jnp.stack([2.0 * cue - 1, 0.5])),
    "discrete": (Discrete(4, start=10), lambda cue: 10 + 3 * cue),
    "nested": (
        Dict(
            z=MultiBinary(2),
            a=Tuple([Box(0, 255, (2, 2), np.uint8), MultiDiscrete([2, 3], start=[1, -1])]),
        ),
        lambda cue: {"z": jnp.ones(2), "a": (jnp.full((2, 2), 9), jnp.stack([2, 2 * cue - 1]))},
    ),
}
ANSWERS = {
    "box": (Box(np.float32([0, -5]), np.float32([100, -1])), [[70, -2], [20, -4]]),
    "discrete": (Discrete(3, start=-1), [1, -1]),
    "multi-discrete": (MultiDiscrete([3, 2]), [[2, 0], [1, 1]]),
    "multi-binary": (MultiBinary(3), [[1, 0, 1], [0, 1, 1]]),
}


class Quiz(tacit.Environment):
    """Each step shows one of two cues, and pays 1 less the distance from that cue's answer."""

    cues: str = eqx.field(static=True, default="box")
    answers: str = eqx.field(static=True, default="discrete")
    time_limit: int = eqx.field(static=True, default=5)

    @property
    def observation_space(self):
        return CUES[self.cues][0]

    @property
    def action_space(self):
        return ANSWERS[self.answers][0]

    def reset(self, key):
        return jax.random.randint(key, (), 0, 2)

    def observe(self, state):
        return CUES[self.cues][1](state)

    def step(self, state, action, key):
        space, answers = ANSWERS[self.answers]
        miss = action - jnp.array(answers)[state]
        if isinstance(space, Box):
            return self.reset(key), 1 - jnp.abs(miss / (space.high - space.low)).sum(), False
        return self.reset(key), (miss == 0).all(), False

    def expert(self):
        """A Python function that gives the right answers."""
        first = self._numbers(self.observe(jnp.int32(0)))
        answers = np.array(ANSWERS[self.answers][1])
        return lambda observation: answers[int(self._numbers(observation) != first)]

    def _numbers(self, observation):
        parts = spaces.parts(self.observation_space, observation)
        return [float(x) for _, part in parts for x in np.ravel(part)]


class Echo(Quiz):
    """The answer is that of the cue before this one, so a policy needs a history of 2."""

    def reset(self, key):
        return jnp.full(2, super().reset(key))

    def observe(self, state):
        return super().observe(state[1])

    def step(self, state, action, key):
        _, reward, terminated = super().step(state[0], action, key)
        return jnp.stack([state[1], super().reset(key)]), reward, terminated

    def expert(self):
        return Late(Quiz(cues=self.cues, answers=self.answers).expert())


class Late:
    """Answers the observation before the latest."""

    def __init__(self, answer):
        self.answer = answer

    def reset(self):
        self.answers = []

    def __call__(self, obs):
        self.answers.append(self.answer(obs))
        return self.answers[-2:][0]


class TwoScores(tacit.Environment):
    """A quiz with a second objective, which agrees with the first."""

    quiz: Quiz
    time_limit: int = eqx.field(static=True, default=5, kw_only=True)
    reward_space = Box(-np.inf, np.inf, (2,))

    @property
    def observation_space(self):
        return self.quiz.observation_space

    @property
    def action_space(self):
        return self.quiz.action_space

    def reset(self, key):
        return self.quiz.reset(key)

    def observe(self, state):
        return self.quiz.observe(state)

    def step(self, state, action, key):
        state, reward, terminated = self.quiz.step(state, action, key)
        return state, reward * jnp.array([1.0, 2.0]), terminated


class Walk(gymnasium.Env):
    """A plain Gymnasium environment that reuses its observation's memory, as some do."""

    observation_space = Box(-np.inf, np.inf, (2,), np.float64)
    action_space = Box(-1, 1, (2,))

    def __init__(self, repeatable=True):
        self.place, self.repeatable = np.zeros(2), repeatable

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.repeatable else None)
        self.place[:], self.steps = self.np_random.normal(size=2), 0
        return self.place, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.place += 0.3 * action + 0.05 * self.np_random.normal(size=2)
        self.steps += 1
        distance = np.linalg.norm(self.place)
        return self.place, -distance, distance > 4, self.steps == 23, {}


def bits(tree):
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(tree)]


def stop_at(step):
    """A callback that presses Ctrl-C."""

    def callback(row):
        if row["step"] >= step:
            raise KeyboardInterrupt

    return callback


def exported_actions(policy, observations, folder):
    """What ONNX Runtime makes of a batch."""
    import onnx
    import onnxruntime

    tacit.export(policy, path := folder / "policy.onnx")
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    kinds = {"tensor(float)": "f4", "tensor(uint8)": "u1", "tensor(int64)": "i8"}
    given = trees.leaves(observations)
    if size := policy.head.noise_size:  # As `predict` draws it.
        given.append(np.random.default_rng(0).standard_normal((len(given[0]), size), np.float32))
    parts = zip(session.get_inputs(), given, strict=True)
    return session.run(None, {port.name: part.astype(kinds[port.type]) for port, part in parts})[0]
