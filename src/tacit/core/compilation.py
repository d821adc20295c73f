"""Where compiled programs are kept: on disk for later runs, and in memory while there is room."""

import contextlib
import functools
import gc
import importlib.util
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import equinox as eqx
import jax

from tacit.core import processes, storage

F = TypeVar("F", bound=Callable[..., Any])

_MOST_BYTES = 500_000_000
"""Beyond this, JAX deletes from Tacit's folder the programs that were used longest ago."""


def enable_cache() -> None:
    """Get ready to compile. Whatever compiles calls this first."""
    processes.check_not_forked()
    _configure()


@functools.cache
def _configure() -> None:
    """Cache under `$XDG_CACHE_HOME/tacit`. No setting that the user gave JAX is changed."""
    settings = jax.config.values
    if settings["jax_enable_compilation_cache"]:
        _prefer("jax_persistent_cache_min_compile_time_secs", 0.1, over=1.0)
        with contextlib.suppress(OSError, ImportError):  # With no home, every run compiles.
            if settings["jax_compilation_cache_dir"] is None:
                (folder := storage.cache_folder()).mkdir(parents=True, exist_ok=True)
                (folder / ".lockfile").touch()  # JAX needs it even to read.
                _prefer("jax_compilation_cache_max_size", _MOST_BYTES, over=-1)
                jax.config.update("jax_compilation_cache_dir", str(folder))
            if chosen := jax.config.values["jax_compilation_cache_dir"]:
                _mend(Path(chosen))
    # A GPU would round products to TF32, unlike `predict`. Asking for devices would start JAX.
    if importlib.util.find_spec("jax_plugins") and settings["jax_platforms"] != "cpu":
        _prefer("jax_default_matmul_precision", "highest", over=None)


def sooner(function: F, **options: Any) -> F:
    """`eqx.filter_jit` for a large program that no other calls.

    XLA would hoist small constants out of its loops, each into a kernel of its own. On a CPU those
    take a tenth of the time to compile, and save none in running.
    """

    @functools.cache
    def compiled() -> Any:  # Asking for the backend starts JAX, so it has to wait.
        passes = {"xla_disable_hlo_passes": "while-loop-invariant-code-motion"}
        own: Any = {"compiler_options": passes} if jax.default_backend() == "cpu" else {}
        return eqx.filter_jit(function, **own, **options)

    return cast(F, functools.wraps(function)(lambda *arguments: compiled()(*arguments)))


def threads() -> int:
    """How many may call compiled code: one, if a `with` block has set JAX up for this one alone."""
    if (cores := processes.own_cores()) == 1:
        return 1
    with ThreadPoolExecutor(1) as other:
        agree = other.submit(lambda: jax.config.values).result() == jax.config.values
    return cores if agree else 1


def _prefer(name: str, value: Any, *, over: Any) -> None:
    """Set one of JAX's settings if it still has its default, `over`."""
    if jax.config.values[name] == over and name.upper() not in os.environ:
        jax.config.update(name, value)


def _mend(folder: Path) -> None:
    """Delete the torn files among those written since the last look.

    JAX writes them in place and never replaces one, so it would warn of each in every later run.
    """
    stamp = folder / ".checked"
    since = stamp.stat().st_mtime_ns if stamp.exists() else 0
    written = {path: path.stat().st_ctime_ns for path in folder.glob("*-cache")}
    for path in (path for path, time in written.items() if time >= since):
        if _is_torn(path.read_bytes()):
            path.unlink()
        elif jax.config.values["jax_compilation_cache_max_size"] != -1:
            # With one time of use missing, JAX can neither evict nor write.
            path.with_name(f"{path.name.removesuffix('-cache')}-atime").touch()
    stamp.touch()
    newest = max(written.values(), default=0)
    os.utime(stamp, ns=(newest, newest))


def _is_torn(program: bytes) -> bool:
    from jax._src import compilation_cache  # Private, so it may move: then nothing is mended.

    try:
        compilation_cache.decompress_executable(program)
    except Exception:
        # Another Python may share the folder, and compress with the other of zlib and zstd.
        return program[:1] not in {b"x", b"("} - {compilation_cache.compress_executable(b"")[:1]}
    return False


def make_room() -> None:
    """Drop the programs in memory once they hold half the mappings that Linux allows a process.

    Each kernel has mappings of its own, so a hundred or so different runs would use them all up,
    and the next compilation would crash the process. The cache on disk still has the programs.
    """
    with contextlib.suppress(OSError):
        if 2 * mappings() > int(Path("/proc/sys/vm/max_map_count").read_text()):
            jax.clear_caches()
            gc.collect()


def mappings() -> int:
    return Path("/proc/self/maps").read_bytes().count(b"\n")
