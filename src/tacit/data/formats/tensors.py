"""The tensors of a `torch.save` file, as NumPy arrays."""

import io
import math
import zipfile
from typing import Any

import numpy as np

from tacit.core.errors import DataError
from tacit.data.formats import pickles

_STORAGES = {"Float": "<f4", "Double": "<f8", "Half": "<f2", "Long": "<i8", "Int": "<i4"}


def load(content: bytes) -> Any:
    """What was saved. Any object but a tensor or a container becomes a dict of its fields."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        raise DataError("The weights were saved by a PyTorch before 1.6. Save them with a newer.")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))

        class Unpickler(pickles.Unpickler):
            def persistent_load(self, identity: Any) -> np.ndarray:
                _, dtype, key, *_ = identity
                return np.frombuffer(archive.read(f"{index.removesuffix('.pkl')}/{key}"), dtype)

        known: dict[str, Any] = {f"torch.{name}Storage": code for name, code in _STORAGES.items()}
        known["torch._rebuild_tensor_v2"] = _tensor
        return Unpickler(io.BytesIO(archive.read(index)), known, lenient=True).load()


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: Any) -> np.ndarray:
    if math.prod(shape) > storage.size:
        raise ValueError(f"a tensor's content doesn't fill its shape {shape}")
    axes = zip(np.indices(shape, sparse=True), strides, strict=True)
    return np.asarray(storage[offset + sum(index * stride for index, stride in axes)])
