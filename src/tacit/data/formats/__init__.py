"""Readers of the files that users have. `load` tells the format from the content."""

from gymnasium.spaces import Space

from tacit.core import storage
from tacit.core.errors import FileError
from tacit.core.storage import PathLike
from tacit.data import native
from tacit.data.episodes import Episodes
from tacit.data.formats import imitation


def load(
    path: PathLike, *, observation_space: Space | None = None, action_space: Space | None = None
) -> Episodes:
    """Open a file of episodes. Spaces that are given overrule the file's and any guess."""
    found = storage.existing(path)
    if storage.is_archive(found):
        fields = native.read(found)
        data = Episodes.from_lengths(**fields, format="Tacit").replace(
            terminated=fields["terminated"]
        )
    elif imitation.recognises(found):
        data = imitation.read(found)
    else:
        raise FileError(
            f"{path} is in no format that Tacit knows. It reads its own files, and the imitation "
            "library's .npz files; build any other data with tacit.Episodes.from_arrays."
        )
    stated = {"observation_space": observation_space, "action_space": action_space}
    return data.replace(**{name: space for name, space in stated.items() if space is not None})
