"""From a player and simulators to checked batches of steps."""

import contextlib
import math
from collections.abc import Iterator, Mapping

import numpy as np

from tacit.core import spaces, trees, values
from tacit.core.errors import DivergedError, EnvError
from tacit.core.trees import Tree
from tacit.data.transitions import Transitions
from tacit.envs.agents import Agent
from tacit.envs.factory import EnvFactory
from tacit.envs.host.simulators import Simulators


def step_all(
    source: EnvFactory,
    simulators: Simulators,
    seen: Mapping[int, Tree],
    player: Agent,
    rng: np.random.Generator,
) -> dict[int, Transitions]:
    """One step of each copy in `seen`. It gets a clipped action, and the step keeps the raw one."""
    observations = trees.stack(list(seen.values()))
    actions = np.asarray(player(observations, rng))
    if not np.isfinite(actions).all():
        with _blaming(source):
            values.check_finite(observations, "observations")
        raise DivergedError("The policy chose an action that is not finite.")
    taken = spaces.deliver(source.action_space, actions)
    outcomes = simulators.step(dict(zip(seen, taken, strict=True)))
    return {
        copy: Transitions(observation, action, *outcomes[copy])
        for (copy, observation), action in zip(seen.items(), actions, strict=True)
    }


def assemble(source: EnvFactory, steps: list[Transitions]) -> Transitions:
    """Single steps as one batch."""
    shape = () if source.reward_space is None else source.reward_space.shape
    with _blaming(source):
        batch = Transitions(*(trees.stack(column) for column in zip(*steps, strict=True)))
        rewards = values.as_numbers(batch.reward, "rewards")
    if (size := rewards[0].size) != math.prod(shape):
        raise EnvError(
            f"{source.name} gave a reward of {size} numbers, where {math.prod(shape)} would fit. "
            "Return one number, or give it a reward_space of the reward's shape."
        )
    rewards = rewards.reshape(len(steps), *shape)
    batch = checked(source, batch._replace(reward=rewards))
    return batch._replace(reward=rewards.astype(np.float32))


def checked(source: EnvFactory, batch: Transitions) -> Transitions:
    """The batch, unless it holds a number that would poison a learner or a score."""
    with _blaming(source):
        values.check_finite(batch.observation, "observations")
        values.check_finite(batch.next_observation, "observations")
        values.check_finite(batch.reward, "rewards")
    return batch


@contextlib.contextmanager
def _blaming(source: EnvFactory) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = str(error).split(". ")[0]
        raise EnvError(f"{source.name} gave a bad step. {cause}. Mend the environment.") from error
