"""The one type that holds demonstrations and logs."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium.spaces import Space

from tacit.core import spaces, trees, values
from tacit.core.display import Displayed
from tacit.core.errors import DataError, SpaceError
from tacit.core.schema import Schema
from tacit.core.storage import PathLike
from tacit.core.trees import Tree
from tacit.core.wording import counted, warn
from tacit.data import encoding, fields, frames, inference, splitting
from tacit.data.transitions import Transitions

_OTHERS_ENDINGS = (".csv", ".tsv", ".parquet", ".h5", ".hdf5", ".npz")


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Episodes(Displayed):
    """Episodes laid end to end, with their numbers as the source held them.

    Make one with `tacit.load`, `tacit.collect` or `Episodes.from_arrays`. `len` counts episodes,
    and indexing picks some of them.

    Attributes:
        observations: The state in which each action was taken: an array with one row a step, or
            a dict or tuple of such arrays. A camera's many frames stay on disk, and are read as
            they are indexed.
        actions: One row a step, or None for observations alone.
        rewards: One number or vector a step, or None if they were not recorded.
        lengths: The steps in each episode.
        terminated: For each episode, whether it ended by itself. If not, it was truncated.
        final_observations: For each episode, the state after its last step. None if the source
            has none.
        has_final: For each episode, whether its row of `final_observations` was recorded.
        end_assumed: For each episode, whether `terminated` is a guess from its length.
        observation_space: The space that the source or the user stated, if any.
        action_space: The same for actions.
        format: The kind of file that the episodes came from.
        notes: Every guess that was made in reading them.
        time_limit: That of the environment, once `with_time_limit` has been told.
        unrecorded: What the source has no place for: `"boundaries"` of episodes, apart from its
            flags, or `"truncations"`. Only then may a time limit overrule it.
        schema: The names and categories of the columns, if the source was a table.
        propensities: The probability, or the density, with which each step's action was chosen.
    """

    observations: Tree
    actions: Tree
    rewards: np.ndarray | None
    lengths: np.ndarray
    terminated: np.ndarray
    final_observations: Tree
    has_final: np.ndarray
    end_assumed: np.ndarray
    observation_space: Space | None = None
    action_space: Space | None = None
    format: str = "arrays"
    notes: tuple[str, ...] = ()
    time_limit: int | None = None
    unrecorded: frozenset[str] = frozenset()
    schema: Schema | None = None
    propensities: np.ndarray | None = None

    @classmethod
    def from_arrays(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any = None,
        terminations: Any = None,
        truncations: Any = None,
        next_observations: Any = None,
        *,
        observation_space: Space | None = None,
        action_space: Space | None = None,
        propensities: Any = None,
    ) -> Self:
        """Episodes from arrays with one row a step. The arrays are never changed.

        An episode ends at a flag, or where a next observation isn't the following row's. Steps
        left after the last end are kept, as a truncated episode. Without `next_observations`,
        `observations` may hold each episode's last one too, after its others. `actions` is None
        for observations alone.
        """
        for space in (observation_space, action_space):
            if space is not None:
                spaces.to_json(space)
        observations = fields.nested_rows(observations, "observations")
        per_step = {"actions": actions, "terminations": terminations, "truncations": truncations}
        steps, broken = fields.count(observations, **per_step), np.zeros(0, np.int64)
        if next_observations is not None:
            next_observations = fields.nested_rows(next_observations, "next_observations")
            fields.check_lengths(steps, observations, "observations")
            fields.check_lengths(steps, next_observations, "next_observations")
            fields.check_alike(observations, next_observations, "next_observations")
            values.check_finite(observations, "observations")
            values.check_finite(next_observations, "next_observations")
            broken = splitting.breaks(observations, next_observations)
        terminated = splitting.flags(terminations, steps, "terminations")
        truncated = splitting.flags(truncations, steps, "truncations")
        stuck = splitting.stuck(terminated, truncated)
        ends, notes = splitting.close((terminated | truncated) & ~stuck, broken)
        if stuck.any():
            notes.append(splitting.note_on_inner_flags(stuck))
        if propensities is not None:
            propensities = fields.rows(propensities, "propensities").reshape(-1)
            fields.check_lengths(steps, propensities, "propensities")
        is_bare = next_observations is None and not truncated.any()
        data = cls.from_lengths(
            observations,
            actions,
            rewards,
            lengths=np.diff(ends, prepend=0),
            terminated=terminated[ends - 1],
            final_observations=trees.take(next_observations, ends - 1),
            observation_space=observation_space,
            action_space=action_space,
            propensities=propensities,
            notes=tuple(notes),
            unrecorded=frozenset(["boundaries"] * is_bare),
        )
        warn(splitting.note_on_single_steps(data.lengths))
        return data

    @classmethod
    def from_lengths(
        cls,
        observations: Any,
        actions: Any,
        rewards: Any = None,
        *,
        lengths: Any,
        terminated: Any,
        final_observations: Any = None,
        has_final: Any = None,
        end_assumed: Any = False,
        finite: bool = False,
        **details: Any,
    ) -> Self:
        """Checked episodes from per-step arrays that are already split. Every reader ends here.

        `observations` may hold each episode's last one too, after its others. Where
        `end_assumed`, the source says only that the episode ended, and its length decides how.
        `finite` says that the caller has looked for NaN already.
        """
        found = fields.shaped(observations, actions, rewards, final_observations, lengths)
        for name in () if finite else ("observations", "actions", "rewards", "final_observations"):
            values.check_finite(found[name], name.replace("_", " "))
        if has_final is None:
            has_final = found["final_observations"] is not None
        flags = {"terminated": terminated, "has_final": has_final, "end_assumed": end_assumed}
        found |= {name: np.full(len(lengths), flag, bool) for name, flag in flags.items()}
        return cls(**found, **details).with_time_limit(None)

    @classmethod
    def concatenate(cls, parts: Iterable["Episodes"]) -> Self:
        """One dataset from several. It has actions or rewards only if all of them do."""
        alike, schema = encoding.agreed(list(parts))
        return cls(**fields.joined(alike), schema=schema)

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Self:
        """The episodes that an integer, slice, mask or list of integers picks."""
        chosen = np.atleast_1d(self._numbers[index])
        lengths = self.lengths[chosen]
        offsets = self.starts[chosen] - (np.cumsum(lengths) - lengths)
        rows = np.repeat(offsets, lengths) + np.arange(lengths.sum())
        return self.replace(
            **{name: frames.take(getattr(self, name), rows) for name in fields.PER_STEP},
            **{name: frames.take(getattr(self, name), chosen) for name in fields.PER_EPISODE},
        )

    def __repr__(self) -> str:
        return f"<Episodes: {len(self):,} episodes, {self.steps:,} steps>"

    @property
    def steps(self) -> int:
        return int(self.lengths.sum())

    @property
    def truncated(self) -> np.ndarray:
        """For each episode, whether it was cut short, by a time limit or by the recording's end."""
        return ~self.terminated

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """The row of each episode's first step."""
        return np.cumsum(self.lengths) - self.lengths

    @property
    def returns(self) -> np.ndarray | None:
        """Each episode's undiscounted return, or None without rewards."""
        if self.rewards is None:
            return None
        returns: np.ndarray = np.add.reduceat(self.rewards, self.starts, dtype=np.float64)
        return returns

    def spaces(self) -> tuple[Space, Any]:
        """The observation and action spaces: as stated, or inferred from any values."""
        obs_space, action_space = self.observation_space, self.action_space
        if obs_space is None or action_space is None:
            self._check_not_empty("infer spaces from")
        if obs_space is None:
            obs_space = inference.observation_space(self.observations, self._recorded_finals())
        if action_space is None and self.actions is not None:
            action_space = inference.action_space(self.actions)
        return obs_space, action_space

    def guesses(self) -> list[str]:
        """The reader's notes, and what is assumed about the spaces and the episodes' ends."""
        found = list(self.notes)
        if (assumed := self.end_assumed).any():
            found.append(splitting.note_on_ends(self.lengths[assumed], self.terminated[assumed]))
        doubts = [
            splitting.note_on_single_steps(self.lengths),
            splitting.note_on_overruns(self.lengths, self.time_limit),
            self._doubt_of_terminations(),
        ]
        if len(self) >= 20 and np.mean(self.lengths == 1) > 0.9:
            doubts.append("Nearly every episode is a single step. If that is wrong, so is a flag.")
        found += filter(None, doubts)
        stated = {"observation": self.observation_space, "action": self.action_space}
        for (kind, known), space in zip(stated.items(), self.spaces(), strict=True):
            if known is None and space is not None:
                found.append(inference.note_on_space(kind, space))
        return found

    def transitions(self, *, need_next: bool = True) -> Transitions:
        """The steps, one row each.

        With `need_next`, a truncated episode's last step is left out if the state after it is
        unknown. A terminated one's stays, with its own observation as the next: nothing may
        depend on the state after a termination. Otherwise `next_observation` is None.
        """
        last = self.starts + self.lengths - 1
        terminated, truncated = np.zeros((2, self.steps), bool)
        terminated[last], truncated[last] = self.terminated, self.truncated
        steps = Transitions(
            self.observations, self.actions, self.rewards, None, terminated, truncated
        )
        if not need_next:
            return steps
        following = fields.next_observations(self.observations, self.lengths, self.padded_finals())
        steps = steps._replace(next_observation=following)
        unknown = self.truncated & ~self.has_final
        if not unknown.any():
            return steps
        truncated[last[unknown & (self.lengths > 1)] - 1] = True
        kept: Transitions = frames.take(steps, np.delete(np.arange(self.steps), last[unknown]))
        return kept

    def padded_finals(self) -> Tree:
        """`final_observations`, with an episode's last observation where it has none."""
        return fields.padded_finals(
            self.observations, self.lengths, self.final_observations, self.has_final
        )

    def with_time_limit(self, limit: int | None) -> Self:
        """With the ends that the source leaves open decided again, knowing a time limit."""
        if limit and self.actions is None and self.lengths.max(initial=0) == limit + 1:
            limit += 1  # Observations alone may include the one after the last step.
        data = self.replace(time_limit=limit)
        if limit is not None and "boundaries" in self.unrecorded:
            data = data._cut_at(limit)
        warn(splitting.note_on_overruns(data.lengths, limit))
        assumed, is_vague = data.end_assumed, "truncations" in self.unrecorded
        if not (assumed.any() or (is_vague and len(data))):
            return data
        likely = splitting.time_limit(data.lengths, limit) or np.inf
        flags = data.terminated[at_limit := data.lengths == likely]
        is_usual = flags.sum() >= (1 if likely == limit else min(2, len(data)))
        if is_vague and is_usual and flags.sum() > len(flags) / 2:
            assumed = assumed | (at_limit & data.terminated)
        terminated = np.where(assumed, data.lengths < likely, data.terminated)
        return data.replace(terminated=terminated, end_assumed=assumed)

    def fitted_to(self, observation_space: Space, action_space: Space, where: str) -> Self:
        """In these spaces' shapes and working types, or an error that says why they don't fit."""
        conform_actions = functools.partial(values.conform, action_space, name="actions")
        try:
            return self.replace(
                observations=fields.conformed(observation_space, self.observations, "observations"),
                actions=trees.tree_map(conform_actions, self.actions),
                final_observations=fields.conformed(
                    observation_space, self.padded_finals(), "final observations", self.observations
                ),
                observation_space=observation_space,
                action_space=action_space,
            )
        except SpaceError as error:
            raise SpaceError(
                f"The data doesn't fit {where}. {error} Check that it was recorded there."
            ) from None

    def check_actions(self, user: str) -> None:
        """Raise if these are observations alone."""
        if self.actions is None:
            raise DataError(
                f"{user} needs actions, and the data has none. If a column holds them, name it "
                "with --action. From observations alone, use dac, gail, airl or density."
            )

    def replace(self, **changes: Any) -> Self:
        """A copy with other attributes, such as `rewards=None`. The changes are not checked."""
        return dataclasses.replace(self, **changes)

    def fingerprint(self) -> str:
        """A SHA-256 of the numbers and the episodes' ends."""
        digest = hashlib.sha256()
        steps = (self.observations, self.actions, self.rewards)
        ends = (self._recorded_finals(), self.lengths, self.terminated)
        content = (*steps, *ends, self.propensities)
        for name, leaf in trees.named_leaves(content):
            digest.update(f"{name}{leaf.dtype}{leaf.shape}".encode())
            for piece in frames.pieces(leaf):
                digest.update(piece.tobytes())
        return digest.hexdigest()

    def save(self, path: PathLike) -> None:
        """Write the episodes in Tacit's own format, which `tacit.load` opens."""
        self._check_not_empty("save")
        fields.write(path, vars(self))
        if (suffix := Path(path).suffix.lower()) in _OTHERS_ENDINGS:
            warn(
                f"{path} is in Tacit's own format, so other programs won't open it as {suffix}. "
                "`tacit convert` writes their formats."
            )

    @functools.cached_property
    def _numbers(self) -> np.ndarray:
        return np.arange(len(self))

    def _cut_at(self, limit: int) -> Self:
        """With an end every `limit` steps, if the observations jump there or no end is recorded."""
        pieces = -(-self.lengths // limit)
        owner, lasts = np.repeat(self._numbers, pieces), np.cumsum(pieces) - 1
        if len(owner) == len(self):
            return self
        lengths, is_last = np.full(len(owner), limit), np.isin(np.arange(len(owner)), lasts)
        lengths[lasts] = self.lengths - limit * (pieces - 1)
        recorded = self.terminated | self.end_assumed | self.has_final
        is_open = not (recorded | (self.lengths % limit > 0))[pieces > 1].any()
        jumps = splitting.share_of_jumps(self.observations, np.cumsum(lengths)[~is_last])
        if jumps <= 0.5 and not is_open:
            return self
        flags = ("terminated", "end_assumed", "has_final")
        note = (
            f"The data doesn't show where the time limit ended an episode. Cut every {limit:,} "
            f"steps, it has {counted(len(owner), 'episode')} in place of {len(self):,}. The "
            f"observations jump, as at a reset, at {jumps:.0%} of the cuts."
        )
        if jumps < 1 and not is_open:
            warn(f"{note} The others may be misplaced: show the ends with --episode.")
        return self.replace(
            lengths=lengths,
            final_observations=frames.take(self.final_observations, owner),
            notes=(*(old for old in self.notes if not splitting.is_open_end(old)), note),
            **{name: getattr(self, name)[owner] & is_last for name in flags},
        )

    def _recorded_finals(self) -> Tree:
        return frames.take(self.padded_finals(), self.has_final)

    def _doubt_of_terminations(self) -> str | None:
        if not len(self) or self.format in ("Tacit", "rollouts"):
            return None
        believed = self.terminated & ~self.end_assumed
        return splitting.note_on_terminations(self.lengths, believed, self.time_limit)

    def _check_not_empty(self, purpose: str) -> None:
        if not len(self):
            raise DataError(f"There are no episodes to {purpose}. Pick at least one.")
