"""The study `conventions-hanabi`."""

from typing import ClassVar

from tacit.partners.self_play import SelfPlay
from tacit.rl.ppo import PPO
from tacit.studies import Plan, setting
from tacit.studies.shipped import conventions
from tacit.studies.shipped.conventions import SELF_PLAY, Conventions, Experiment

_GAME = "tacit/Hanabi-v0"


class ConventionsHanabi(Conventions):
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
        learner = PPO(
            envs=32,
            horizon=20,
            minibatch=160,
            hidden=self.hidden,
            activation="relu",
            learning_rate=2e-3,
            warmup=0,
        )
        players = SelfPlay(learner=learner)
        for seed in range(self.seeds):
            pools = conventions.pools(players, _GAME, self.partners, self.self_play_moves, seed)
            experiment = Experiment.among(
                plan,
                pools,
                _GAME,
                seed,
                learner=learner,
                moves=self.moves,
                adapter=learner.replace(horizon=10, minibatch=80, epochs=5),
                adaptation_moves=self.adaptation_moves,
                episodes=256,
            )
            for method in self.methods:
                experiment.new_partner(plan, method)
        conventions.show_adaptation(plan, SELF_PLAY, self.methods)
