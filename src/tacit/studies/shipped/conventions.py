"""The protocols of Shih et al. (2021), which the three studies `conventions-*` share."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

import tacit
from tacit.core import seeds
from tacit.core.errors import SettingError
from tacit.envs import factory
from tacit.envs.games.factories import FixedPartnerEnv
from tacit.envs.games.partners import Partners, members
from tacit.nn import Policy
from tacit.partners.cross_play import cross_play_map
from tacit.partners.maml import MAML
from tacit.partners.modular import ModularPPO, join
from tacit.partners.self_play import Pool, SelfPlay
from tacit.report.charts import Chart
from tacit.rl.ppo import PPO
from tacit.runs.driver import Driver
from tacit.runs.evaluation import evaluate
from tacit.runs.spec import RunSpec
from tacit.studies import Plan, Stage, training
from tacit.studies.stages import chosen_members

Baseline: TypeAlias = Literal[
    "no-task-logits", "narrow-z", "aggregate", "aggregate-early", "maml", "fcp", "scratch"
]
Method: TypeAlias = Baseline | float
"""A number is the modular policy with that λ."""

BASELINES: tuple[Baseline, ...] = get_args(Baseline)
_PLAIN = ("aggregate", "aggregate-early", "maml", "fcp", "scratch")

SELF_PLAY, MASKED = "self-play partners", ", with the optimal mask"
CURVE = "return"
_RETURNS = FINAL, LIKELIEST, TRAINED = "adapted", "adapted, likeliest actions", "training partners"
TASK_DISTANCE, PARTNER_DISTANCE = "task module's distance", "partner modules' distance"
UNCHANGED, JOINED = "return with the old task module", "return with the new task module"

_SPARE_MEMBERS = 3
"""Self-play trains this many more than it needs, in case some miss their target."""

_POINTS = 8
"""How often an agent is scored while it adapts."""


@dataclasses.dataclass(frozen=True)
class Experiment:
    """One game with one pair of pools. Lengths count both players' moves, as the paper's do.

    Attributes:
        learner: How every method trains. Likewise `adapter`, how it adapts.
        unlearner: How a trained policy with no modules adapts, if it does better another way.
        narrow: The width of a narrow z.
        early: The share of `moves` at which the early-stopped aggregate stops.
        self_play: The pool that fictitious co-play trains with.
        episodes: Behind each score with one partner.
    """

    task: str
    game: str
    seed: int
    train: Any
    test: Any
    learner: PPO
    moves: int
    adapter: PPO
    adaptation_moves: int
    unlearner: PPO | None = None
    narrow: int = 20
    early: float = 0.5
    self_play: Any = None
    episodes: int = 128

    def agent(self, method: Method) -> Stage:
        """The run with the training partners."""
        algorithm: Any = self.learner
        partners, moves = self.train, self.moves
        match method:
            case "no-task-logits":
                algorithm = _modular(self.learner, task_logits=False)
            case "narrow-z":
                algorithm = _modular(self.learner, latent=self.narrow, regularisation=0.5)
            case "aggregate-early":
                moves = round(self.early * moves)
            case "maml":
                algorithm = MAML(learner=self.learner)
            case "fcp":
                partners = Stage(chosen_members, pool=self.self_play, choice="@history")
            case float():
                algorithm = _modular(self.learner, regularisation=method)
        return self._training(algorithm, self.game, partners, moves)

    def new_partners(self, plan: Plan, methods: Sequence[Method], masked: bool = False) -> None:
        """Train with the training partners, and then adapt to each test partner by itself."""
        for mask, method in itertools.product((False, True)[: 1 + masked], methods):
            self._new_partner(plan, method, mask)

    def _new_partner(self, plan: Plan, method: Method, masked: bool) -> None:
        algorithm = self.adapter if method in _PLAIN else _modular(self.adapter)
        if method in _PLAIN and method != "scratch":
            algorithm = self.unlearner or self.adapter
        found = Stage.verbatim(
            adapt,
            algorithm=algorithm,
            agent=None if method == "scratch" else self.agent(method)["policy"],
            game=f"{self.game},optimal_mask=true" if masked else self.game,
            partners=self.test,
            moves=self.adaptation_moves,
            episodes=self.episodes,
            seed=self.seed,
        )
        labels = self._labels(method, self.task + MASKED if masked else self.task)
        plan.record(found["sampled"], metric=CURVE, moves=found["moves"], **labels)
        plan.record(found["sampled"][-1], metric=FINAL, **labels)
        plan.record(found["likeliest"], metric=LIKELIEST, **labels)
        if method != "scratch" and not masked:
            plan.record(self.agent(method)["return_mean"], metric=TRAINED, **labels)

    def distance(self, plan: Plan, weight: float, actions: Sequence[int] | None = None) -> None:
        agent, where = self.agent(weight)["policy"], {"game": self.game, "partners": self.train}
        found = Stage.verbatim(distance, agent=agent, **where, actions=actions, seed=self.seed)
        plan.record(found["task"], metric=TASK_DISTANCE, **self._labels(weight, self.task))
        plan.record(found["partners"], metric=PARTNER_DISTANCE, **self._labels(weight, self.task))

    def new_task(self, plan: Plan, weight: float, meeting: int, moving: int) -> None:
        """Learn the inverted task with the test partners, and play it with the others."""
        original, inverted = self.agent(weight)["policy"], f"{self.game},inverted=true"
        algorithm = _modular(self.learner, regularisation=weight)
        met = self._training(
            algorithm.replace(freeze="task"), self.game, self.test, meeting, init=original
        )
        moved = self._training(
            algorithm.replace(freeze="partners"), inverted, self.test, moving, init=met["policy"]
        )
        where = {"game": inverted, "partners": self.train, "seed": self.seed}
        for metric, task in {UNCHANGED: original, JOINED: moved["policy"]}.items():
            found = Stage.verbatim(joined_return, task=task, modules=original, **where)
            plan.record(found, metric=metric, **self._labels(weight, self.task))

    def _training(self, algorithm: Any, game: str, partners: Any, moves: int, **more: Any) -> Stage:
        steps = max(1, moves // 2)
        return training(algorithm, game, partners=partners, steps=steps, seed=self.seed, **more)

    def _labels(self, method: Method, task: str) -> dict[str, Any]:
        return {"method": _name(method), "task": task, "seed": self.seed}


def pools(self_play: SelfPlay, game: str, size: int, moves: int, seed: int) -> Stage:
    """The disjoint self-play pools `train` and `test`. Each member may take `moves`."""
    count = 2 * size + (0 if self_play.target is None else _SPARE_MEMBERS)
    run = training(self_play.replace(size=count), game, steps=count * moves, seed=seed)
    return Stage(split, pool=run["policy"], size=size)


def show_adaptation(plan: Plan, task: str, methods: Sequence[Method]) -> None:
    """One chart for the greatest λ and the plain policies, and one for the kinds of modular one."""
    plain = [method for method in methods if method in _PLAIN]
    modular = [method for method in methods if method not in _PLAIN]
    greatest = sorted(method for method in methods if isinstance(method, float))[-1:]
    charts: dict[str, Sequence[Method]] = {
        f"A new partner: {task}": [*greatest, *plain],
        "The same for each kind of modular policy": modular if modular != greatest else [],
    }
    caption = (
        "Means over the test partners. The agent draws its actions, as in the paper, and so do "
        "partners that are policies. Moves count both players'."
    )
    for title, shown in charts.items():
        if names := [_name(method) for method in shown]:
            chosen: dict[str, Any] = {"metric": CURVE, "task": task, "method": names}
            plan.curves(title, x="moves", panels=[], caption=caption, **chosen)
            caption = ""
    plan.table("The returns in figures", columns="metric", task=task, metric=_RETURNS)


def show_modules(plan: Plan, new_task: bool) -> None:
    table = functools.partial(plan.table, rows=["task", "method"], columns="metric")
    table(
        "Distance to optimal",
        metric=[TASK_DISTANCE, PARTNER_DISTANCE],
        caption="How far each kind of module, by itself, is from picking evenly among the optimal "
        "actions, from 0 to 2. A task module that holds the game's rules is near 0.",
    )
    if new_task:
        text = "The inverted task with the training partners, who never played it with the agent."
        table("A new task with old partners", metric=[JOINED, UNCHANGED], caption=text)


def show_cross_play(plan: Plan, game: str, pools: Stage) -> None:
    plan.charts(
        "Cross-play",
        Stage(cross_play, game=game, train=pools["train"], test=pools["test"]),
        caption="Seed 0's self-play partners: the mean return of each, in the first seat, with "
        "each other. The drop away from the diagonal is what conventions cost.",
    )


def split(pool: Pool, size: int) -> dict[str, Policy]:
    if len(pool.latest) < 2 * size:
        raise SettingError(
            f"Only {len(pool.latest)} self-play partners reached the target, and the study "
            f"needs {2 * size}. Give them more moves."
        )

    def part(own: slice) -> Policy:
        earlier = tuple(members[own] for members in pool.earlier)
        return pool.with_params(pool.latest[own][0]).replace(
            latest=pool.latest[own], earlier=earlier
        )

    return {"train": part(np.s_[:size]), "test": part(np.s_[size : 2 * size])}


def adapt(
    algorithm: PPO,
    agent: Policy | None,
    game: str,
    partners: Partners,
    moves: int,
    episodes: int,
    seed: int,
) -> dict[str, Any]:
    """The returns along one run with each partner, as means over the partners."""
    pool, sampled, likeliest = factory.resolve(game, partners), [], []
    assert isinstance(pool, FixedPartnerEnv)
    for number, pair in enumerate(pool.each()):
        own = seeds.derive(seed, "adaptation", number)
        spec = RunSpec.prepare(algorithm, pair, steps=max(1, moves // 2), seed=own, init=agent)
        with Driver(spec, evaluations=0) as driver:
            trainer, curve = driver.trainer, []
            stops = np.unique(np.linspace(0, trainer.rounds, _POINTS + 1).round().astype(int))
            for stop in stops:
                while trainer.done < stop:
                    driver.advance(stop - trainer.done)
                score = evaluate(driver.policy, pair, episodes, seed=own, deterministic=False)
                curve.append(score.mean)
            sampled.append(curve)
            likeliest.append(evaluate(driver.policy, pair, episodes, seed=own).mean)
    return {
        "moves": 2 * trainer.round_steps * stops,
        "sampled": np.mean(sampled, axis=0),
        "likeliest": np.mean(likeliest),
    }


def distance(agent: Policy, game: str, partners: Partners, actions: Any, seed: int) -> Any:
    found = tacit.distance_to_optimal(agent, game, partners, 128, actions=actions, seed=seed)
    return found._asdict()


def joined_return(task: Policy, modules: Policy, game: str, partners: Partners, seed: int) -> Any:
    agent = join(task, modules)
    return evaluate(agent, game, 1536, partners=partners, seed=seed, deterministic=False).mean


def cross_play(game: str, **pools: Policy) -> Chart:
    names = [f"{name} {label[1:]}" for name, pool in pools.items() for label in members(pool)]
    everyone = list(pools.values())
    rows = [row for pool in everyone for row in tacit.cross_play(pool, game, everyone, 256).returns]
    return cross_play_map("", names, names, rows)


def _modular(learner: PPO, **settings: Any) -> ModularPPO:
    return ModularPPO(**learner.to_dict(), **settings)


def _name(method: Method) -> str:
    return method if isinstance(method, str) else f"modular, λ={method:g}"
