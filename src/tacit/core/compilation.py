"""Where compiled programs are kept: on disk for later runs, and in memory while there is room."""

import contextlib
import functools
import gc
import os
from pathlib import Path

import jax

from tacit.core import storage


@functools.cache
def enable_cache() -> None:
    """Cache under `$XDG_CACHE_HOME/tacit`, unless JAX has been given a folder of its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        try:
            (folder := storage.cache_folder()).mkdir(parents=True, exist_ok=True)
        except OSError:
            return  # With no home to write to, every run compiles.
        jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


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
