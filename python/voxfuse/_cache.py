"""Plans and networks that are kept for the next call. The least recently used go first."""

import itertools
import sys
import weakref
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from . import _core
from ._turns import turn

Site = tuple[tuple[int, int], int, int]  # where a call runs: the device, the stream, the threads

# A model whose plans do not all fit would make them anew at every call, so the bounds are wide.
MOST_ENTRIES = 1024
MOST_BYTES = int(min(_core.memory_left() / 4, 16 << 30))


class CacheInfo(NamedTuple):
    entries: int
    bytes: int
    misses: int  # how many plans and networks have been made


class Work(Protocol):
    @property
    def constant_bytes(self) -> int: ...


class Entry:
    """`work` is None while it may not agree with the snapshot."""

    __slots__ = ("bytes", "changes", "last_use", "outputs", "owners", "place", "snapshot", "work")

    def __init__(self, place: _core.Place, owners: Iterable[object]) -> None:
        self.place = place
        self.owners = [weakref.ref(owner) for owner in owners]
        self.snapshot = _core.Snapshot()
        self.work: Any = None
        self.outputs: Any = None
        self.bytes = self.changes = 0
        self.last_use = sys.maxsize


class Cache:
    """Its callers have the turn."""

    def __init__(self) -> None:
        self.most_entries, self.most_bytes = MOST_ENTRIES, MOST_BYTES
        self.misses = 0
        self.entries: dict[Hashable, Entry] = {}
        self.host_memory: _core.Array | None = None
        self._places: weakref.WeakValueDictionary[Site, _core.Place] = weakref.WeakValueDictionary()
        self._clock = itertools.count(1)

    def place(self, site: Site, stream_owner: object = None) -> _core.Place:
        place = self._places.get(site)
        if place is None:
            place = self._places[site] = _core.Place(*site, stream_owner)
        return place

    def entry(
        self, key: Hashable, site: Site, stream_owner: object, owners: Iterable[object] = ()
    ) -> Entry:
        """A new one has no work. It goes some time after any of its owners."""
        key = key, site
        entry = self.entries.get(key)
        if entry is None:
            entry = self.entries[key] = Entry(self.place(site, stream_owner), owners)
            self.trim(keep=entry)
        entry.last_use = next(self._clock)
        return entry

    def fill(self, entry: Entry, work: Work) -> None:
        entry.work, entry.bytes = work, work.constant_bytes + entry.snapshot.bytes
        self.misses += 1
        self.trim(keep=entry)

    def trim(self, keep: Entry | None = None) -> None:
        count = total = 0
        for key, entry in sorted(self.entries.items(), key=lambda item: -item[1].last_use):
            if any(owner() is None for owner in entry.owners):
                del self.entries[key]
                continue
            count, total = count + 1, total + entry.bytes
            if entry is not keep and (count > self.most_entries or total > self.most_bytes):
                del self.entries[key]

    def host_workspace(self, shape: tuple[int, int]) -> _core.Array:
        """One serves all calls, as the system takes as long to map new memory as a layer to run."""
        if self.host_memory is None or self.host_memory.spec.shape < shape:
            self.host_memory = None
            self.host_memory = _core.Array(np.empty(shape, np.float32))
        return self.host_memory


cache = Cache()


def cache_info() -> CacheInfo:
    """The bytes are those of the copies of weights, on the host and on GPUs."""
    with turn.get():
        held = sum(entry.bytes for entry in cache.entries.values())
        return CacheInfo(len(cache.entries), held, cache.misses)


def clear_cache() -> None:
    """Frees all plans and networks, and the CPU's workspace."""
    with turn.get():
        cache.entries.clear()
        cache.host_memory = None


def set_cache_limit(*, entries: int = MOST_ENTRIES, bytes: int = MOST_BYTES) -> None:
    """Bounds the cache. The newest plan or network is kept, even if it alone is larger."""
    with turn.get():
        cache.most_entries, cache.most_bytes = entries, bytes
        cache.trim()
