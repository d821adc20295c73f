"""A pool of partners, each of which has found its own conventions by playing with itself."""

import warnings
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, trees
from tacit.core.arrays import Array
from tacit.core.errors import SettingError, TacitWarning
from tacit.core.settings import setting
from tacit.core.stacks import either, member, stacked
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.games.factories import FixedPartnerEnv
from tacit.nn import Encoder, Params, Policy
from tacit.partners.conditioned import check_plain
from tacit.rl import Cadence, Inputs, Metrics, NeuralAlgorithm, Problem, ppo
from tacit.rl.ppo import PPO

_MEMORY = 0.8
"""A member's return is its mean over about five rounds, so that no lucky one stops it."""


class Pool(Policy):
    """Several policies in one, which plays as the first.

    Attributes:
        latest: Each member's weights.
        earlier: For each of some earlier times, the same as they were then.
    """

    latest: tuple[Params, ...]
    earlier: tuple[tuple[Params, ...], ...]

    def members(self, checkpoints: bool = False) -> dict[str, Policy]:
        times = [self.latest, *(self.earlier if checkpoints else ())]
        return {
            f"@{index}" + f", checkpoint {time}" * bool(time): self.single().with_params(params)
            for time, members in enumerate(times)
            for index, params in enumerate(members)
        }

    def single(self) -> Policy:
        return Policy(self.encoder, self.torso, self.head)


class State(NamedTuple):
    """All but the encoder have a leading axis for the members."""

    encoder: Encoder
    learners: ppo.State
    checkpoints: tuple[Params, ...]
    tallies: Array
    """Rewards earned and episodes ended, in sums that forget."""
    reached: Array


class SelfPlay(NeuralAlgorithm[State]):
    """Self-play: train a pool of partners at once, each from its own start and with itself."""

    size: int = setting(4, "The pool's members.", at_least=1, at_most=1024)
    target: float | None = setting(
        None, "A member stops at this mean return. Those that never reach it are left out."
    )
    checkpoints: tuple[float, ...] = setting(
        (0.0, 0.1), "The shares of the run at which the members are kept too.", at_least=0, below=1
    )
    learner: PPO = setting(PPO(), "Each member's learner.")

    inputs: ClassVar = Inputs(env=True, reward=True)
    metrics: ClassVar = {**PPO.metrics, "reached": "How many members have reached the target."}

    def resolve(self, problem: Problem) -> Self:
        check_plain(self.learner)
        if isinstance(problem.env, FixedPartnerEnv):
            raise SettingError("In self-play one policy takes both seats. Give --partners self.")
        if problem.env is not None and problem.env.borrowed and self.size > 1:
            raise SettingError(
                f"Each member needs its own copies of {problem.env.name}, which was given as one "
                "instance. Give a function that makes it."
            )
        return self.replace(learner=self.learner.resolve(problem))

    def cadence(self, problem: Problem) -> Cadence:
        steps, horizon, envs = self.learner.cadence(problem)
        return Cadence(self.size * steps, horizon, self.size * envs)

    def init(self, problem: Problem, rng: np.random.Generator) -> State:
        learners = stacked([self.learner.init(problem, rng) for _ in range(self.size)])
        earlier = (learners.policy.params,) * len(self.checkpoints)
        tallies, reached = np.zeros((self.size, 2), np.float32), np.zeros(self.size, bool)
        return State(member(learners.policy.encoder, 0), learners, earlier, tallies, reached)

    def act(self, state: State, obs: Tree, key: jax.Array) -> Array:
        def act(policy: Policy, obs: Tree, key: jax.Array) -> Array:
            return policy.replace(encoder=state.encoder).sample(obs, key)

        keys = jax.random.split(key, self.size)
        actions = jax.vmap(act)(state.learners.policy, self._shares(obs, 0), keys)
        return actions.reshape(-1, *actions.shape[2:])

    def update(
        self, state: State, batch: Transitions, key: jax.Array, progress: Array
    ) -> tuple[State, Metrics]:
        shares, reached = self._shares(batch, 1), state.reached
        latest = jnp.stack([shares.reward, shares.ended], axis=-1).sum(axis=(1, 2))
        tallies = _MEMORY * state.tallies + latest
        if self.target is not None:
            returns, episodes = tallies.T
            reached |= (episodes > 0) & (returns >= self.target * episodes)
        steady = self.learner.switched(normalise=False)

        def update(learner: ppo.State, batch: Transitions, key: jax.Array) -> Any:
            policy = learner.policy.replace(encoder=state.encoder)
            found = steady.update(learner._replace(policy=policy), batch, key, progress)
            return arrays.typed_like(rest(learner), found)

        def rest(learner: ppo.State, *_: Any) -> Any:
            return learner, dict.fromkeys(PPO.metrics, jnp.float32(0))

        # A CPU is quickest with one member after another, and can then skip those that rest.
        learners, metrics = jax.lax.map(
            lambda own: jax.lax.cond(own[0], rest, update, *own[1:]),
            (reached, state.learners, shares, jax.random.split(key, self.size)),
            batch_size=None if jax.default_backend() == "cpu" else self.size,
        )
        checkpoints = tuple(
            either(progress < share, learners.policy.params, kept)
            for share, kept in zip(self.checkpoints, state.checkpoints, strict=True)
        )
        encoder = state.encoder
        if self.learner.normalise:
            encoder = encoder.updated(batch.flattened().observation)
        learning = jnp.maximum((~reached).sum(), 1)
        metrics = {name: each.sum() / learning for name, each in metrics.items()}
        metrics["reached"] = reached.sum()
        return State(encoder, learners, checkpoints, tallies, reached), metrics

    def finished(self, state: State) -> Array:
        return state.reached.all()

    def policy(self, state: State) -> Policy:
        needed = state.learners.policy, state.checkpoints, state.reached
        policies, checkpoints, reached = arrays.to_host(needed)
        kept = np.flatnonzero(reached | ~reached.any()).tolist()

        def members(stack: Params) -> tuple[Params, ...]:
            return tuple(member(stack, index) for index in kept)

        first: Policy = member(policies, kept[0])
        pool = members(policies.params), tuple(map(members, checkpoints))
        return Pool(arrays.to_host(state.encoder), first.torso, first.head, *pool)

    def summary(self, state: State) -> dict[str, Any]:
        if self.target is None:
            return {}
        if not state.reached.any():
            warnings.warn(
                f"No member reached a return of {self.target:g}, so the pool holds them all as "
                "they are. Train for more steps, or lower the target.",
                TacitWarning,
                stacklevel=5,
            )
        return {"reached": int(state.reached.sum())}

    def _shares(self, tree: Tree, axis: int) -> Tree:
        """The environments along `axis`, dealt to the members along a new leading one."""

        def dealt(leaf: Array) -> Array:
            shape = (*leaf.shape[:axis], self.size, -1, *leaf.shape[axis + 1 :])
            return jnp.moveaxis(leaf.reshape(shape), axis, 0)

        return trees.tree_map(dealt, tree)
