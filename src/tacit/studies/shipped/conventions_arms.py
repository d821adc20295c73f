"""The study `conventions-arms`."""

import dataclasses
from typing import ClassVar

from tacit.partners.self_play import SelfPlay
from tacit.rl.ppo import PPO
from tacit.studies import Plan, Stage, setting
from tacit.studies.shipped import conventions
from tacit.studies.shipped.conventions import MASKED, Conventions, Experiment

_LEARNER = PPO(
    envs=32, horizon=1, minibatch=8, epochs=20, hidden=(30, 30), activation="relu", warmup=0
)
_ADAPTER = _LEARNER.replace(envs=8, epochs=50)


class ConventionsArms(Conventions):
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

    quick: ClassVar = {
        "seeds": 1,
        "lambdas": (0.5,),
        "baselines": (),
        "other_m": (),
        "moves": 640,
    }

    def plan(self, plan: Plan) -> None:
        for seed in range(self.seeds):
            self._seed(plan, seed)
        for suffix in ("", MASKED)[: 1 + self.masked]:
            conventions.show_adaptation(plan, f"m={self.m}{suffix}", self.methods)
        if self.small:
            conventions.show_adaptation(plan, "small arms", self.methods)
        if self.lambdas:
            conventions.show_distance(plan)
        if self.lambdas and self.new_task:
            conventions.show_new_task(plan)

    def _pools(self, game: str, seed: int) -> Stage:
        """Self-play partners, for fictitious co-play."""
        return conventions.pools(SelfPlay(learner=_LEARNER), game, 4, self.moves // 4 or 1, seed)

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
            learner=_LEARNER,
            moves=self.moves,
            adapter=_ADAPTER,
            adaptation_moves=self.adaptation_moves,
            narrow=2,
            self_play=pools["train"],
        )
        for masked in (False, True)[: 1 + self.masked]:
            for method in self.methods:
                arms.new_partner(plan, method, masked)
        for m in sorted({self.m, *self.other_m}):
            other = dataclasses.replace(arms, task=f"m={m}", game=f"tacit/Arms-v0,m={m}")
            for weight in self.lambdas:
                other.distance(plan, weight)
        for weight in conventions.extremes(self.lambdas) if self.new_task else ():
            arms.new_task(plan, weight, self.moves, self.moves)
        if self.small:
            pool = self._pools(game := "tacit/SmallArms-v0", seed)["train"]
            small = dataclasses.replace(arms, task="small arms", game=game, self_play=pool)
            for method in self.methods:
                small.new_partner(plan, method)
