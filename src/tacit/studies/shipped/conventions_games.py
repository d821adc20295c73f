"""The studies `conventions-arms`, `conventions-blocks` and `conventions-hanabi`."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

from tacit.envs.builtin.blocks import CELLS, Blocks
from tacit.partners.self_play import SelfPlay
from tacit.rl.ppo import PPO
from tacit.studies import Plan, Stage, Study, setting
from tacit.studies.shipped import conventions
from tacit.studies.shipped.conventions import (
    BASELINES,
    MASKED,
    SELF_PLAY,
    Baseline,
    Experiment,
    Method,
)

_ARMS_LEARNER = PPO(
    envs=32, horizon=1, minibatch=8, epochs=20, hidden=(30, 30), activation="relu", warmup=0
)
_ARMS_ADAPTER = _ARMS_LEARNER.replace(envs=8, epochs=50)


class _Conventions(Study):
    """The methods that each of the three studies compares."""

    lambdas: tuple[float, ...] = setting((0.0, 0.3, 0.5), "The modular policy's λ.", at_least=0)
    baselines: tuple[Baseline, ...] = setting(BASELINES, "The other methods.")

    @property
    def methods(self) -> list[Method]:
        return [*self.lambdas, *self.baselines]

    @property
    def extremes(self) -> list[float]:
        """The least and the greatest λ, which the new-task protocol compares."""
        return sorted({min(self.lambdas), max(self.lambdas)}) if self.lambdas else []


class ConventionsArms(_Conventions):
    """Conventions in Arms.

    Two players score 1 if they pull the same good arm. In the first m contexts one arm is good,
    which is a rule. In the others two are, and each scripted partner has its habit. Small arms is
    the game of the user study in Shih et al. (2021).
    """

    m: int = setting(2, "Contexts with one good arm.", at_least=0, at_most=4)
    other_m: tuple[int, ...] = setting(
        (0,), "Further values, for the distance to optimal alone.", at_least=0, at_most=4
    )
    moves: int = setting(10_000, "Moves of training, over all partners.", at_least=1)
    adaptation_moves: int = setting(240, "Moves with each new partner.", at_least=1)
    masked: bool = setting(False, "Adapt with the optimal mask too.")
    new_task: bool = setting(False, "Play the inverted task with the old partners.")
    small: bool = setting(False, "Play small arms too.")

    quick: ClassVar = {"seeds": 1, "lambdas": (0.5,), "baselines": (), "other_m": (), "moves": 640}

    def plan(self, plan: Plan) -> None:
        for seed in range(self.seeds):
            self._seed(plan, seed)
        for suffix in ("", MASKED)[: 1 + self.masked]:
            conventions.show_adaptation(plan, f"m={self.m}{suffix}", self.methods)
        if self.small:
            conventions.show_adaptation(plan, "small arms", self.methods)
        if self.lambdas:
            conventions.show_modules(plan, self.new_task)

    def _pools(self, game: str, seed: int) -> Stage:
        """Self-play partners, for fictitious co-play."""
        self_play = SelfPlay(learner=_ARMS_LEARNER)
        return conventions.pools(self_play, game, 4, self.moves // 4 or 1, seed)

    def _seed(self, plan: Plan, seed: int) -> None:
        game = f"tacit/Arms-v0,m={self.m}"
        pools = self._pools(game, seed)
        if seed == 0 and "fcp" in self.baselines:
            conventions.show_cross_play(plan, game, pools)
        arms = Experiment(
            task=f"m={self.m}",
            game=game,
            seed=seed,
            train="train",
            test="test",
            learner=_ARMS_LEARNER,
            moves=self.moves,
            adapter=_ARMS_ADAPTER,
            adaptation_moves=self.adaptation_moves,
            narrow=5,
            early=0.6,
            self_play=pools["train"],
        )
        arms.new_partners(plan, self.methods, self.masked)
        for m in sorted({self.m, *self.other_m}):
            other = dataclasses.replace(arms, task=f"m={m}", game=f"tacit/Arms-v0,m={m}")
            for weight in self.lambdas:
                other.distance(plan, weight)
        for weight in self.extremes if self.new_task else ():
            arms.new_task(plan, weight, self.moves, self.moves)
        if self.small:
            pool = self._pools(game := "tacit/SmallArms-v0", seed)["train"]
            small = dataclasses.replace(arms, task="small arms", game=game, self_play=pool)
            small.new_partners(plan, self.methods)


_PLACING = tuple(range(CELLS))
"""The actions that the distance to optimal looks at. Passing is as good as staying put."""

_LEARNER = PPO(
    envs=32, horizon=20, minibatch=160, epochs=5, hidden=(80, 80), activation="relu", warmup=0
)
_ADAPTER = _LEARNER.replace(horizon=10, minibatch=80, learning_rate=3e-3)
_UNLEARNER = _ADAPTER.replace(learning_rate=6e-3, entropy=0.05)
_SELF_PLAYER = _LEARNER.replace(
    horizon=30, epochs=4, hidden=(64, 64), learning_rate=5e-3, anneal=False, entropy=0.07
)
"""With less entropy, a player and its copy settle on one signal for several cells."""


class ConventionsBlocks(_Conventions):
    """Conventions in Blocks.

    Red sees the goal and must signal blue's cell, and each partner reads the signals its own way.
    The best return is 20. Agents adapt to self-play partners that they have never met, and play an
    inverted task with scripted partners that they met only in the original (Shih et al. 2021).
    """

    partners: int = setting(4, "Self-play partners in each of the two pools.", at_least=1)
    target: float = setting(19.2, "The return at which a self-play partner is kept.")
    self_play_moves: int = setting(300_000, "The most that a partner may take.", at_least=1)
    moves: int = setting(200_000, "Moves of training, over all partners.", at_least=1)
    adaptation_moves: int = setting(25_600, "Moves with each new partner.", at_least=1)
    masked: bool = setting(False, "Adapt with the optimal mask too.")
    new_task: bool = setting(True, "Play the inverted task with old, scripted partners.")

    quick: ClassVar = {
        "seeds": 1,
        "lambdas": (0.5,),
        "baselines": (),
        "partners": 1,
        "target": 5.0,
        "moves": 2560,
        "adaptation_moves": 1280,
        "new_task": False,
    }

    def plan(self, plan: Plan) -> None:
        self_play = SelfPlay(target=self.target, checkpoints=(0.0, 0.1), learner=_SELF_PLAYER)
        learners = {"learner": _LEARNER, "adapter": _ADAPTER, "unlearner": _UNLEARNER}
        for blocks in _among(self, plan, "tacit/Blocks-v0", self_play, **learners):
            blocks.new_partners(plan, self.methods, self.masked)
            scripted = dataclasses.replace(
                blocks, task="scripted partners", train="train", test=Blocks().pools["test"][:3]
            )
            for weight in self.lambdas:
                blocks.distance(plan, weight, _PLACING)
            for weight in self.extremes if self.new_task else ():
                scripted.distance(plan, weight, _PLACING)
                scripted.new_task(plan, weight, self.moves // 2, self.moves)
        for suffix in ("", MASKED)[: 1 + self.masked]:
            conventions.show_adaptation(plan, SELF_PLAY + suffix, self.methods)
        if self.lambdas:
            conventions.show_modules(plan, self.new_task)


class ConventionsHanabi(_Conventions):
    """Conventions in Hanabi.

    The game has one colour, five ranks and hands of two, so the best return is 5. Agents train
    with one pool of self-play partners, and adapt to each member of another (Shih et al. 2021).
    """

    seeds: int = 3
    hidden: tuple[int, ...] = setting((64, 64), "Every network's hidden layers.", at_least=1)
    partners: int = setting(4, "Self-play partners in each of the two pools.", at_least=1)
    self_play_moves: int = setting(200_000, "Moves that each partner trains for.", at_least=1)
    moves: int = setting(250_000, "Moves of training, over all partners.", at_least=1)
    adaptation_moves: int = setting(25_600, "Moves with each new partner.", at_least=1)

    quick: ClassVar = {
        "seeds": 1,
        "lambdas": (),
        "baselines": ("scratch",),
        "partners": 1,
        "self_play_moves": 1280,
        "adaptation_moves": 1280,
    }

    def plan(self, plan: Plan) -> None:
        learner = _LEARNER.replace(hidden=self.hidden, epochs=PPO.epochs, learning_rate=2e-3)
        adapter = learner.replace(horizon=10, minibatch=80, epochs=5)
        given = {"learner": learner, "adapter": adapter, "episodes": 256, "narrow": 50}
        for hanabi in _among(self, plan, "tacit/Hanabi-v0", SelfPlay(learner=learner), **given):
            hanabi.new_partners(plan, self.methods)
        conventions.show_adaptation(plan, SELF_PLAY, self.methods)


def _among(
    study: ConventionsBlocks | ConventionsHanabi, plan: Plan, game: str, run: SelfPlay, **given: Any
) -> Iterator[Experiment]:
    """Each seed's experiment with self-play partners. Seed 0's get a map of their cross-play."""
    given |= {"moves": study.moves, "adaptation_moves": study.adaptation_moves}
    for seed in range(study.seeds):
        pools = conventions.pools(run, game, study.partners, study.self_play_moves, seed)
        if seed == 0:
            conventions.show_cross_play(plan, game, pools)
        train, test = pools["train"], pools["test"]
        yield Experiment(SELF_PLAY, game, seed, train, test, self_play=train, **given)
