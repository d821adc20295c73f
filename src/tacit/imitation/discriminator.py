"""`tacit.Discriminator`."""

from typing import Any

import equinox as eqx
import numpy as np

from tacit.core import seeds
from tacit.core.arrays import Array, as_key
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, State
from tacit.runs.driver import Run


class Discriminator:
    """A copy of a GAIL or AIRL run's discriminator, to train or question by itself.

    Its expert side is the run's. Its learner side is the `episodes` that a call gives, or else
    the latest rollouts of the run's learner. The learner doesn't change.
    """

    def __init__(self, run: Run) -> None:
        spec = run._spec
        if not isinstance(spec.algorithm, Adversarial):
            raise SettingError(f"{run.config['algorithm']} has no discriminator. Use GAIL or AIRL.")
        self._algorithm, self._problem = spec.algorithm, spec.problem
        self._state: State = run.state
        self._shown = self._algorithm.sampler(spec.problem) or self._state.expert
        self._rng = seeds.generator(spec.seed, "discriminator")

    def train(self, steps: int, episodes: Episodes | None = None) -> dict[str, float]:
        """Take `steps` gradient updates. Returns their mean loss and accuracies."""
        steps, key = checked("steps", steps, int, at_least=1), as_key(seeds.draw_key(self._rng))
        sides = self._shown, self._side(episodes)
        self._state, metrics = _train(self._algorithm, self._state, *sides, key, steps)
        return {name: float(value) for name, value in metrics.items()}

    def loss(self, episodes: Episodes | None = None) -> float:
        """The logistic loss over all steps of both sides, with each side counting half."""
        sides = (self._shown, self._side(episodes))
        expert, learner = (side[np.arange(side.size)] for side in sides)
        return float(_loss(self._algorithm, self._state, expert, learner))

    def _side(self, episodes: Episodes | None) -> Any:
        if episodes is None:
            return self._state.replay
        env: Any = self._problem.env
        spaces = env.observation_space, env.action_space
        fitted = self._algorithm.fit_data(episodes, *spaces, "the run")
        return self._algorithm.sampler(self._problem.replace(data=fitted))


_train = eqx.filter_jit(Adversarial.update_discriminator)


@eqx.filter_jit
def _loss(algorithm: Adversarial, state: State, *sides: Transitions) -> Array:
    expert, learner = (algorithm.encoded(state, side) for side in sides)
    return algorithm.discriminator_loss(state.weights, expert, learner)[0]
