"""The study `bail`."""

import functools
from pathlib import Path
from typing import Any, ClassVar, Literal, get_args

import tacit
from tacit.core import seeds
from tacit.core.errors import SettingError, suggest
from tacit.data.episodes import Episodes
from tacit.envs import factory
from tacit.imitation.bc import BC
from tacit.offline.bail import BAIL, ProgressiveBAIL
from tacit.offline.fqe import FQE
from tacit.offline.iql import IQL
from tacit.offline.learner import UPDATES
from tacit.offline.selection import TopShare
from tacit.offline.td3bc import TD3BC, ReBRAC
from tacit.rl.ppo import PPO
from tacit.rl.sac import SAC
from tacit.studies import Plan, Stage, Study, setting, training
from tacit.studies.shipped.experts import MUJOCO, expert_file, summarise
from tacit.studies.shipped.logs import (
    judge,
    noisy_log,
    oracle_log,
    rank_correlation,
    replay_log,
    spells_log,
)
from tacit.studies.stage import Pending
from tacit.studies.stages import scoring

Part = Literal["methods", "envelope", "returns", "scale", "estimates"]
Kind = Literal["noisy", "mixed", "spells", "replay", "sac"]

_PENDULUM = "Pendulum-v1"
_NOISES = {"noisy": (0.5,), "mixed": (0.1, 0.3, 0.5, 1.0)}
_JUDGED_NOISES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.5, 2.0)
_JUDGED_DAMAGES = (0.25, 0.5, 0.75, 1.0)

_METHODS = {
    "bc": BC(
        hidden=BAIL.hidden,
        activation=BAIL.activation,
        learning_rate=BAIL.learning_rate,
        weight_decay=0,
        squash=False,
        opening=1,
        validation=0,
    ),
    "top-share": TopShare(),
    "bail": BAIL(),
    "bail-progressive": ProgressiveBAIL(),
    "iql": IQL(),
    "td3bc": TD3BC(),
    "rebrac": ReBRAC(),
}
_ENVELOPES: dict[str, dict[str, Any]] = {
    "bail, by margin": {"rule": "margin"},
    "plain regression": {"envelope.penalty": 1},
    "highest returns": {"envelope.updates": 0},
}


class SimulatedLogs(Study):
    """A study on logs that it makes itself."""

    experts: str | None = setting(
        None,
        "A folder with the policies hopper.npz, walker2d.npz and halfcheetah.npz. "
        "Default: Pendulum alone, whose expert is always trained here.",
    )
    logs: tuple[Kind, ...] = setting(get_args(Kind), "The logs for the methods.")
    log_steps: int = setting(200_000, "Steps in each log.", at_least=1000)
    steps: int | None = setting(
        None, "Updates of every learner, and the expert's steps. Default: their own.", at_least=1
    )
    episodes: int = setting(
        10, "Episodes in each evaluation. Pendulum, being cheap, has 100 times as many.", at_least=1
    )

    @property
    def _envs(self) -> list[str]:
        return [_PENDULUM] if self.experts is None else [*MUJOCO, _PENDULUM]

    def _kinds(self, env: str) -> list[Kind]:
        made = {"mixed", "spells"} if env == _PENDULUM else {"noisy", "mixed"}
        if env == self._envs[0]:
            made |= {"noisy", "replay", "sac"}
        return [kind for kind in self.logs if kind in made]

    def _episodes(self, env: str) -> int:
        return self.episodes * (100 if env == _PENDULUM else 1)

    def _expert(self, env: str) -> Path | Pending:
        if self.experts is None or env == _PENDULUM:
            return training(PPO(), env, seed=seeds.derive(0, "expert"), steps=self.steps)["policy"]
        return expert_file(self.experts, env)

    @functools.cached_property
    def _reference_returns(self) -> dict[str, dict[str, Pending]]:
        """For each environment, the returns that score 0 and 100."""
        found: dict[str, dict[str, Pending]] = {}
        for env in self._envs:
            playing: dict[str, Any] = {"env": env, "episodes": 2 * self._episodes(env), "seed": 0}
            expert = scoring(self._expert(env), **playing)["return_mean"]
            found[env] = {"random": Stage(random_return, **playing), "expert": expert}
        return found

    def _log(self, env: str, kind: Kind) -> Stage:
        made = {"env": env, "steps": self.log_steps, "seed": 0}
        if kind in ("replay", "sac"):
            return Stage(replay_log, **made, learner=SAC() if kind == "sac" else None)
        if kind == "spells":
            return Stage(spells_log, expert=self._expert(env), **made)
        return Stage(noisy_log, expert=self._expert(env), noises=_NOISES[kind], **made)

    def _record_log(self, plan: Plan, env: str, kind: Kind) -> None:
        self._record(plan, Stage(summarise, data=self._log(env, kind)), "the log", env, kind)

    def _record(
        self, plan: Plan, run: Pending, method: str, env: str, kind: Kind, **labels: Any
    ) -> None:
        score = Stage(normalised, mean=run["return_mean"], **self._reference_returns[env])
        labels = {"task": task_name(env, kind), "seed": None, "ablation": "none", **labels}
        plan.record(run["return_mean"], method=method, metric="return", **labels)
        plan.record(score, method=method, metric="score", **labels)


class LearningFromLogs(SimulatedLogs):
    """Learning from logs: BAIL and its rivals.

    A "noisy" log is the expert with action noise 0.5, a "mixed" one has equal parts at noise 0.1,
    0.3, 0.5 and 1, and in "spells" it holds a random action for ten steps, six times in ten.
    "replay" is what PPO saw as it learnt, and "sac" what SAC did. Each is made once, and the seeds
    are the learners'. Methods have their default settings, and BC has BAIL's network. The ablations
    clone the mean, as the paper does.

    The first environment has the learners' logs, and the estimates. The MuJoCo ones have "noisy"
    and "mixed", and Pendulum has "mixed" and "spells".

    A score runs from a random policy's return, at 0, to the expert's, at 100.
    """

    seeds: int = 3
    parts: tuple[Part, ...] = setting(get_args(Part), "The experiments to run.")
    methods: tuple[str, ...] = setting(tuple(_METHODS), "The methods to compare.")

    quick: ClassVar = {
        "seeds": 1,
        "parts": ("methods",),
        "logs": ("mixed",),
        "log_steps": 4000,
        "steps": 500,
        "episodes": 1,
    }

    def plan(self, plan: Plan) -> None:
        envs = self._envs
        for env in envs:
            for name, mean in self._reference_returns[env].items():
                plan.record(mean, method=name, task=env, seed=None, metric="return")
            for kind in self._kinds(env):
                self._record_log(plan, env, kind)
        for seed in range(self.seeds):
            if "methods" in self.parts:
                for env in envs:
                    self._compare(plan, env, seed)
            if "envelope" in self.parts:
                for env, kind in self._ablated:
                    self._vary_envelope(plan, env, kind, seed)
            if "returns" in self.parts:
                for env in envs[-2:]:  # Their episodes reach the time limit.
                    self._vary_returns(plan, env, seed)
            if "scale" in self.parts:
                log, bail = self._log(_PENDULUM, "mixed"), self._bail()
                shared = Stage(scaled_overlap, bail=bail, log=log, factor=1000, seed=seed)
                plan.record(shared, method="bail", task="Pendulum mixed", seed=seed, metric="same")
            if "estimates" in self.parts:
                self._estimate(plan, envs[0], seed)
        self._report(plan)

    @property
    def _ablated(self) -> list[tuple[str, Kind]]:
        if self.experts is None:
            return [(_PENDULUM, "mixed"), (_PENDULUM, "replay")]
        return [("Hopper-v5", "mixed"), ("Hopper-v5", "replay")]

    def _compare(self, plan: Plan, env: str, seed: int) -> None:
        for kind in self._kinds(env):
            for name in self.methods:
                if (method := {**_METHODS, "bail": self._bail()}.get(name)) is None:
                    raise SettingError(f"There is no method {name!r}. {suggest(name, _METHODS)}")
                run = self._train(method, env, seed, data=self._log(env, kind))
                self._record(plan, run, name, env, kind, seed=seed)

    def _vary_envelope(self, plan: Plan, env: str, kind: Kind, seed: int) -> None:
        for name, changes in {"bail": {}, **_ENVELOPES}.items():
            bail = self._bail().replace(median=False, **changes)
            run = self._train(bail, env, seed, data=self._log(env, kind))
            self._record(plan, run, name, env, kind, seed=seed, ablation="envelope")

    def _vary_returns(self, plan: Plan, env: str, seed: int) -> None:
        bail = self._bail().replace(median=False)
        made = {"env": env, "steps": self.log_steps, "seed": 0}
        oracle = Stage(
            oracle_log, expert=self._expert(env), noises=_NOISES["mixed"], gamma=bail.gamma, **made
        )
        for name, method, returns in (
            ("augmented returns", bail, None),
            ("oracle returns", bail, oracle["returns"]),
            ("plain returns", bail.replace(augment=False), None),
        ):
            run = self._train(method, env, seed, data=oracle["log"], returns=returns)
            self._record(plan, run, name, env, "mixed", seed=seed, ablation="returns")

    def _estimate(self, plan: Plan, env: str, seed: int) -> None:
        judging = functools.partial(
            Stage,
            judge,
            expert=self._expert(env),
            env=env,
            log=self._log(env, "mixed"),
            method=FQE(iterations=self.steps and max(1, self.steps // 40)),
            episodes=2 * self._episodes(env),
            seed=seed,
        )
        noisy = [judging(noise=noise) for noise in _JUDGED_NOISES]
        damaged = [judging(damage=damage) for damage in _JUDGED_DAMAGES]
        labels: dict[str, Any] = {"task": task_name(env, "mixed"), "seed": seed}
        for name, judged in {"noisy experts": noisy, "and damaged ones": noisy + damaged}.items():
            for by in ("estimated", "lower bound"):
                ranks = Stage(rank_correlation, judged=judged, by=by)
                plan.record(ranks, method=name, metric="rank correlation", by=by, **labels)
        for fault, sizes, judged in (
            ("noise", _JUDGED_NOISES, noisy),
            ("damage", _JUDGED_DAMAGES, damaged),
        ):
            for size, each in zip(sizes, judged, strict=True):
                swept = {**labels, fault: size}
                for name in ("true", "estimated", "lower bound"):
                    plan.record(each[name], method=name, metric=f"return with {fault}", **swept)
                plan.record(each["trusted"], method="estimated", metric="trusted", **swept)

    def _bail(self) -> BAIL:
        return BAIL() if self.steps is None else BAIL().replace(**{"envelope.updates": self.steps})

    def _train(self, method: Any, env: str, seed: int, **inputs: Any) -> Stage:
        steps = self.steps or (UPDATES if isinstance(method, BC) else None)
        counts = {"steps": steps, "episodes": self._episodes(env)}
        return training(method, env, seed=seed, **inputs, **counts)

    def _report(self, plan: Plan) -> None:
        by_log: dict[str, Any] = {"rows": "task", "columns": "method"}
        if self.logs:
            plan.table("Scores", metric="score", ablation="none", **by_log)
            plan.table("Mean over the logs", columns="metric", metric="score", ablation="none")
        plan.table("The returns that score 0 and 100", method=["random", "expert"], metric="return")
        if "envelope" in self.parts:
            plan.table("Does the envelope matter?", metric="score", ablation="envelope")
        if "returns" in self.parts:
            plan.table("Do augmented returns matter?", metric="score", ablation="returns")
        if "scale" in self.parts:
            caption = "The share of kept steps that are still kept with rewards 1,000 times as big."
            plan.table("Does the rewards' scale matter?", metric="same", caption=caption)
        if "estimates" in self.parts:
            caption = (
                "The rank correlation of estimated and true discounted returns, over experts with "
                f"{len(_JUDGED_NOISES)} levels of action noise, and then with "
                f"{len(_JUDGED_DAMAGES)} more that have noise in their weights."
            )
            plan.table("Estimates", columns="by", metric="rank correlation", caption=caption)
            for fault in ("noise", "damage"):
                plan.curves(f"Estimates, by {fault}", x=fault, metric=f"return with {fault}")


def task_name(env: str, kind: Kind) -> str:
    return f"{env.partition('-')[0]} {kind}"


def random_return(env: str, episodes: int, seed: int) -> float:
    space = factory.resolve(env).action_space
    space.seed(seed)
    return float(tacit.evaluate(lambda _: space.sample(), env, min(episodes, 100), seed=seed).mean)


def normalised(mean: float, random: float, expert: float) -> float:
    return 100 * (mean - random) / (expert - random)


def scaled_overlap(bail: BAIL, log: Episodes, factor: float, seed: int) -> float:
    assert log.rewards is not None
    runs = (
        tacit.train(bail, data=log.replace(rewards=scale * log.rewards), steps=1, seed=seed)
        for scale in (1, factor)
    )
    plain, scaled = (run.artifacts["selection"].kept for run in runs)
    return float(scaled[plain].mean())
