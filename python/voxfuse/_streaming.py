"""Volumes larger than memory, from and to anything that can be sliced."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import filled
from ._cache import Site, cache
from ._errors import Error
from ._turns import turn

Progress = bool | Callable[[float], object]
_BAR = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


def check_real(name: str, dtype: str) -> None:
    if not dtype.startswith(("float", "bfloat", "int", "uint", "bool")):
        raise Error(name, f"holds {dtype}; it must hold real numbers")


def range_of(name: str, x: Any, holds_floats: bool) -> tuple[float, float]:
    """Of an array of any library, for an input that takes integers."""
    if np.ma.is_masked(x) or (holds_floats and bool((x != x.round()).any())):
        raise Error(name, "holds fractions or missing values, but the model takes integers")
    return float(x.min()), float(x.max())


class Volume:
    """The compiled module calls `read`, or `empty` and `write`, from a thread of its own."""

    def __init__(self, name: str, array: Any, dtype: str) -> None:
        if not (hasattr(array, "shape") and hasattr(array, "__getitem__")):
            raise Error(name, f"is a {type(array).__name__}; it must have a shape and slices")
        self.name, self.array, self.dtype = name, array, dtype
        self.shape = tuple(map(int, array.shape))
        chunks = getattr(array, "chunks", None)
        if not (isinstance(chunks, tuple) and all(isinstance(edge, int) for edge in chunks)):
            chunks = (1,) * len(self.shape)
        self.chunks = tuple(max(min(pair), 1) for pair in zip(chunks, self.shape, strict=True))

    def read(self, start: Sequence[int], extents: Sequence[int]) -> Any:
        with _serving():
            values = np.asarray(filled(self.array[_slices(start, extents)]))
        if values.shape != tuple(extents):
            raise Error(self.name, f"gave the shape {values.shape} for a slice of shape {extents}")
        check_real(self.name, values.dtype.name)
        return np.ascontiguousarray(values, self.dtype)

    def empty(self, extents: Sequence[int]) -> Any:
        return np.empty(extents, self.dtype)

    def write(self, start: Sequence[int], values: Any) -> None:
        stored = getattr(self.array, "dtype", None)
        if isinstance(stored, np.dtype) and stored.kind != "f":
            with np.errstate(invalid="ignore"):
                exact, values = values, values.astype(stored)
            if not np.array_equal(exact, values):
                raise Error(self.name, f"has values that its array of {stored.name} cannot hold")
        with _serving():
            self.array[_slices(start, values.shape)] = values

    def range(self) -> tuple[float, float]:
        """It is read slab by slab, along its longest axis."""
        if 0 in self.shape:
            return 0, 0
        shape = self.shape or (1,)
        axis = shape.index(max(shape))
        step = self.chunks[axis] if self.chunks else 1
        ranges = []
        for first in range(0, shape[axis], step):
            index = (slice(None),) * axis + (slice(first, first + step),) if self.shape else ()
            slab = np.asarray(filled(self.array[index]))
            ranges.append(range_of(self.name, slab, slab.dtype.kind == "f"))
        return min(low for low, _ in ranges), max(high for _, high in ranges)

    def overlaps(self, other: "Volume") -> bool:
        one, two = self.array, other.array
        if one is two:
            return True
        if isinstance(one, np.memmap) and isinstance(two, np.memmap) and one.filename:
            maps = (one.filename, one.offset), (two.filename, two.offset)
            if maps[0] == maps[1] and one._mmap is not two._mmap:  # one file, mapped twice
                return True
        if isinstance(one, np.ndarray) and isinstance(two, np.ndarray):
            return bool(np.shares_memory(one, two))
        # h5py and Zarr give a new object each time that one dataset is opened.
        return any(
            hasattr(one, name) and getattr(one, name) == getattr(two, name, None)
            for name in ("id", "store_path")
        )


def _slices(start: Sequence[int], extents: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(at, at + extent) for at, extent in zip(start, extents, strict=True))


@contextlib.contextmanager
def _serving() -> Iterator[None]:
    turn.serving.add(threading.get_ident())
    try:
        yield
    finally:
        turn.serving.discard(threading.get_ident())


def default_site() -> Site:
    return _core.default_location(), 0, _core.host_threads()


def graph_for(model: _core.Model, sources: Mapping[str, Volume]) -> tuple[_core.Place, _core.Graph]:
    place = cache.place(default_site())
    specs = {name: _core.Spec(source.dtype, source.shape) for name, source in sources.items()}
    ranges = {name: sources[name].range() for name in model.exact_inputs}
    return place, model.graph(place, specs, ranges)


def check_apart(sources: Mapping[str, Volume], targets: Mapping[str, Volume]) -> None:
    for target in targets.values():
        for other in (*sources.values(), *targets.values()):
            if other is not target and target.overlaps(other):
                raise Error(target.name, f"overlaps the {other.name}")


def budget_of(memory: float | None) -> int | None:
    if memory is not None and not 0 <= memory < 2**63:
        raise Error("memory", f"is {memory}; it must be a number of bytes")
    return None if memory is None else int(memory)


@contextlib.contextmanager
def reporting(progress: Progress) -> Iterator[Callable[[float], None]]:
    from tqdm.auto import tqdm

    # As Python code on the calling thread, this is also where Ctrl-C takes effect.
    def report(share: float) -> None:
        if turn.is_exiting and threading.current_thread() is not threading.main_thread():
            raise SystemExit
        bar.update(share - bar.n)
        if callable(progress):
            progress(share)

    with tqdm(total=1, bar_format=_BAR, disable=progress is not True) as bar:
        yield report
