"""Independent streams of randomness from one seed."""

import zlib

import numpy as np


def derive(seed: int, *purpose: int | str) -> int:
    """A seed that depends on `seed` and the `purpose`, and on nothing else."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=words).generate_state(1)[0] >> 1)


def generator(seed: int, *purpose: int | str) -> np.random.Generator:
    return np.random.default_rng(derive(seed, *purpose))


def key(seed: int, *purpose: int | str) -> np.ndarray:
    """The raw form of a JAX key, which needs no device. `arrays.as_key` makes the real one."""
    return draw_key(generator(seed, *purpose))


def draw_key(rng: np.random.Generator) -> np.ndarray:
    return rng.bit_generator.random_raw(1).view(np.uint32)
