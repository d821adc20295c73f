"""The stages that a plan needs, each once, under the hash of all that decides its result."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from tacit.core import seeds, storage
from tacit.studies.fingerprint import Fingerprinter, digest
from tacit.studies.stage import File, Pending, Stage


class Node(NamedTuple):
    """A stage as it will be called.

    Attributes:
        key: Names its result in the cache.
        identity: A hash like the key's that leaves out the code, so that its seed outlives edits.
        inputs: The keys of the stages whose results it takes.
    """

    stage: Stage
    arguments: dict[str, Any]
    key: str
    identity: str
    inputs: frozenset[str]


class Graph:
    """`nodes` holds each stage by its key, after its inputs."""

    def __init__(self, wanted: Iterable[Pending], code_version: str) -> None:
        self.nodes: dict[str, Node] = {}
        self._version = code_version
        self._by_stage: dict[Stage, Node] = {}
        self._contents: dict[File, dict[str, str]] = {}
        for pending in wanted:
            self.node(pending.stage)

    def node(self, stage: Stage) -> Node:
        if stage not in self._by_stage:
            node = self._by_stage[stage] = self._resolve(stage)
            self.nodes.setdefault(node.key, node)
        return self._by_stage[stage]

    def contents(self, file: File) -> dict[str, str]:
        """The SHA-256 of each of its members, as they were when the study began."""
        if file not in self._contents:
            hashes = self._contents[file] = {}
            for name, path in file.members().items():
                with storage.damaged(path), path.open("rb") as opened:
                    hashes[name] = hashlib.file_digest(opened, "sha256").hexdigest()
        return self._contents[file]

    def _resolve(self, stage: Stage) -> Node:
        inputs = set()

        def hashed(arguments: dict[str, Any], *, with_code: bool) -> str:
            def refer(ref: Pending | File) -> Any:
                if isinstance(ref, File):
                    return ["file", self.contents(ref)]
                node = self.node(ref.stage)
                inputs.add(node.key)
                return ["result", node.key if with_code else node.identity, ref.path]

            call = [stage.function, sorted(arguments.items())]
            return digest(Fingerprinter(refer, with_code=with_code)(call))

        arguments = dict(stage.arguments)
        identity = hashed(arguments, with_code=False)
        if stage.derives_seed:
            arguments["seed"] = seeds.derive(arguments["seed"], identity)
        whole = digest([self._version, hashed(arguments, with_code=True)])
        verb = re.sub(r"[^A-Za-z0-9_]", "", stage.verb)[:40].strip("_") or "stage"
        return Node(stage, arguments, f"{verb}-{whole[:20]}", identity, frozenset(inputs))
