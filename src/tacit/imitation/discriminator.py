"""`tacit.Discriminator`."""

import equinox as eqx
import numpy as np

from tacit.core import seeds
from tacit.core.arrays import Array, as_key
from tacit.core.errors import SettingError
from tacit.core.settings import checked
from tacit.data.buffer import Buffer
from tacit.data.episodes import Episodes
from tacit.data.transitions import Transitions
from tacit.imitation.adversarial import Adversarial, State, demonstrated
from tacit.runs.run import Run


class Discriminator:
    """A copy of a GAIL or AIRL run's discriminator, to train or question by itself.

    Its expert side is the run's. Its learner side is the `episodes` that a call gives, or else
    the latest rollouts of the run's learner. The learner doesn't change.
    """

    def __init__(self, run: Run) -> None:
        job = run._job
        if not isinstance(job.algorithm, Adversarial):
            raise SettingError(f"{run.config['algorithm']} has no discriminator. Use GAIL or AIRL.")
        self._algorithm, self._problem = job.algorithm, job.problem
        self._state: State = run.state
        self._rng = seeds.generator(job.seed, "discriminator")

    def train(self, steps: int, episodes: Episodes | None = None) -> dict[str, float]:
        """Take `steps` gradient updates. Returns their mean loss and accuracies."""
        steps, key = checked("steps", steps, int, at_least=1), as_key(seeds.draw_key(self._rng))
        self._state, metrics = _train(
            self._algorithm, self._state, self._side(episodes), key, steps
        )
        return {name: float(value) for name, value in metrics.items()}

    def loss(self, episodes: Episodes | None = None) -> float:
        """The logistic loss over all steps of both sides, with each side counting half."""
        sides = (demonstrated(self._state), self._side(episodes))
        expert, learner = (side[np.arange(side.size)] for side in sides)
        return float(_loss(self._algorithm, self._state, expert, learner))

    def _side(self, episodes: Episodes | None) -> Buffer:
        if episodes is None:
            return self._state.replay
        seen, played = self._problem.observation_space, self._problem.action_space
        fitted = episodes.fitted_to(seen, played, "the run")
        return self._algorithm.buffer_of(fitted, self._state.action_encoder)


_train = eqx.filter_jit(Adversarial.discriminate)


@eqx.filter_jit
def _loss(algorithm: Adversarial, state: State, *sides: Transitions) -> Array:
    return algorithm.judge(state.weights, *(algorithm.evidence(state, side) for side in sides))[0]
