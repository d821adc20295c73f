"""Replay buffers, which are rings that may be part empty: Stable-Baselines3's, and simpler ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from tacit.core.errors import DataError
from tacit.data.episodes import Episodes
from tacit.data.formats import pickles
from tacit.data.tables.assembly import assemble
from tacit.data.tables.roles import Hints
from tacit.data.tables.table import Table


def recognises(fields: Mapping[Any, Any]) -> bool:
    is_named = all(name in fields for name in ("pos", "full", "observations", "actions", "rewards"))
    return is_named and np.ndim(fields["pos"]) == 0 and np.ndim(fields["rewards"]) == 2


def read(buffer: Mapping[str, Any], hints: Hints) -> Episodes:
    """From the attributes of a Stable-Baselines3 buffer, whose axes are time and environment."""
    if "advantages" in buffer:
        raise DataError(
            "This is a rollout buffer, whose rewards and actions are not the environment's. "
            "Record the policy's episodes with `tacit collect`."
        )
    size, position = len(buffer["rewards"]), int(buffer["pos"])
    # To save memory, an observation is overwritten by the next one of the step before it.
    is_compact = bool(buffer.get("optimize_memory_usage"))
    rows = _ring(position, size - is_compact if buffer["full"] else position, size)
    envs = np.shape(buffer["rewards"])[1]
    obs_space, action_space = (
        pickles.space(buffer.get(f"{k}_space")) for k in ("observation", "action")
    )

    def steps(array: Any, space: Any = None) -> Any:
        if isinstance(array, Mapping):
            return {key: steps(array[key], space and space[key]) for key in array}
        ordered = np.asarray(array).swapaxes(0, 1)[:, rows]
        return ordered.reshape(-1, *(ordered.shape[2:] if space is None else space.shape))

    spaces = {"observations": obs_space, "actions": action_space, "rewards": None, "dones": None}
    spaces |= {} if is_compact else {"next_observations": obs_space}
    spaces |= {"timeouts": None} if buffer.get("handle_timeout_termination", True) else {}
    columns = {name: steps(buffer[name], space) for name, space in spaces.items() if name in buffer}
    columns |= {"env_id": np.repeat(np.arange(envs), len(rows))} if envs > 1 else {}
    notes = [f"The buffer has {len(rows):,} of its {size:,} rows filled, read from the oldest."]
    if "action" not in hints and _is_scaled(columns["actions"], action_space):
        low, high = action_space.low, action_space.high
        columns["actions"] = (low + (columns["actions"] + 1) / 2 * (high - low)).clip(low, high)
        notes.append(
            "The actions are scaled back from ±1, to which the library's algorithms scale them. "
            "If you filled the buffer yourself, give --action actions."
        )
    data = assemble(Table.of("Stable-Baselines3 replay buffer", columns, notes=notes), hints)
    return data.replace(
        observation_space=None if "obs" in hints else obs_space, action_space=action_space
    )


def filled(fields: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """Only the rows in use, if these have the `ptr` and `size` of Spinning Up's or TD3's buffer."""
    if not all(isinstance(fields.get(name), int | np.integer) for name in ("ptr", "size")):
        return fields
    arrays = {name: each for name, each in fields.items() if isinstance(each, np.ndarray)}
    size = max((len(array) for array in arrays.values() if array.ndim), default=0)
    rows = _ring(fields["ptr"], fields["size"], size)
    return {name: array[rows] for name, array in arrays.items() if array.shape[:1] == (size,)}


def _ring(position: int, count: int, size: int) -> np.ndarray:
    """The `count` rows before `position`, oldest first."""
    if not 0 < count <= size:
        raise DataError(f"The buffer has {count:,} of its {size:,} rows filled. Save a used one.")
    return np.arange(position - count, position) % size


def _is_scaled(actions: np.ndarray, space: Any) -> bool:
    if not isinstance(space, Box) or not space.is_bounded() or np.abs(actions).max() > 1 + 1e-6:
        return False
    return bool((space.low != -1).any() or (space.high != 1).any())
