"""The study `conventions-blocks`."""

import dataclasses
from typing import ClassVar

from tacit.envs.builtin.blocks import CELLS, Blocks
from tacit.partners.self_play import SelfPlay
from tacit.rl.ppo import PPO
from tacit.studies import Plan, setting
from tacit.studies.shipped import conventions
from tacit.studies.shipped.conventions import MASKED, SELF_PLAY, Conventions, Experiment

_GAME = "tacit/Blocks-v0"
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


class ConventionsBlocks(Conventions):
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
        players = SelfPlay(target=self.target, checkpoints=(0.0, 0.1), learner=_SELF_PLAYER)
        for seed in range(self.seeds):
            pools = conventions.pools(players, _GAME, self.partners, self.self_play_moves, seed)
            experiment = Experiment.among(
                plan,
                pools,
                _GAME,
                seed,
                learner=_LEARNER,
                moves=self.moves,
                adapter=_ADAPTER,
                adaptation_moves=self.adaptation_moves,
                unlearner=_UNLEARNER,
            )
            for masked in (False, True)[: 1 + self.masked]:
                for method in self.methods:
                    experiment.new_partner(plan, method, masked)
            scripted = dataclasses.replace(
                experiment, task="scripted partners", train="train", test=Blocks().pools["test"][:3]
            )
            for weight in self.lambdas:
                experiment.distance(plan, weight, _PLACING)
            for weight in conventions.extremes(self.lambdas) if self.new_task else ():
                scripted.distance(plan, weight, _PLACING)
                scripted.new_task(plan, weight, self.moves // 2, self.moves)
        for suffix in ("", MASKED)[: 1 + self.masked]:
            conventions.show_adaptation(plan, SELF_PLAY + suffix, self.methods)
        if self.lambdas:
            conventions.show_distance(plan)
        if self.lambdas and self.new_task:
            conventions.show_new_task(plan)
