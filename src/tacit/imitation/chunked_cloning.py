"""What BC, FlowBC and DAgger add to cloning: chunks of actions, a flow, and cameras."""

import dataclasses
import warnings
from typing import ClassVar, Self, TypeVar

import jax
import numpy as np
from gymnasium.spaces import Box, Dict

from tacit.core import spaces, trees
from tacit.core.arrays import Array
from tacit.core.errors import SettingError, TacitWarning
from tacit.core.settings import setting
from tacit.data import frames
from tacit.data.episodes import Episodes
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.imitation.cloning import Clone, Cloning
from tacit.nn import Architecture, Encoder, Policy, images
from tacit.nn.agent import FrameStack, TakingTurns
from tacit.nn.chunks import NO_MASKS, ChunkedPolicy, chunk_space
from tacit.nn.flow import FlowHead
from tacit.nn.heads import no_density
from tacit.rl import Problem, optimiser

S = TypeVar("S")

_MOST_EXAMPLES = 2**17
"""Scales and the trend are taken from no more steps than this, if each has a chunk."""


class ChunkedCloning(Cloning[S]):
    chunk: int | None = setting(
        None,
        "How many actions the policy decides on at once. Default: 1.",
        at_least=1,
        at_most=1024,
    )
    execute: int | None = setting(
        None, "How many of those it plays before it looks again. Default: half.", at_least=1
    )
    keypoints: bool | None = setting(
        None,
        "Shrink images, and read them as the positions of learnt features, and not as whole "
        "maps. Default: for continuous actions, unless the network is your own.",
    )
    shift: float | None = setting(
        None,
        "In training, images move at random by up to this share of their side. Default: 0.03 "
        "with keypoints, or else 0.",
        at_least=0,
        at_most=0.25,
    )
    input_noise: float = setting(
        0.0, "Noise on each input in training, in its own standard deviations.", at_least=0
    )

    static_settings: ClassVar = ("shift",)
    takes_flows: ClassVar[bool] = True

    @property
    def has_flow(self) -> bool:
        return False

    def starting_policy(self, given: Policy) -> Policy:
        if given.head.noise_size and not self.takes_flows:
            raise no_density(type(self).__name__, "flow")
        return given.single().for_partner(None)

    def prepare(self, problem: Problem) -> tuple[Self, Problem]:
        if (init := problem.init) is not None:
            filled = self._taking_over(init)
        else:
            keypoints = isinstance(problem.action_space, Box) and self.network is None
            filled = self.fill(chunk=self.execute or 1, keypoints=keypoints)
        assert filled.chunk is not None
        filled = filled.fill(execute=max(1, filled.chunk // 2), shift=0.03 * bool(filled.keypoints))
        filled._check_chunk(problem)
        return Cloning.prepare(filled, problem)

    def steps_of(self, data: Episodes, problem: Problem) -> Sampler:
        """With its images shrunk once, and not for each batch."""
        encoder = self.encoder(problem)
        space = spaces.frame_space(encoder.space)

        def shrunk(part: Box, leaf: Array) -> Array:
            pieces = (images.shrunk(part, piece, encoder.side) for piece in frames.pieces(leaf))
            return frames.stored(pieces, len(leaf))

        large = {
            id(leaf): shrunk(part, leaf)
            for part, leaf in spaces.parts(space, data.observations)
            if encoder.shrinks(part)
        }
        obs = trees.tree_map(lambda leaf: large.get(id(leaf), leaf), data.observations)
        return Sampler.of(data.replace(observations=obs), problem.history, chunk=self.chunk or 1)

    def first_clone(
        self,
        problem: Problem,
        steps: Sampler | None,
        rng: np.random.Generator,
        squash: bool = False,
    ) -> Clone:
        """`new_clone`, with the chunks, head and encoder that the settings ask for."""
        whole = chunk_space(problem.action_space, self.chunk or 1)
        init, most = problem.init and problem.init.planner, _MOST_EXAMPLES * (self.chunk != 1)
        examples = None if steps is None else steps.all(most or None)
        planning = problem.replace(action_space=whole, init=init)
        if init is not None or not self.has_flow:
            policy = self.new_clone(planning, examples, rng, squash, self.encoder(problem)).policy
        else:
            policy = self._new_flow(planning, examples, rng)
        if self.chunk != 1:
            policy = ChunkedPolicy.around(policy, problem.action_space, self.execute or 1)
        return Clone(policy, optimiser.init(policy.params, self.optimiser))

    def loss(self, policy: Policy, steps: Transitions, key: jax.Array) -> Array:
        """The head's trend reads the true inputs, and only the torso the perturbed ones."""
        features, encoder = policy.encoder(steps.observation), policy.encoder
        inputs_key, head_key = jax.random.split(key)
        perturbed = encoder.perturbed(features, inputs_key, self.shift or 0, self.input_noise)
        outputs = policy.head.read(features, policy.torso(perturbed))
        return policy.head.loss(outputs, policy.mask(steps.observation), steps.action, head_key)

    def encoder(self, problem: Problem) -> Encoder:
        if problem.init is not None:
            return problem.init.encoder
        encoder = Encoder.create(problem.observation_space)
        return dataclasses.replace(encoder, side=images.KEYPOINT_SIDE if self.keypoints else None)

    def _new_flow(
        self, problem: Problem, examples: Transitions | None, rng: np.random.Generator
    ) -> Policy:
        if not (isinstance(problem.action_space, Box) and self.hidden):
            raise SettingError("A flow needs continuous actions, and at least one hidden layer.")
        encoder, shown = self.encoder(problem), None
        if problem.data is not None:
            encoder = encoder.with_angles(problem.data.observations, problem.data.starts)
        if examples is not None:
            encoder = encoder.updated(examples.observation)
            shown = encoder.numbers(examples.observation), examples.action
        head = FlowHead.create(
            problem.action_space, self.hidden, self.activation, rng, shown, self.input_noise
        )
        torso = Architecture((), self.activation, self.network).build(encoder, head.inputs, rng, 4)
        return Policy(encoder, torso, head)

    def _taking_over(self, init: Policy) -> Self:
        own = init.settings
        if self.has_flow and not init.head.noise_size:
            raise SettingError("A flow can only go on from another flow. Leave out --init.")
        if self.chunk not in (None, chunk := own.get("chunk", 1)):
            raise SettingError(
                f"The starting policy has chunks of {chunk}, which can't become {self.chunk}. "
                "Leave out --chunk, or --init."
            )
        keypoints = init.encoder.side is not None
        return self.fill(chunk=chunk, execute=own.get("execute", 1)).replace(keypoints=keypoints)

    def _check_chunk(self, problem: Problem) -> None:
        assert self.chunk is not None
        if (self.execute or 1) > self.chunk:
            raise SettingError(f"execute can't be {self.execute}, with chunks of {self.chunk}.")
        if self.chunk == 1:
            return
        if (
            isinstance(problem.observation_space, Dict)
            and "action_mask" in problem.observation_space.spaces
        ):
            raise SettingError(NO_MASKS)
        memory = FrameStack(spaces.Frozen(spaces.History(problem.observation_space, 2)))
        if problem.env and isinstance(problem.env.adapt(memory), TakingTurns):
            raise SettingError(
                "Recorded steps of both seats would mix them in one chunk. Learn one seat, beside "
                "--partners, or give --chunk 1."
            )
        if problem.data and self.chunk > (longest := int(problem.data.lengths.max())):
            warnings.warn(
                f"A chunk of {self.chunk} is longer than every episode, so it always ends by "
                f"repeating the last action. Lower --chunk to {longest} or less.",
                TacitWarning,
                stacklevel=2,
            )
