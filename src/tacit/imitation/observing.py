"""Demonstrations that may lack actions (Torabi et al. 2018), and parts of the observation too."""

from typing import Self, TypeVar

import numpy as np
from gymnasium.spaces import Box, Space

from tacit.core import spaces
from tacit.core.errors import DataError, SettingError, SpaceError
from tacit.core.settings import setting
from tacit.data.episodes import Episodes
from tacit.imitation.with_learner import WithLearner
from tacit.nn import Encoder
from tacit.nn.encoder import ColumnEncoder
from tacit.rl import Problem

S = TypeVar("S")


class Observing(WithLearner[S]):
    """The reward reads what the demonstrations hold. The policy reads all that there is."""

    actions: bool | None = setting(
        None,
        "The reward sees actions. Otherwise it sees what the observation does next. Default: if "
        "the demonstrations have actions, and whole observations.",
    )
    columns: tuple[int, ...] = setting(
        (),
        "If the demonstrations hold only some of the observation's columns: which, in their order, "
        "counted from 0.",
        at_least=0,
    )

    @property
    def reads_actions(self) -> bool:
        return not self.columns and self.actions is not False

    def fit_data(
        self, data: Episodes, obs_space: Space, action_space: Space, where: str
    ) -> Episodes:
        if self.actions and self.columns:
            raise SettingError("Actions need whole observations. Give --columns or --actions.")
        if self.actions or (self.reads_actions and data.actions is not None):
            return super().fit_data(data, obs_space, action_space, where)
        data = data.replace(actions=None)
        if self.columns:
            return self._spread(data, obs_space, action_space, where)
        try:
            seen = spaces.narrowed(obs_space, data.observations)
            return data.fitted_to(seen, action_space, where)
        except SpaceError as error:
            hint = " Choose among its columns with --obs. If it holds only some, give --columns."
            raise SpaceError(f"{error}{hint * _is_vector(obs_space)}") from None

    def resolve(self, problem: Problem) -> Self:
        shown = problem.data is None or problem.data.actions is not None
        filled = self.fill(actions=shown and not self.columns)
        if self.columns:
            self._check_columns(spaces.frame_space(problem.observation_space))
        return WithLearner.resolve(filled, problem)

    def notes(self, problem: Problem) -> tuple[str, ...]:
        whole, found = spaces.frame_space(problem.observation_space), [*super().notes(problem)]
        if keys := problem.data and spaces.keys_beyond(whole, problem.data.spaces()[0]):
            found += [
                f"The data lacks these keys, so only the policy sees them: {', '.join(keys)}."
            ]
        if self.columns:
            found += ["With --columns the reward reads no actions, even if the data has them."]
        if not self.actions and problem.history == 1 and self.encoder(problem).images:
            found += ["The reward sees one frame, and so no motion in images. Try --history 2."]
        return tuple(found)

    def encoder(self, problem: Problem) -> Encoder:
        """Of the demonstrated part of an observation."""
        if self.columns:
            return ColumnEncoder.of(problem.observation_space, self.columns)
        if self.actions or problem.data is None:
            return Encoder.create(problem.observation_space)
        return Encoder.create(spaces.with_history(problem.data.spaces()[0], problem.history))

    def _spread(self, data: Episodes, space: Space, action_space: Space, where: str) -> Episodes:
        """With each column in its place in a whole observation. The others are never read."""
        width, columns = self._check_columns(space), list(self.columns)
        if len(columns) < width and data.spaces()[0].shape == space.shape:
            return data.fitted_to(space, action_space, where)
        held = Box(-np.inf, np.inf, (len(columns),))
        data = data.fitted_to(held, action_space, f"the {len(columns)} --columns of {where}")

        def spread(rows: np.ndarray) -> np.ndarray:
            whole = np.zeros((len(rows), width), rows.dtype)
            whole[:, columns] = rows
            return whole

        obs, finals = spread(data.observations), spread(data.final_observations)
        return data.replace(observations=obs, final_observations=finals, observation_space=space)

    def _check_columns(self, space: Space) -> int:
        """The width of the observation."""
        if not (space.shape and _is_vector(space)):
            raise DataError(
                f"--columns is for a vector, and not {spaces.describe(space)}. Of a Dict, the data "
                "may simply leave out keys."
            )
        width = space.shape[0]
        if len(set(self.columns) & set(range(width))) < len(self.columns):
            raise SettingError(f"--columns must be different numbers from 0 to {width - 1}.")
        return int(width)


def _is_vector(space: Space) -> bool:
    return isinstance(space, Box) and len(space.shape) == 1
