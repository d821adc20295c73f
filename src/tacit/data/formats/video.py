"""The frames of an MP4 file, by their times."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tacit.core import storage
from tacit.core.errors import FileError, require


class Video:
    """`times` has the second at which each frame is shown. Finding them decodes nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with storage.damaged(path), self._open() as file:
            stream = file.streams.video[0]
            stamps = [p.pts for p in file.demux(stream) if p.pts is not None and not p.is_discard]
            self._stamps = np.sort(np.array(stamps, np.int64))
            self.times = self._stamps * float(stream.time_base)

    def frames(self, numbers: np.ndarray) -> Iterator[np.ndarray]:
        """The frames with these numbers, which must not fall, as RGB bytes."""
        with storage.damaged(self.path), self._open() as file:
            stream, frame = file.streams.video[0], None
            file.seek(int(self._stamps[numbers[0]]), stream=stream)  # To the key frame before it.
            decoded = file.decode(stream)
            for stamp in self._stamps[numbers]:
                if frame is None or frame.pts != stamp:
                    frame = next((each for each in decoded if each.pts >= stamp), None)
                if frame is None or frame.pts != stamp:
                    raise FileError(
                        f"The frame at {float(stamp * stream.time_base):.3f} s of {self.path} "
                        "can't be decoded. Use another copy."
                    )
                yield frame.to_ndarray(format="rgb24")

    def _open(self) -> Any:
        # With the format left open, a playlist under this name would have other files opened.
        return require("av", extra="robots").open(str(self.path.absolute()), format="mp4")
