"""The policy that every algorithm returns: an encoder, a torso and a head."""

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any, Self, TypeAlias

import equinox as eqx
import numpy as np
from gymnasium.spaces import Box, Space

from tacit.compat import spellings
from tacit.core import modules, spaces, trees, values
from tacit.core.arrays import Array, Randomness
from tacit.core.errors import SettingError, TacitWarning
from tacit.core.provenance import Provenance
from tacit.core.schema import Schema
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.nn.agent import FrameStack
from tacit.nn.distributions import Distribution
from tacit.nn.encoder import Encoder
from tacit.nn.heads import Head, head_for
from tacit.nn.layers import Activation
from tacit.nn.torsos import MLP, Architecture, Torso
from tacit.nn.user_networks import MakeNetwork

Seed: TypeAlias = int | np.random.Generator | None


class Params(modules.Module):
    """What gradients change in a policy."""

    torso: Torso
    head: Any


class Policy(modules.Module, spellings.ReleasedPolicy):
    """Maps observations to actions. It carries its own normaliser, history and action bounds.

    The methods that algorithms use take a batch of `obs`, which with history are windows.
    If it learnt from a table, `schema` has the names and categories of its columns. If Tacit
    trained it, `provenance` tells on which episodes.
    """

    encoder: Encoder
    torso: Torso
    head: Head
    schema: Schema | None = eqx.field(static=True, default=None, kw_only=True)
    provenance: Provenance | None = eqx.field(static=True, default=None, kw_only=True)

    @classmethod
    def create(
        cls,
        observation_space: Space,
        action_space: Space,
        hidden: Sequence[int],
        rng: np.random.Generator,
        *,
        activation: Activation = "tanh",
        network: MakeNetwork | None = None,
        log_std: float = 0.0,
        squash: bool = False,
        state_dependent_std: bool = False,
        examples: tuple[Tree, np.ndarray] | None = None,
        encoder: Encoder | None = None,
    ) -> Self:
        """An untrained policy, whose actions are close to uniform or centred in their bounds.

        `examples` of observations and actions set the normaliser, and unbounded actions' scale.
        """
        encoder = encoder or Encoder.create(observation_space)
        obs, actions = examples or (None, None)
        head = head_for(action_space, actions, log_std, squash=squash)
        head = head.with_state_dependent_std() if state_dependent_std else head
        torso = Architecture(hidden, activation, network).build(encoder, head.inputs, rng, 0.01)
        return cls(encoder if examples is None else encoder.updated(obs), torso, head)

    @property
    def observation_space(self) -> Space:
        return spaces.frame_space(self.encoder.space)

    @property
    def action_space(self) -> Space:
        return self.head.space

    @property
    def history(self) -> int:
        """How many of an episode's latest observations an action depends on."""
        return self.encoder.history

    @property
    def settings(self) -> dict[str, Any]:
        """Those of an algorithm's settings that would build it."""
        return self.torso.settings | self.head.settings

    @property
    def memory(self) -> str | None:
        """What it carries from step to step, in words."""
        return f"acts on its last {self.history} observations" if self.history > 1 else None

    def predict(
        self,
        observation: Any,
        *,
        deterministic: bool = True,
        seed: Seed = None,
        action_mask: Any = None,
        words: bool = False,
    ) -> Any:
        """The action for one observation, or the actions for a batch, as NumPy values.

        Args:
            observation: A value of the observation space, or several along a leading axis.
                If it learnt from a table, also a row of that as a dict, or a data frame.
            deterministic: Take the most likely action, instead of drawing one. A flow has none,
                and draws from narrower noise, which is the same in each call unless `seed` is set.
            seed: Decides the draw. Pass one generator to every call to get a repeatable series.
            action_mask: The legal actions, where the environment gives them beside the observation.
            words: Answer as the table would: with the action's cell, or with a dict of cells if it
                has several columns. For a batch, with a list of those.
        """
        if self.memory:
            raise SettingError(
                f"This policy {self.memory}, and predict remembers nothing. Use "
                "policy.controller(), and call its reset() when an episode starts."
            )
        if self.schema and (rows := self.schema.read(observation)):
            observation = self.from_features(self.schema.encode(rows[0]), single=rows[1])
        obs, single = values.conform_one_or_many(self.encoder.space, observation, "observations")
        rng = None if deterministic and seed is None else np.random.default_rng(seed)
        obs = self.with_mask(obs, action_mask)
        chosen = self.mode(obs, rng) if deterministic else self.sample(obs, rng)
        return self.delivered(chosen, single, words)

    def controller(self, *, deterministic: bool = True, seed: Seed = None) -> "Controller":
        """An object that plays episodes step by step, and holds what the policy remembers."""
        seed = 0 if deterministic and seed is None else seed
        return Controller(self, np.random.default_rng(seed), deterministic)

    def save(self, path: PathLike) -> None:
        """Write the policy to a file that `tacit.load_policy` opens."""
        modules.save(self, path, "policy")

    def initial_state(self, copies: int) -> Tree:
        """As an agent's: the frames that it remembers, if any."""
        return FrameStack(self.encoder.frozen).initial_state(copies)

    def step(
        self, state: Tree, obs: Tree, key: Randomness | None, deterministic: bool
    ) -> tuple[Tree, Array]:
        """As an agent's, so on single observations and not on windows."""
        if state is not None:
            state, obs = FrameStack(self.encoder.frozen).step(state, obs)
        return state, self.decide(obs, key, deterministic)

    def decide(self, obs: Tree, key: Any, deterministic: bool) -> Array:
        return self.mode(obs, key) if deterministic else self.sample(obs, key)

    def mode(self, obs: Tree, key: Randomness | None = None) -> Array:
        return self.head.decode(self.head.likeliest(self.distribution(obs), key))

    def sample(self, obs: Tree, key: Any) -> Array:
        return self.head.decode(self.distribution(obs).sample(key))

    def distribution(self, obs: Tree) -> Distribution:
        return self.given(self.encoder(obs), self.mask(obs))

    def given(self, features: Array, mask: Array | None) -> Distribution:
        """`distribution`, for observations that are already encoded."""
        return self.head.distribution(self._outputs(features), mask)

    def log_prob(self, obs: Tree, actions: Array) -> Array:
        return self.head.log_prob(self._outputs(self.encoder(obs)), self.mask(obs), actions)

    def loss(self, obs: Tree, actions: Array) -> Array:
        return self.head.loss(self._outputs(self.encoder(obs)), self.mask(obs), actions)

    def error(self, obs: Tree, actions: Array) -> Array:
        return self.head.error(self._outputs(self.encoder(obs)), self.mask(obs), actions)

    def absolute_error(self, obs: Tree, actions: Array) -> Array:
        return self.head.absolute_error(self._outputs(self.encoder(obs)), self.mask(obs), actions)

    def _outputs(self, features: Array) -> Any:
        return self.head.read(features, self.torso(features))

    def mask(self, obs: Tree) -> Array | None:
        return spaces.action_mask(self.encoder.latest(obs), self.action_space)

    @property
    def params(self) -> Params:
        return Params(self.torso, self.head.params)

    def with_params(self, params: Params) -> Self:
        head = self.head.with_params(params.head)
        return dataclasses.replace(self, torso=params.torso, head=head)

    def with_std(self, least: float | None = None, most: float | None = None) -> Self:
        """With the spread of continuous actions within these bounds, where ±1 spans theirs."""
        return self.replace(head=self.head.with_std(least, most))

    def with_state_dependent_std(self) -> Self:
        """The same distributions, from a torso that can learn a spread for each state."""
        head, width = self.head.with_state_dependent_std(), self.head.inputs
        if head.inputs == width:
            return self.replace(head=head)
        widening = np.eye(width, head.inputs, dtype=np.float32)
        return self.replace(torso=MLP.around(self.torso, width).times(widening), head=head)

    def members(self, checkpoints: bool = False) -> dict[str, "Policy"]:
        """If it is a pool of policies, each of them by its label."""
        return {}

    @property
    def planner(self) -> "Policy":
        """If it decides on chunks, the policy to which a whole chunk is one action."""
        return self

    def single(self) -> "Policy":
        """A pool's first member, which it plays as. Any other policy is that itself."""
        return self

    def for_partner(self, identity: int | None) -> Self:
        return self.replace(torso=self.torso.for_partner(identity))

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **spellings.policy_fields(self, changes))

    def fitted_to(
        self, observation_space: Space, action_space: Space, where: str, *, widen: bool = False
    ) -> Self:
        """The same behaviour within another's action bounds, or an error if the spaces differ.

        With `widen`, for a policy that is to learn on, it can take every action of that space.
        """
        own: Any = self.action_space
        if not spaces.holds(ours := self.observation_space, observation_space):
            raise spaces.misfit("policy", "observations", ours, where, observation_space)
        self.encoder.check_images(observation_space, where)
        both_boxes = isinstance(own, Box) and isinstance(action_space, Box)
        fits = spaces.holds(action_space, own) and (both_boxes or own.shape == action_space.shape)
        if not fits or (widen and not spaces.holds(own, action_space)):
            raise spaces.misfit("policy", "actions", own, where, action_space)
        if not both_boxes:
            return self
        if not widen:
            bounds = np.reshape([own.low, own.high], (2, *(action_space.shape or ())))
            low, high = spaces.deliver(action_space, bounds)
            action_space = Box(np.asarray(low), np.asarray(high), dtype=low.dtype.type)
        return self.with_action_space(action_space)

    def with_action_space(self, space: Space) -> Self:
        return self.replace(head=dataclasses.replace(self.head, frozen=spaces.Frozen(space)))

    def with_mask(self, obs: Tree, mask: Any) -> Tree:
        """With the legal actions that a user gave beside the observations."""
        if mask is not None:
            rows = len(trees.leaves(obs)[0])
            return spaces.Masked(obs, values.conform_mask(self.action_space, mask, rows))
        if getattr(self.head, "masked", False):
            warnings.warn(
                "This policy was trained with an action mask, and never learnt to avoid illegal "
                "actions. Pass the mask as action_mask=.",
                TacitWarning,
                stacklevel=3,
            )
        return obs

    def with_schema(self, schema: Schema | None) -> Self:
        """With as much of it as fits the spaces."""
        shapes = self.observation_space.shape, self.action_space.shape
        return dataclasses.replace(self, schema=schema.fitting(*shapes)) if schema else self

    def from_features(self, rows: np.ndarray, *, single: bool) -> np.ndarray:
        shaped = rows.reshape(len(rows), *(self.observation_space.shape or ()))
        return shaped[0] if single else shaped

    def delivered(self, chosen: Array, single: bool, words: bool = False) -> Any:
        """The actions as an environment takes them, or as a table has them."""
        actions = spaces.deliver(self.action_space, chosen)
        if words:
            if not (self.schema and self.schema.actions):
                raise SettingError("This policy's actions have no names. Leave out words=True.")
            return self.schema.words(actions)[0] if single else self.schema.words(actions)
        if not single:
            return actions
        return actions[0, ...] if isinstance(self.action_space, Box) else actions[0]


class Controller:
    """A policy in the middle of an episode. `Policy.controller` makes one."""

    def __init__(self, policy: Policy, rng: np.random.Generator, deterministic: bool) -> None:
        self._policy, self._rng, self._deterministic = policy, rng, deterministic
        self.reset()

    def reset(self) -> None:
        """Forget the episode so far. Call it at the start of each one."""
        self._state = self._policy.initial_state(1)
        self._latest: Any = np.nan

    def act(self, observation: Any, *, action_mask: Any = None, words: bool = False) -> Any:
        """The action for the episode's next observation. The arguments are as in `predict`.

        A gap in a table's row takes the episode's latest value, as it did in training.
        """
        space, schema = self._policy.observation_space, self._policy.schema
        if schema and (rows := schema.read(observation)):
            latest = np.where(np.isnan(rows[0]), self._latest, rows[0])
            features = schema.encode(rows[0], latest)
            observation = self._policy.from_features(features, single=len(features) == 1)
            self._latest = latest if len(features) == 1 else self._latest
        obs, single = values.conform_one_or_many(space, observation, "observations")
        if not single:
            raise SettingError("A controller takes one observation. Make one for each episode.")
        # The copy is for simulators that write each observation over the last.
        obs = self._policy.with_mask(trees.tree_map(np.array, obs), action_mask)
        self._state, chosen = self._policy.step(self._state, obs, self._rng, self._deterministic)
        return self._policy.delivered(chosen, single, words)
