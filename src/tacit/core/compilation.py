"""JAX's persistent cache, which spares later runs most of their compile time."""

import functools
import os
from pathlib import Path

import jax


@functools.cache
def enable_cache() -> None:
    """Cache under `$XDG_CACHE_HOME/tacit`, unless JAX has been given a folder of its own."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        try:
            folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tacit"
            folder.mkdir(parents=True, exist_ok=True)
        except (OSError, RuntimeError):
            return  # With no home to write to, every run compiles.
        jax.config.update("jax_compilation_cache_dir", str(folder))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
