"""A stage's trip to a worker and back. All that it reads goes with it, so no disk is shared.

A task is a pickle, but it only ever travels from a study to the study's own workers.
"""

import hashlib
import importlib
import io
import pickle
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from tacit.core import storage
from tacit.core.errors import FileError, SettingError, TacitError, TacitWarning
from tacit.studies import artifacts, code
from tacit.studies.artifacts import Cache
from tacit.studies.graph import Graph, Node
from tacit.studies.stage import File, Pending


class Reply(NamedTuple):
    """A result's files, or else an `error`."""

    files: dict[str, bytes]
    warnings: tuple[str, ...] = ()
    error: str | None = None
    traceback: str = ""


class _Payload(NamedTuple):
    """Stands for an argument: the copy of a file if `part` is None, or else a part of a result."""

    name: str
    files: dict[str, bytes]
    part: artifacts.Keys | None


class Dispatcher:
    """Writes tasks. Workers import the module `home` first, for what it registers."""

    def __init__(self, graph: Graph, cache: Cache, copy: code.Code, home: str) -> None:
        self._graph, self._cache = graph, cache
        self._preamble = copy.libraries, home if home in copy.sources else "tacit"

    def task(self, node: Node) -> bytes:
        return pickle.dumps((*self._preamble, _pickled(node, self._payload)))

    def _payload(self, ref: Pending | File) -> _Payload:
        if isinstance(ref, Pending):
            folder = self._cache[self._graph.node(ref.stage).key]
            with storage.damaged(folder):
                files = {p.name: p.read_bytes() for p in artifacts.files(folder, ref.path)}
            return _Payload(folder.name, files, ref.path)
        with storage.damaged(ref.path):
            files = {name: path.read_bytes() for name, path in ref.members().items()}
        hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        if hashes != self._graph.contents(ref):
            raise FileError(f"{ref.path} changed while the study ran. Run the study again.")
        return _Payload(ref.path.name, files, None)


def check_portable(node: Node) -> None:
    try:
        _pickled(node, lambda ref: "input")
    except Exception as error:
        raise SettingError(
            f"The stage {node.stage.name} can't be sent to a worker: {error}. Make that object "
            "inside the stage's function."
        ) from error


def _pickled(node: Node, payload: Any) -> bytes:
    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            return payload(value) if isinstance(value, Pending | File) else None

    with io.BytesIO() as buffer:
        Pickler(buffer).dump((node.stage.function, node.arguments))
        return buffer.getvalue()


def perform(task: bytes) -> bytes:
    """In a worker: run a task, and return its pickled `Reply`."""
    with (
        tempfile.TemporaryDirectory(prefix="tacit-") as scratch,
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always", TacitWarning)
        try:
            reply = Reply(_run(Path(scratch), *pickle.loads(task)))
        except TacitError as error:
            reply = Reply({}, error=str(error))
        except (Exception, SystemExit) as error:
            summary = f"{type(error).__name__}: {error}".removesuffix(": ")
            reply = Reply({}, error=summary, traceback=traceback.format_exc())
        said = tuple(dict.fromkeys(str(warning.message) for warning in caught))
        return pickle.dumps(reply._replace(warnings=said))


def _run(scratch: Path, libraries: dict[str, str], home: str, call: bytes) -> dict[str, bytes]:
    for name, version in code.libraries().items():
        if libraries.get(name, version) != version:
            raise SettingError(
                f"The worker has {name} {version}, and the study began with {libraries[name]}. "
                "Install the same version on every node."
            )
    importlib.import_module(home)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, payload: _Payload) -> Any:
            place = Path(tempfile.mkdtemp(dir=scratch), payload.name)
            if "." not in payload.files:
                place.mkdir()
            for name, content in payload.files.items():
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_bytes(content)
            return place if payload.part is None else artifacts.read(place, payload.part)

    function, arguments = Unpickler(io.BytesIO(call)).load()
    artifacts.write(scratch / "result", function(**arguments))
    return {path.name: path.read_bytes() for path in (scratch / "result").iterdir()}
