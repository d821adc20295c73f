"""LeRobot's datasets: versions 2 and 3, and single tables with an image file in each cell."""

import functools
import io
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.cells import natural
from tacit.core.errors import DataError, FileError, require
from tacit.core.wording import counted, shown, warn
from tacit.data import frames, images
from tacit.data.episodes import Episodes
from tacit.data.formats import arrow, named_arrays, splits
from tacit.data.formats.video import Video
from tacit.data.tables.roles import Hints

_INFO = "meta/info.json"
_OBSERVED = "observation."
_CELLS = 64
"""How many image files are held at a time."""


def recognises(folder: Path) -> bool:
    return (folder / _INFO).is_file() and b"codebase_version" in (folder / _INFO).read_bytes()


def recognises_table(schema: Any) -> bool:
    observed = (field.type for field in schema if field.name.startswith(_OBSERVED))
    return {"episode_index", "action"} <= set(schema.names) and any(map(_holds_files, observed))


def read(root: Path, hints: Hints, split: str | None) -> Episodes:
    folder = _Folder(root, split)
    features, notes = folder.info["features"], folder.notes
    cameras = {n: f["shape"] for n, f in features.items() if f["dtype"] in ("video", "image")}
    names = list(dict.fromkeys([*folder.names, *cameras]))
    observed = [name for name in names if features.get(name, {}).get("dtype") != "string"]
    for name in cameras:
        if "obs" not in hints and name not in folder.names and not folder.has_videos(name):
            notes.append(f"The camera '{shown(name)}' is listed, but has no videos: left out.")
            warn(notes[-1])
            observed.remove(name)
    notes.insert(0, images.note_on_cameras(cameras))
    return _assembled(names, observed, folder.column, hints, f"LeRobot {folder.version}", notes)


def read_table(table: Any, hints: Hints, folder: Path) -> Episodes:
    def column(name: str) -> Any:
        if name in cameras:
            return frames.stored(_decoded(table[name].chunks, folder), len(table))
        return arrow.to_column(table[name])

    if not len(table):
        raise DataError("There are no steps here. Give one row for each step.")
    cameras = {
        field.name: next(_decoded(table[field.name][:1].chunks, folder)).shape[1:]
        for field in table.schema
        if _holds_files(field.type)
    }
    observed = [field.name for field in table.schema if "string" not in str(field.type)]
    notes = [images.note_on_cameras(cameras)]
    numbers = [name for name in observed if name.startswith(_OBSERVED) and name not in cameras]
    return _assembled(table.schema.names, numbers or cameras, column, hints, "LeRobot", notes)


def _assembled(
    names: Sequence[str],
    observed: Iterable[str],
    column: Callable[[str], Any],
    hints: Hints,
    format: str,
    notes: Sequence[str],
) -> Episodes:
    """Unless the user chooses, each of `observed` that is `observation.KEY` is part of a Dict."""
    parts = {name.removeprefix(_OBSERVED): name for name in observed if name.startswith(_OBSERVED)}
    usual: dict[str, Any] = {"obs": parts if len(parts) > 1 else list(parts.values())}
    arrays = named_arrays.OnDemand(dict.fromkeys(names, ()), column)
    hints = {**usual, **hints} if parts else hints
    return named_arrays.read(arrays, hints, format, flat=True, notes=notes, stopped=True)


class _Folder:
    """The steps of a dataset of version 2 or 3, or of one split of it, a column at a time."""

    def __init__(self, root: Path, split: str | None) -> None:
        self.root, self.notes = root, list[str]()
        with storage.damaged(root / _INFO):
            self.info = json.loads((root / _INFO).read_bytes())
        self.version = self.info["codebase_version"].lstrip("v")
        if not self.version.startswith(("2.", "3.")):
            raise DataError(f"Tacit reads versions 2 and 3 of LeRobot, not {shown(self.version)}.")
        self._files = _tables(root / "data")
        self.names = arrow.library("parquet").read_schema(self._files[0]).names
        self._episodes = _column(self._files, "episode_index").ravel()
        found = np.unique(self._episodes)
        if len(found) < (listed := self.info.get("total_episodes", 0)):
            self.notes.append(f"Only {len(found):,} of the {listed:,} listed episodes have files.")
        named = {}
        for name, span in (self.info.get("splits") or {}).items():
            start, _, stop = str(span).partition(":")
            named[name] = found[(found >= int(start or 0)) & (found < float(stop or "inf"))]
        self._kept = np.isin(self._episodes, splits.chosen(named, split, found, self.notes))

    def column(self, name: str) -> Any:
        count = int(self._kept.sum())
        if name not in self.names:
            return frames.stored(self._filmed(name), count)
        if self.info["features"].get(name, {}).get("dtype") == "image":
            return frames.stored(_decoded(self._cells(name), self.root), count)
        column = _column(self._files, name)
        if isinstance(column, list):
            return [cell for cell, kept in zip(column, self._kept, strict=True) if kept]
        return column[self._kept]

    def has_videos(self, camera: str) -> bool:
        numbers = np.unique(self._episodes).tolist()
        return any(self._clip(camera, number)[0].is_file() for number in numbers)

    def _cells(self, name: str) -> Iterator[Any]:
        start, parquet = 0, arrow.library("parquet")
        for path in self._files:
            with storage.damaged(path), parquet.ParquetFile(path, pre_buffer=False) as file:
                for batch in file.iter_batches(_CELLS, columns=[name]):
                    yield batch[name].filter(self._kept[start : (start := start + len(batch))])

    def _filmed(self, camera: str) -> Iterator[np.ndarray]:
        """Each step's frame. All videos are checked before the first is decoded."""
        numbers, times = self._episodes[self._kept], self.column("timestamp").ravel()
        heads = np.flatnonzero(np.diff(numbers)) + 1
        opened, plan, uneven = functools.cache(Video), [], 0
        for number, own in zip(numbers[[0, *heads]].tolist(), np.split(times, heads), strict=True):
            path, start, stop = self._clip(camera, number)
            if not path.is_file():
                raise FileError(
                    f"The camera '{shown(camera)}' has no video of episode {number}: {path} is "
                    "missing. Fetch it, or choose the other columns with --obs."
                )
            video, margin = opened(path), 0.5 / self.info["fps"]
            first, last = np.searchsorted(video.times, [start - margin, stop - margin])
            picked = _nearest(video.times[first:last] - start, own.astype(np.float64), margin)
            if picked is None:
                raise DataError(
                    f"The camera '{shown(camera)}' has {counted(last - first, 'frame')} for the "
                    f"{counted(len(own), 'step')} of episode {number}, and none for some of their "
                    f"times. Check {path}, or choose the other columns with --obs."
                )
            plan.append((video, first + picked))
            uneven += last - first != len(own)
        if uneven:
            self.notes.append(
                f"In {counted(uneven, 'episode')}, the camera '{shown(camera)}' has another number "
                "of frames than there are steps. Each step has the frame of its timestamp."
            )
        return (frame[None] for video, picked in plan for frame in video.frames(picked))

    def _clip(self, camera: str, episode: int) -> tuple[Path, float, float]:
        """The file with an episode's video, and the seconds at which it starts and stops there."""
        if self.version.startswith("2."):
            # NVIDIA's sets put the episode's number for the chunk's, though not in their paths.
            pattern = self.info["video_path"].replace(
                "chunk-{episode_index", "chunk-{episode_chunk"
            )
            chunk = episode // self.info["chunks_size"]
            name = pattern.format(video_key=camera, episode_chunk=chunk, episode_index=episode)
            return self.root / name, 0, math.inf
        if episode not in self._listed:
            raise DataError(f"meta/episodes doesn't say where episode {episode}'s videos are.")
        chunk, file, start, stop = (
            self._listed[episode][f"videos/{camera}/{key}"]
            for key in ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
        )
        name = self.info["video_path"].format(video_key=camera, chunk_index=chunk, file_index=file)
        return self.root / name, start, stop

    @functools.cached_property
    def _listed(self) -> Mapping[int, Mapping[str, Any]]:
        """In version 3, each episode's row of `meta/episodes`."""
        rows = []
        for path in _tables(self.root / "meta/episodes"):
            with storage.damaged(path), arrow.library("parquet").ParquetFile(path) as file:
                names = [n for n in file.schema_arrow.names if not n.startswith("stats/")]
                rows += file.read(names).to_pylist()
        return {row["episode_index"]: row for row in rows}


def _tables(folder: Path) -> list[Path]:
    if not (found := list(folder.glob("**/[!.]*.parquet"))):
        raise FileError(f"There are no Parquet files in {folder}. Fetch the whole dataset.")
    return sorted(found, key=lambda path: natural(str(path)))


def _column(paths: Sequence[Path], name: str) -> Any:
    parts = []
    for path in paths:
        with storage.damaged(path), arrow.library("parquet").ParquetFile(path) as file:
            parts.append(arrow.to_column(file.read([name], use_threads=False)[name]))
    return named_arrays.joined([part for part in parts if len(part)])


def _nearest(times: np.ndarray, wanted: np.ndarray, margin: float) -> np.ndarray | None:
    """The number of the frame at each wanted time, unless one has none within the margin."""
    if not len(times):
        return None
    if len(times) == len(wanted):  # Some recorders' clocks start a step late.
        wanted = wanted - wanted[0] + times[0]
    picked = np.searchsorted((times[1:] + times[:-1]) / 2, wanted)
    is_sound = (np.abs(times[picked] - wanted) <= 1.01 * margin).all()
    return picked if is_sound and (np.diff(picked) >= 0).all() else None


def _holds_files(kind: Any) -> bool:
    """Whether this is how Hugging Face's `datasets` stores images."""
    return bool(arrow.library().types.is_struct(kind) and kind.get_field_index("bytes") >= 0)


def _decoded(batches: Iterable[Any], folder: Path) -> Iterator[np.ndarray]:
    """Each cell's image, as a batch of one. A cell holds the file, or else its path."""
    pillow = require("PIL.Image", extra="formats")
    for cell in (cell.as_py() for batch in batches for cell in batch):
        if cell is None:
            raise DataError("A camera has no image for one of the steps. Leave that episode out.")
        file = (
            io.BytesIO(cell["bytes"]) if cell["bytes"] else storage.existing(folder / cell["path"])
        )
        with pillow.open(file, formats=["PNG", "JPEG", "TIFF"]) as image:
            yield np.asarray(image.convert("RGB") if image.mode in ("P", "RGBA") else image)[None]
