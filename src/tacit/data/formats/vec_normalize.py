"""The statistics of Stable-Baselines3's `VecNormalize`, which it saves apart from a model.

Their file can have any name, so it is matched to a model by what each says of itself.
"""

import contextlib
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from gymnasium.spaces import Box

from tacit.core import storage
from tacit.core.errors import FileError, TacitError, TacitWarning
from tacit.core.storage import PathLike
from tacit.core.wording import listed
from tacit.data.formats import pickles

Parts: TypeAlias = Mapping[str, Any]
"""A Dict's parts by their keys. Any other space or observation is one part, under ""."""

_ZOO_NAME = "vecnormalize.pkl"


class Model(NamedTuple):
    """What a model's file says of its training.

    Attributes:
        last_obs: The last observations, as the policy got them.
        original_obs: Raw observations. Off-policy, they are those behind `last_obs`, or without
            a `VecNormalize` those of the step before. On-policy, only a `VecNormalize` sets them.
    """

    path: Path
    spaces: Parts
    steps: int | None
    finished: bool
    off_policy: bool
    last_obs: Parts
    original_obs: Parts

    def was_normalised(self) -> bool | None:
        """Whether it learnt behind a `VecNormalize`. None where the file leaves that open."""
        if not self.original_obs:
            return False if self.last_obs else None
        if not self.off_policy:
            return True
        keys = self.spaces.keys() & self.original_obs.keys() & self.last_obs.keys()
        pairs = [(self.spaces[key], self.original_obs[key], self.last_obs[key]) for key in keys]
        if pairs and all(np.array_equal(raw, obs) for _, raw, obs in pairs):
            return False
        return any(_is_rescaled(*pair) for pair in pairs if isinstance(pair[0], Box)) or None


class Statistics(NamedTuple):
    """The parts in `means` become `(obs - mean) / scale`, clipped to ±`clip`."""

    path: Path
    means: Parts
    scales: Parts
    clip: float
    steps: int
    last_obs: Parts
    highs: Parts

    def distance(self, raw: Parts, target: Parts) -> float:
        """How far from `target` the observations `raw` are, once normalised."""
        keys = [k for k in self.means if k in raw and raw[k].shape[1:] == self.means[k].shape]
        scaled = {key: (raw[key] - self.means[key]) / self.scales[key] for key in keys}
        clipped = {key: part.clip(-self.clip, self.clip) for key, part in scaled.items()}
        return _distance({**raw, **clipped}, target)


def find(model: Model, given: PathLike | None) -> Statistics | None:
    """The statistics that the user gives, or else the model's own from the files around it."""
    if given == "none":
        return None
    if given is not None:
        statistics = _read(storage.existing(given), model)
        if doubt := _contradiction(statistics, model) or _doubt(statistics, model):
            _warn(f"{given} is applied as you asked, but {doubt}.")
        return statistics
    remedy = (
        f"Name the file with {model.path},statistics=FILE or do without with statistics=none. "
        "tacit.load_policy takes the same as an argument."
    )
    fitting, reasons = _candidates(model, remedy)
    if fitting:
        best = max(fitting, key=lambda each: _evidence(each, model))
        tied = [each for each in fitting if _evidence(each, model) == _evidence(best, model)]
        if all(_are_alike(best, each) for each in tied):
            told = f"Observations are {'normalised' if best.means else 'left raw'} by {best.path}"
            if (doubt := _doubt(best, model)) or best.means:
                _warn(f"{told}, but {doubt}. {remedy}" if doubt else f"{told}.")
            return best
        names = [str(each.path.relative_to(model.path.parent)) for each in tied]
        reasons = [f"None is applied, as any of these could be its own: {listed(names)}."]
    if model.was_normalised():
        problem = "was trained with VecNormalize, and may act badly without its statistics"
        _warn(f"{model.path} {problem}. {' '.join(reasons[:3]) or 'None were found.'} {remedy}")
    elif reasons:
        _warn(f"{model.path} gets raw observations. {' '.join(reasons[:3])} {remedy}")
    return None


def by_key(obs: Any) -> Parts:
    return {} if obs is None else obs if isinstance(obs, dict) else {"": obs}


def _candidates(model: Model, remedy: str) -> tuple[list[Statistics], list[str]]:
    """The statistics around a model that could be its own, and why the others can't."""
    fitting, reasons, refusal = [], [], None
    for path in _files(model.path.parent):
        try:
            statistics = _read(path, model)
        except TacitError as error:
            reasons.append(str(error))
            refusal = error if path in _zoo_places(model) else refusal
            continue
        if contradiction := _contradiction(statistics, model):
            reasons.append(f"{path} is passed over, as {contradiction}.")
        else:
            fitting.append(statistics)
    if refusal and not fitting and model.was_normalised() is not False:
        raise FileError(f"{refusal} {remedy}")
    return fitting, reasons


def _files(folder: Path) -> Iterator[Path]:
    """The pickles of a `VecNormalize` in a folder, and one folder down."""
    for path in sorted([*folder.glob("*"), *folder.glob("*/*")]):
        with contextlib.suppress(OSError):
            if re.search(r"vec_?normalize.*\.pkl$", path.name):
                yield path
            elif re.search(r"(?i)\.(pkl|pickle)$|norm|stat", path.name) and path.is_file():
                with path.open("rb") as file:
                    if pickles.recognises(head := file.read(200)) and b"VecNormalize" in head:
                        yield path


def _zoo_places(model: Model) -> tuple[Path, Path]:
    return model.path.with_suffix("") / _ZOO_NAME, model.path.with_name(_ZOO_NAME)


def _read(path: Path, model: Model) -> Statistics:
    with storage.damaged(path), path.open("rb") as file:
        is_pickle = pickles.recognises(file.peek(200))
        wrapper = pickles.Unpickler(file, lenient=True).load() if is_pickle else None
        if not isinstance(wrapper, dict) or "norm_obs" not in wrapper:
            raise FileError(f"{path} is not what VecNormalize.save writes.")
        moments = wrapper["obs_rms"] if wrapper["norm_obs"] else {}
        moments = moments if isinstance(moments.get("var", {}), dict) else {"": moments}
        keys = [key for key in moments if key in (wrapper.get("norm_obs_keys") or moments)]
        space = wrapper.get("observation_space") or {}
        statistics = Statistics(
            path,
            {key: np.asarray(moments[key]["mean"]) for key in keys},
            {key: np.sqrt(moments[key]["var"] + wrapper["epsilon"]) for key in keys},
            float(wrapper["clip_obs"]),
            round(wrapper.get("ret_rms", {}).get("count", 0)),
            by_key(wrapper.get("old_obs")),
            {key: part.get("high") for key, part in space.get("spaces", {"": space}).items()},
        )
    for key, mean in statistics.means.items():
        if not isinstance(part := model.spaces.get(key), Box):
            raise FileError(
                f"{path} normalises {repr(key) if key else 'a Box'}, unlike the policy."
            )
        if mean.size != part.low.size:
            stacked = mean.size and part.low.size % mean.size == 0
            cause = ": frames that VecFrameStack joined after VecNormalize can't be reproduced"
            raise FileError(
                f"{path} is for observations of shape {mean.shape}, and the policy takes "
                f"{part.shape}{cause if stacked else ''}."
            )
    return statistics


class _Evidence(NamedTuple):
    """That statistics are a model's own, the strongest first."""

    same_last_obs: bool
    same_checkpoint: bool
    same_steps: bool
    in_its_folder: bool
    beside_it: bool


def _evidence(statistics: Statistics, model: Model) -> _Evidence:
    checkpoint = re.sub(r"(\d+_steps)$", r"vecnormalize_\1", model.path.stem)
    folder, beside = _zoo_places(model)
    return _Evidence(
        statistics.distance(statistics.last_obs, model.last_obs) < 1e-5,
        checkpoint != model.path.stem and statistics.path == beside.with_name(f"{checkpoint}.pkl"),
        statistics.steps == model.steps,
        statistics.path == folder,
        statistics.path == beside,
    )


def _doubt(statistics: Statistics, model: Model) -> str | None:
    """Why they may be another model's. Finished runs often have the same number of steps."""
    evidence = _evidence(statistics, model)
    if evidence.same_last_obs or evidence.same_checkpoint:
        return None
    if evidence.same_steps:
        return "its last observations are not the policy's" if model.finished else None
    if not (statistics.steps and model.steps):
        return "nothing shows that it was saved with this policy"
    return f"it was saved after {statistics.steps:,} steps, and the policy after {model.steps:,}"


def _contradiction(statistics: Statistics, model: Model) -> str | None:
    """Why they can't be this model's."""
    if not statistics.means or _evidence(statistics, model).same_last_obs:
        return None
    if (normalised := model.was_normalised()) is False:
        return "the policy was trained on raw observations"
    for key in statistics.means:
        high = statistics.highs.get(key)
        if high is not None and not np.array_equal(high, model.spaces[key].high):
            return "it is for observations with other bounds"
    raw, obs = model.original_obs, model.last_obs
    if not normalised and statistics.distance(raw, obs) > _distance(raw, obs):
        return "the policy's last observations don't look normalised by it"
    return None


def _are_alike(first: Statistics, second: Statistics) -> bool:
    pairs = (first.means, second.means), (first.scales, second.scales)
    return first.clip == second.clip and all(_distance(*pair) == 0 for pair in pairs if any(pair))


def _distance(first: Parts, second: Parts) -> float:
    shapes = [{key: part.shape for key, part in each.items()} for each in (first, second)]
    if not first or shapes[0] != shapes[1]:
        return np.inf
    return max(np.abs(part.astype(float) - second[key]).max() for key, part in first.items())


def _is_rescaled(space: Box, raw: np.ndarray, obs: np.ndarray) -> bool:
    """Whether `obs` can't be the simulator's next observations after `raw`."""
    if raw.dtype != obs.dtype or raw.shape != obs.shape:
        return True
    if all(map(space.contains, raw)) and not all(map(space.contains, obs)):
        return True
    # Across three environments or more, it shows that one is a linear function of the other.
    standard = [(each - each.mean(axis=0)) / (each.std(axis=0) + 1e-12) for each in (raw, obs)]
    is_linear = len(raw) > 2 and np.allclose(standard[0], standard[1], atol=1e-3)
    return is_linear and not np.allclose(raw.std(axis=0), obs.std(axis=0), rtol=0.2)


def _warn(message: str) -> None:
    warnings.warn(message, TacitWarning, stacklevel=6)
