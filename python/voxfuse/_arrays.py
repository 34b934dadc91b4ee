"""What differs between the array libraries. None but NumPy is imported unless the caller has."""

import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import numpy as np

from . import _core
from ._cache import Entry, Site, cache
from ._errors import Error

HOST = (1, 0)
ROW_FLOATS = 256  # of a workspace, as one axis of an array holds only 2 ** 30 elements
FLOATS = ("float32", "float64", "float16", "bfloat16")
Math = Literal["fp32", "tf32", "fp16", "bf16"]


class Function(Protocol):
    def run(self, library: "Library", arrays: Sequence[Any]) -> Any: ...


class Library:
    """NumPy's, which also takes whatever `numpy.asarray` does."""

    def borrow(self, x: Any, holds_indices: bool = False) -> _core.Array:
        if type(x) is not np.ndarray:
            x = np.asarray(filled(x))
        try:
            return _core.Array(x, holds_indices)
        except (Error, TypeError):  # for negative strides, misalignment or another byte order
            return _core.Array(np.array(x, x.dtype.newbyteorder("="), order="C"), holds_indices)

    def constant(self, x: Any) -> _core.Array:
        """As `borrow`, but `vouched` where the library can tell that the values are unchanged."""
        return self.borrow(x)

    def dtype(self, x: Any) -> str:
        return str(np.dtype(x.dtype).name if hasattr(x, "dtype") else np.asarray(x).dtype.name)

    def cast(self, x: Any, dtype: str) -> Any:
        return np.asarray(filled(x), dtype)

    def empty(self, like: Any, shape: Sequence[int], dtype: str, channels_last: bool) -> Any:
        return empty_of(np.empty, shape, dtype, channels_last)

    def stream(self, x: Any) -> tuple[int, object]:
        """The current one of the array's GPU, and what keeps it alive."""
        return 0, None

    def finish(self, entry: Entry) -> None:
        """After the work is enqueued."""

    def is_tracing(self) -> bool:
        """Whether a compiler is reading the caller's code, which `untraced` keeps out of ours."""
        return False

    def untraced(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def call(self, function: Function, arrays: Sequence[Any]) -> Any:
        return function.run(self, arrays)

    def site(self, x: Any, array: _core.Array) -> tuple[Site, object]:
        location = array.location
        stream, owner = (0, None) if location == HOST else self.stream(x)
        return (location, stream, _core.host_threads()), owner

    def workspace(self, like: Any, site: Site, size: int) -> _core.Array | None:
        """On a GPU it is freed at once, which the pools order after the stream's work."""
        if size == 0:
            return None
        shape = (size + _core.workspace_padding) // (4 * ROW_FLOATS) + 1, ROW_FLOATS
        if site[0] == HOST:
            return cache.host_workspace(shape)
        return self.borrow(self.empty(like, shape, "float32", False))


class CuPy(Library):
    def borrow(self, x: Any, holds_indices: bool = False) -> _core.Array:
        if min(x.strides, default=0) < 0:
            x = x.copy()
        return _core.Array(x.__dlpack__(stream=-1), holds_indices)  # -1: it is on our stream

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(dtype)

    def empty(self, like: Any, shape: Sequence[int], dtype: str, channels_last: bool) -> Any:
        with like.device:
            return empty_of(sys.modules["cupy"].empty, shape, dtype, channels_last)

    def stream(self, x: Any) -> tuple[int, object]:
        with x.device:
            stream = sys.modules["cupy"].cuda.get_current_stream()
        return stream.ptr, stream


class Jax(Library):
    """It has no current stream, so calls wait before and after their work."""

    def __init__(self) -> None:
        self._vouched: dict[int, _core.Array] = {}

    def borrow(self, x: Any, holds_indices: bool = False) -> _core.Array:
        if isinstance(x, sys.modules["jax"].core.Tracer):
            raise TypeError("voxfuse cannot run within jax.jit, jax.grad or jax.vmap")
        return _core.Array(x.block_until_ready(), holds_indices)

    def constant(self, x: Any) -> _core.Array:
        if id(x) not in self._vouched or x.is_deleted():
            self._vouched[id(x)] = self.borrow(x).vouched()
            weakref.finalize(x, self._vouched.pop, id(x), None)
        return self._vouched[id(x)]

    def cast(self, x: Any, dtype: str) -> Any:
        return x.astype(sys.modules["jax"].dtypes.canonicalize_dtype(dtype))

    def empty(self, like: Any, shape: Sequence[int], dtype: str, channels_last: bool) -> Any:
        # Nothing else has seen the new buffer, so it may be written.
        jax = sys.modules["jax"]
        return jax.numpy.zeros(shape, jax.dtypes.canonicalize_dtype(dtype), device=like.device)

    def finish(self, entry: Entry) -> None:
        entry.place.wait()


def default_device() -> str:
    """PyTorch's name for the fastest device of this build: "cuda" for any GPU, or else "cpu"."""
    return "cpu" if _core.default_location() == HOST else "cuda"


def filled(x: Any) -> Any:
    """With NaN for the missing values of a masked array, such as netCDF4 gives."""
    if not np.ma.is_masked(x):
        return x
    return x.astype(np.promote_types(x.dtype, np.float32)).filled(np.nan)


def empty_of(
    empty: Callable[..., Any], shape: Sequence[int], dtype: str, channels_last: bool
) -> Any:
    if not channels_last:
        return empty(shape, dtype)
    return empty((shape[0], *shape[2:], shape[1]), dtype).transpose(0, 4, 1, 2, 3)


def keeps_channels_last(source: _core.Spec, result: Sequence[int]) -> bool:
    """As in PyTorch, a result has its channels last if the input has."""
    if len(source.shape) != 5 or len(result) != 5:
        return False
    return source.strides[1] == 1 and source.shape[1] > 1 and source.shape[2:] != (1, 1, 1)


def math_for(dtype: str, math: str | None) -> str:
    return math or {"float16": "fp16", "bfloat16": "bf16"}.get(dtype, "fp32")


NUMPY = Library()
_libraries: dict[type, Library] = {}


def library_of(x: Any) -> Library:
    library = _libraries.get(type(x))
    if library is None:
        library = _libraries[type(x)] = _find_library(x)
    return library


def _find_library(x: Any) -> Library:
    def is_of(module: str, name: str) -> bool:
        return isinstance(x, getattr(sys.modules.get(module), name, ()))

    if is_of("torch", "Tensor"):
        from ._torch.arrays import TORCH

        return TORCH
    return CuPy() if is_of("cupy", "ndarray") else Jax() if is_of("jax", "Array") else NUMPY
