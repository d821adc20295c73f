"""The study `overcooked`."""

import dataclasses
import functools
import itertools
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeAlias, get_args

import numpy as np

import tacit
from tacit.core import seeds, storage
from tacit.core.errors import FileError, SettingError
from tacit.data.episodes import Episodes
from tacit.envs.builtin.overcooked.kitchen import LAYOUTS
from tacit.imitation.bc import BC
from tacit.nn import Policy
from tacit.partners.modular import ModularPPO
from tacit.partners.self_play import SelfPlay
from tacit.rl.ppo import PPO
from tacit.studies import Plan, Stage, Study, setting, training
from tacit.studies.stages import chosen_members

Method: TypeAlias = Literal[
    "clone", "self-play", "fcp", "fcp-history", "best-response", "modular", "ceiling"
]

_CLONER = BC(
    hidden=(128, 128),
    activation="relu",
    weight_decay=0.3,
    learning_rate=5e-3,
    members=3,
    validation=0,
)
_FINE_CLONER = BC(learning_rate=5e-4, validation=0)
_LEARNER = PPO(
    envs=64,
    horizon=64,
    minibatch=512,
    epochs=2,
    activation="relu",
    learning_rate=2e-3,
    entropy=0.02,
)
_ADAPTER = _LEARNER.replace(learning_rate=5e-4)
_POOL, _CHECKPOINTS, _HISTORY, _GROUPS = 4, (0.0, 0.25), 4, 3
_FINE_UPDATES, _EPISODES = 200, 100

SCORE = "score with the proxy"
BEFORE, GAIN, CONTROL = "before", "gain from the person's clone", "gain from everybody's clone"


class Cooking(Study):
    """Cooking with people.

    A clone of the `test` games of Carroll et al. (2019) is the proxy, which stands for a new
    person. Agents know only the `train` games, or none; the ceiling alone trains with the proxy.
    A score is the soups' reward in 400 steps, as the mean of both seats. All draw their actions.
    """

    seeds: int = 3
    data: str | None = setting(
        None, "The folder with overcooked_2019_train.csv.gz and overcooked_2019_test.csv.gz."
    )
    layouts: tuple[str, ...] = setting(tuple(LAYOUTS), "The kitchens.")
    methods: tuple[Method, ...] = setting(
        tuple(name for name in get_args(Method) if name != "fcp-history"), "The agents to score."
    )
    updates: int = setting(8000, "Updates of a clone.", at_least=1)
    self_play_moves: int = setting(600_000, "Moves of each member of the pool.", at_least=1)
    steps: int = setting(1_000_000, "An agent's steps with its partners.", at_least=1)
    adaptation_steps: int = setting(
        200_000, "Its steps with the clone of one person, or 0 for none.", at_least=0
    )

    quick: ClassVar = {
        "seeds": 1,
        "layouts": ("cramped_room",),
        "methods": ("clone", "best-response"),
        **dict.fromkeys(("updates", "self_play_moves", "steps", "adaptation_steps"), 200),
    }

    def plan(self, plan: Plan) -> None:
        files = [self._file(part) for part in ("train", "test")]
        for seed, layout in itertools.product(range(self.seeds), self.layouts):
            games = (Stage(recorded, path=path, layout=layout) for path in files)
            kitchen = _Kitchen(self, layout, seed, *games)
            labels: dict[str, Any] = {"task": layout, "seed": seed}
            for method in self.methods:
                score = kitchen.score(kitchen.agent(method), kitchen.proxy)
                plan.record(score, method=method, metric=SCORE, **labels)
            if self.adaptation_steps:
                found = kitchen.adaptation()
                for metric in (BEFORE, GAIN, CONTROL):
                    plan.record(found[metric], method="best-response", metric=metric, **labels)
        if self.methods:
            plan.table("With the proxy", metric=SCORE)
            plan.table("The mean of the layouts", columns="metric", metric=SCORE)
        if self.adaptation_steps:
            caption = (
                "Each seed takes one cook of another test game. The agent trains on with a clone "
                "of that game's first half, and is scored with a clone of its second half. As a "
                "control, it trains as long with the clone that it knows already."
            )
            shown: dict[str, Any] = {"columns": "metric", "metric": [BEFORE, GAIN, CONTROL]}
            plan.table("Adapting to one person", rows="task", caption=caption, **shown)
            plan.table("The same over all layouts", rows="method", **shown)

    def _file(self, part: str) -> Path:
        if self.data is None:
            raise SettingError("This study needs people's recorded games. Give --data.")
        if not (path := storage.existing(self.data) / f"overcooked_2019_{part}.csv.gz").exists():
            raise FileError(f"{self.data} holds no {path.name}. Give the folder that does.")
        return path


@dataclasses.dataclass(frozen=True)
class _Kitchen:
    """The stages of one layout and seed."""

    study: Cooking
    layout: str
    seed: int
    train_games: Stage
    test_games: Stage

    @functools.cached_property
    def clone(self) -> Any:
        return self._cloned(_CLONER, self.train_games, self.study.updates, "clone")

    @functools.cached_property
    def proxy(self) -> Any:
        return self._cloned(_CLONER, self.test_games, self.study.updates, "proxy")

    def agent(self, method: Method) -> Any:
        """Fictitious co-play starts from a self-play agent, and all that meet clones from it."""
        pool, members, steps = self._pool(1), self._members(self._pool(1)), self.study.steps
        match method:
            case "clone":
                return self.clone
            case "self-play":
                return pool
            case "fcp":
                return self._trained(_LEARNER, members, pool, steps)
            case "fcp-history":
                return self._trained(_LEARNER, members, self._pool(_HISTORY), steps)
            case "modular":
                groups = (Stage(group, games=self.train_games, number=n) for n in range(_GROUPS))
                partners = [self._fine_clone(games) for games in groups]
                modular = ModularPPO(**_LEARNER.to_dict())
                return self._trained(modular, partners, self.agent("fcp"), steps)
        partner = self.proxy if method == "ceiling" else self.clone
        return self._trained(_LEARNER, partner, self.agent("fcp"), steps)

    def score(self, agent: Any, partner: Any, seats: tuple[int, ...] = (1, 2)) -> Stage:
        where = {"game": self._game, "seats": seats, "seed": self.seed}
        return Stage.verbatim(mean_score, agent=agent, partner=partner, **where)

    def adaptation(self) -> Stage:
        agent, steps = self.agent("best-response"), self.study.adaptation_steps
        theirs = self.seed % 2 + 1
        halves = Stage(halved, games=self.test_games, number=self.seed, seat=theirs)
        early, late = (self._fine_clone(halves[half]) for half in range(2))
        adapted, control = (
            self._trained(_ADAPTER, each, agent, steps) for each in (early, self.clone)
        )
        scores = [self.score(each, late, (3 - theirs,)) for each in (agent, adapted, control)]
        return Stage(gains, scores=scores)

    @property
    def _game(self) -> str:
        return f"tacit/Overcooked-v0,layout={self.layout}"

    def _pool(self, history: int) -> Any:
        size, learner = _POOL if history == 1 else 1, _LEARNER.replace(envs=32, horizon=128)
        method = SelfPlay(size=size, checkpoints=_CHECKPOINTS, learner=learner, history=history)
        return self._trained(method, None, None, size * self.study.self_play_moves)

    def _members(self, pool: Any) -> Stage:
        return Stage(chosen_members, pool=pool, choice="@history")

    def _trained(self, algorithm: Any, partners: Any, init: Any, steps: int) -> Any:
        game = f"{self._game},shaping=true,random_seats=true"
        given = {"partners": partners, "init": init}
        return training(algorithm, game, **given, steps=steps, episodes=1, seed=self.seed)["policy"]

    def _fine_clone(self, games: Any) -> Any:
        """Too little for a clone of its own, so it starts from everybody's."""
        return self._cloned(_FINE_CLONER, games, _FINE_UPDATES, "clone", self.clone)

    def _cloned(self, cloner: BC, games: Any, updates: int, name: str, init: Any = None) -> Any:
        seed = seeds.derive(self.seed, name)
        return training(cloner, data=games, init=init, steps=updates, seed=seed)["policy"]


def recorded(path: Path, layout: str) -> Episodes:
    return tacit.load(path, layout=layout)


def group(games: Episodes, number: int) -> Episodes:
    """Both cooks of every few games. The first cooks' episodes come before the second cooks'."""
    return games[np.arange(len(games)) % (len(games) // 2) % _GROUPS == number]


def halved(games: Episodes, number: int, seat: int) -> list[Episodes]:
    count = len(games) // 2
    game, both = games[(seat - 1) * count + number % count], games.spaces()
    spaces: dict[str, Any] = dict(zip(("observation_space", "action_space"), both, strict=True))
    halves = zip(
        *(np.array_split(own, 2) for own in (game.observations, game.actions)), strict=True
    )
    return [
        Episodes.from_lengths(obs, actions, lengths=[len(obs)], terminated=False, **spaces)
        for obs, actions in halves
    ]


def mean_score(agent: Policy, partner: Policy, game: str, seats: Any, seed: int) -> float:
    how: dict[str, Any] = {"partners": partner, "seed": seed, "deterministic": False}
    return float(
        np.mean([tacit.evaluate(agent, game, _EPISODES, seat=s, **how).mean for s in seats])
    )


def gains(scores: list[float]) -> dict[str, float]:
    before, adapted, control = scores
    return {BEFORE: before, GAIN: adapted - before, CONTROL: control - before}
