"""Dataset aggregation (Ross, Gordon and Bagnell 2011).

Each round is collected into files of its own, so an expert can take its time.
"""

import contextlib
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from tacit.core import arrays, seeds
from tacit.core.arrays import Array
from tacit.core.errors import DataError, SettingError, SpaceError
from tacit.core.settings import MOST, setting
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.data.episodes import Episodes
from tacit.data.formats import load
from tacit.data.sampler import Sampler
from tacit.data.transitions import Transitions
from tacit.envs import agents, factory
from tacit.envs.agents import PolicyAgent, PolicyLike
from tacit.envs.factory import EnvLike
from tacit.envs.host.host_vec import HostVecEnv
from tacit.envs.rollouts import as_episodes
from tacit.imitation.chunked_cloning import ChunkedCloning
from tacit.imitation.cloning import Clone
from tacit.nn import Agent, Policy
from tacit.nn.chunks import ChunkedPolicy
from tacit.rl import Cadence, Inputs, Metrics, Problem, Trainer
from tacit.runs.driver import Driver, Run
from tacit.runs.spec import RunSpec
from tacit.runs.training import as_stored

_STAGES = 10
"""Within a round the step size falls towards zero in this many stages."""


class _Mixture:
    """Asks the expert at every step, and runs its action with the chance `beta`."""

    def __init__(self, expert: Agent, learner: Agent, beta: float) -> None:
        self._agents, self._beta, self.labels = (expert, learner), beta, list[np.ndarray]()

    def initial_state(self, copies: int) -> Tree:
        return tuple(agent.initial_state(copies) for agent in self._agents)

    def step(self, state: Tree, obs: Tree, key: np.random.Generator) -> tuple[Tree, np.ndarray]:
        moves = (agent.step(own, obs, key) for agent, own in zip(self._agents, state, strict=True))
        state, (label, action) = zip(*moves, strict=True)
        self.labels.append(label)
        return state, label if key.random() < self._beta else action


class Aggregation(Trainer):
    """It steps from Python, where any function can be the expert."""

    cannot_record = "keeps its rounds in the run's folder. Leave out --record"
    scheduled = False

    def start(self) -> None:
        super().start()
        self._env: Any = self.problem.env
        self._data = [] if self.problem.data is None else [self.problem.data]

    def round_folder(self, number: int) -> Path:
        assert self.folder is not None
        return self.folder / "rounds" / f"{number:03d}"

    def collect(self, expert: Agent) -> Episodes:
        """Drive with the mixture, and record the expert's action for every state."""
        # The learner takes its likeliest actions, since the finished policy's mistakes are to mend.
        if isinstance(expert, PolicyAgent) and isinstance(expert.policy, ChunkedPolicy):
            expert = PolicyAgent(expert.policy.replace(execute=1))  # Each state gets its own label.
        agents = (expert, PolicyAgent(arrays.to_host(self.state.policy)))
        mixture = _Mixture(*map(self._env.adapt, agents), self.algorithm.beta(self.done))  # type: ignore[call-arg]
        taken = len(self._files(self.done))
        rng = seeds.generator(self.seed, "round", self.done, taken)
        with contextlib.closing(HostVecEnv.open(self._env, 1)) as envs:
            envs.reset(seeds.draw_key(rng))
            state, key = mixture.initial_state(1), seeds.draw_key(rng)
            *_, steps = envs.rollout(None, mixture, state, self.round_steps, key)
        # The rewards were earned by other actions than those recorded.
        labelled = steps.flattened()._replace(action=np.concatenate(mixture.labels), reward=None)
        episodes = as_episodes(self._env, [labelled])
        if self.folder is not None:
            while (path := self.round_folder(self.done) / f"collected-{taken}.tacit").exists():
                taken += 1
            episodes.save(path)
        return episodes

    def advance(self, rounds: int) -> list[dict[str, float]]:
        """One round: collect it, unless its folder has files already, and update."""
        new = self._load(self.done)
        if not new and self.problem.expert is not None:
            new = [self._fitted(self.collect(self.problem.expert.agent), "the expert")]
        if not new:
            raise DataError(
                f"Round {self.done} has no demonstrations. Collect some, or put files of them "
                f"into {self.round_folder(self.done)}, and then update."
            )
        state, history = arrays.to_host(self.state), self.problem.history
        for episodes in new:
            state = self.algorithm.watch(state, Sampler.of(episodes, history).all())
        self._data += new
        everything = Episodes.concatenate(self._data)
        self.sampler = steps = self.algorithm.steps_of(everything, self.problem).padded()
        key = arrays.as_key(seeds.key(self.seed, "update", self.done))
        update = eqx.filter_jit(type(self.algorithm).update)
        self._state, metrics = update(self.algorithm, state, steps, key, np.float32(0))
        row = {name: float(value) for name, value in metrics.items()}
        self.done += 1
        return [{**row, "beta": self.algorithm.beta(self.done - 1)}]

    def restore(self, done: int, snapshot: Mapping[str, np.ndarray]) -> None:
        super().restore(done, snapshot)
        for number in range(done):
            if not (found := self._load(number)):
                folder = self.round_folder(number)
                raise DataError(f"The files in {folder} are gone. Put them back.")
            self._data += found

    def _files(self, number: int) -> list[Path]:
        if self.folder is None:
            return []
        return sorted(self.round_folder(number).glob("[!.]*"))

    def _load(self, number: int) -> list[Episodes]:
        return [self._fitted(load(path), str(path)) for path in self._files(number)]

    def _fitted(self, data: Episodes, origin: str) -> Episodes:
        env = self._env
        try:
            data.check_actions("DAgger")
            fitted = data.fitted_to(env.observation_space, env.action_space, env.name)
        except SpaceError as error:
            raise SpaceError(f"From {origin}: {error}") from None
        return fitted.replace(rewards=None)


class DAgger(ChunkedCloning[Clone]):
    """DAgger: ask an expert what it would do in the states that the learner reaches."""

    round_steps: int | None = setting(
        None,
        "Steps that the expert labels in a round. Default: the environment's time limit, but from "
        "200 to 1,000.",
        at_least=1,
        at_most=MOST,
    )
    beta_rounds: int = setting(
        2, "Rounds over which the expert's share of the driving falls from 1 to 0.", at_least=0
    )
    updates: int = setting(
        1000, "Gradient updates after each round.", at_least=_STAGES, at_most=MOST
    )
    normalise: bool | None = setting(
        None, "Keep adapting the observation normaliser. Default: unless started from a policy."
    )
    flow: bool = setting(False, "Learn a flow, as FlowBC does, for an expert with several ways.")

    inputs: ClassVar = Inputs(env=True, data=True, expert=True)
    trainer: ClassVar = Aggregation
    sections: ClassVar = ("learning",)
    metrics: ClassVar = {
        "loss": "The cloning loss on all labels so far, late in the round's training.",
        "beta": "The chance that a step of the round ran the expert's action.",
        "labels": "The steps labelled so far.",
    }

    @property
    def has_flow(self) -> bool:
        return self.flow

    def beta(self, number: int) -> float:
        """The chance that a step of this round, counted from 0, runs the expert's action."""
        return max(0.0, 1 - number / self.beta_rounds) if self.beta_rounds else 0.0

    def check_given(self, given: Set[str]) -> None:
        if "expert" not in given:
            raise SettingError("DAgger needs an expert to ask. Give --expert (expert=), or use BC.")
        if "expert_env" in given:
            raise SettingError("DAgger asks its expert in the learner's environment, not another.")

    def resolve(self, problem: Problem) -> Self:
        # A round starts a new episode, so a shorter one would never label an episode's end.
        limit = (problem.env and problem.env.time_limit) or 0
        return self.fill(round_steps=min(max(limit, 200), 1000), normalise=problem.init is None)

    def cadence(self, problem: Problem) -> Cadence:
        assert self.round_steps is not None
        return Cadence(steps=20 * self.round_steps, horizon=self.round_steps)

    def init(self, problem: Problem, rng: np.random.Generator) -> Clone:
        steps = None if problem.data is None else self.steps_of(problem.data, problem)
        return self.first_clone(problem, steps, rng)

    def watch(self, state: Clone, demonstrations: Transitions) -> Clone:
        if not self.normalise:
            return state
        encoder = state.policy.encoder.updated(demonstrations.observation)
        return state._replace(policy=state.policy.replace(encoder=encoder))

    def update(
        self, state: Clone, batch: Sampler, key: jax.Array, progress: Array
    ) -> tuple[Clone, Metrics]:
        """Clone `batch`, which holds the examples of all rounds so far."""

        def stage(clone: Clone, given: tuple[jax.Array, Array]) -> tuple[Clone, Array]:
            rows = batch.draw(given[0], self.updates // _STAGES, self.batch)
            return self.fit(clone, batch, rows, given[1], key=jax.random.fold_in(given[0], 1))

        stages = (jax.random.split(key, _STAGES), jnp.arange(_STAGES) / _STAGES)
        state, losses = jax.lax.scan(stage, state, stages)
        return state, {"loss": losses[-1], "labels": batch.size}

    def policy(self, state: Clone) -> Policy:
        return state.policy


class DAggerRounds:
    """DAgger, one round at a time, for an expert who answers slowly.

    Fill a round by `collect`, or by putting files of episodes into `folder`, and then `update`.
    Opening the same `out` again, even days later, goes on from the last update. It is an ordinary
    run folder, held by this object until `close` or the end of a `with` block.

    The arguments are those of `tacit.train`.
    """

    def __init__(
        self,
        algorithm: DAgger,
        env: EnvLike,
        out: PathLike,
        *,
        data: Episodes | PathLike | None = None,
        seed: int = 0,
        init: Policy | PathLike | None = None,
    ) -> None:
        if not isinstance(algorithm, DAgger):
            raise SettingError(f"Expected tacit.DAgger(), not {algorithm!r}.")
        self._env = factory.resolve(env)
        spec = RunSpec.open(as_stored(algorithm, out)[0], self._env, data, seed=seed, init=init)
        self._driver = Driver(spec, out, resume=True)
        assert isinstance(self._driver.trainer, Aggregation)
        self._rounds = self._driver.trainer

    @property
    def round(self) -> int:
        """The number of the round that is being filled, from 0."""
        return self._rounds.done

    @property
    def folder(self) -> Path:
        """Where this round's files go."""
        folder = self._rounds.round_folder(self.round)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def policy(self) -> Policy:
        return self._driver.policy

    def collect(self, expert: PolicyLike) -> Episodes:
        """Have the expert label one round's steps, and save them in `folder`."""
        return self._rounds.collect(agents.as_agent(expert, self._env))

    def update(self) -> dict[str, Any]:
        """Clone all rounds so far, save the run, and open the next round. Returns the metrics."""
        (metrics,) = self._driver.advance(1)
        self._driver.checkpoint()
        return metrics

    def finish(self) -> Run:
        """Score the policy, and write the result and the report. More rounds may follow."""
        return self._driver.finish()

    def close(self) -> None:
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
