"""The first code that a worker runs. It makes Tacit, and the user's modules, import from the
copy that the study took when it began. So it can itself import only the standard library.
"""

import importlib.abc
import importlib.machinery
import importlib.util
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Mapping
from typing import Any

Sources = Mapping[str, tuple[str, bytes]]


class _Loader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, path: str, text: bytes) -> None:
        super().__init__(name, path)
        self._text = text

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self._text, self.path)

    def get_source(self, fullname: str) -> str:
        return importlib.util.decode_source(self._text)


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, sources: Sources) -> None:
        self.sources = sources

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if name not in self.sources:
            return None
        path, text = self.sources[name]
        return importlib.util.spec_from_file_location(name, path, loader=_Loader(name, path, text))


class _Namespaces(_Finder):
    """Supplies the folders without an `__init__.py` that only the study's machine has."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        if not any(module.startswith(f"{name}.") for module in self.sources):
            return None
        return importlib.machinery.ModuleSpec(name, None, is_package=True)


def perform(sources: Sources, task: bytes) -> bytes:
    if "tacit" not in sys.modules:
        sys.meta_path[:] = [_Finder(sources), *sys.meta_path, _Namespaces(sources)]
    reply: bytes = importlib.import_module("tacit.studies.tasks").perform(task)
    return reply


def serve() -> None:
    """Answer the tasks on standard input. When that closes, the study is gone: stop at once."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # What stages print must not get among the replies.
    sys.stdout = sys.stderr  # It escapes what its encoding lacks.
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    sys.path[:], sources = inbox.get()
    while True:
        pickle.dump(perform(sources, inbox.get()), replies)
        sys.stdout.flush()
        replies.flush()


if __name__ == "__main__":
    serve()
