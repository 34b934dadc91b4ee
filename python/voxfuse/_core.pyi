"""The compiled module. Whoever uses a `Place` or makes a `Model` holds `_turns.turn`."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, TypeAlias

Location: TypeAlias = tuple[int, int]  # DLPack's type and index of a device
Given: TypeAlias = int | float | str | Sequence[int] | Sequence[float] | Array

version: str
has_openmp: bool
workspace_padding: int  # bytes that a workspace needs beyond its size

def memory_left() -> float: ...
def host_threads() -> int: ...
def default_location() -> Location: ...

class Place:
    def __init__(self, location: Location, stream: int, threads: int, owner: object) -> None: ...
    def wait(self) -> None: ...

class Spec:
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    def __init__(
        self, dtype: str, shape: Sequence[int], strides: Sequence[int] | None = None
    ) -> None: ...

class Array:
    spec: Spec
    address: int
    location: Location
    def __init__(self, array: object, holds_indices: bool = False) -> None: ...
    def vouched(self) -> Array:
        """Owns no memory. A snapshot compares it only once, so drop it when the values change."""

def layouts(arrays: Sequence[Array]) -> bytes:
    """Their specs and locations, for a key."""

class Snapshot:
    bytes: int
    def update(self, place: Place, arrays: Sequence[Array], needs_values: bool = True) -> list[int]:
        """Copies those whose values have changed, and gives their positions.

        Without `needs_values`, one on a GPU is not read, and counts as changed unless vouched for.
        """
    def arrays(self) -> list[Array]: ...

class Tail:
    def __getattr__(self, step: str) -> Callable[..., None]: ...

class Plan:
    output_shape: tuple[int, ...]
    workspace_bytes: int
    constant_bytes: int
    def __init__(
        self,
        place: Place,
        layer: tuple[Any, ...],
        weight: Array,
        bias: Array | None,
        tail: Tail,
        input: Spec,
        math: str,
    ) -> None: ...
    def execute(
        self, x: Array, y: Array, operands: Sequence[tuple[str, Array]], workspace: Array | None
    ) -> None: ...
    def set_weights(self, weight: Array, bias: Array | None) -> None: ...
    def set_operands(self, tail: Tail) -> None: ...

class Port:
    name: str
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    holds_indices: bool

class Value:
    shape: tuple[int, ...]

class Graph:
    inputs: list[Port]
    outputs: list[Port]
    def input(self, name: str, spec: Spec) -> Value: ...
    def output(self, name: str, value: Value) -> None: ...
    def weight(self, name: str, values: Array) -> Array: ...
    def convolve(
        self, x: Value, layer: tuple[Any, ...], weight: Array, bias: Array | None, tail: Tail
    ) -> Value: ...

def split_gradients(
    place: Place,
    graph: Graph,
    of: Sequence[str],
    given: Mapping[str, Spec],
    keeps: Sequence[str],
    saves_channels_last: bool,
) -> tuple[Graph, Graph, list[Port]]:
    """The forward graph, the backward one, and the values that go from one to the other."""

class Model:
    input_names: list[str]
    output_names: list[str]
    exact_inputs: list[str]  # those of integers, whose range matters
    integer_outputs: dict[str, str]  # their declared types
    declared_shape: list[int | None]  # of the first input
    @staticmethod
    def read(file: str | PathLike[str]) -> Model: ...
    @staticmethod
    def of_nodes(
        inputs: Sequence[tuple[str, Sequence[int]]],
        constants: Mapping[str, Given],
        nodes: Sequence[tuple[str, str, Sequence[str], str, Mapping[str, Given]]],
        outputs: Sequence[str],
    ) -> Model: ...
    def graph(
        self, place: Place, inputs: Mapping[str, Spec], ranges: Mapping[str, tuple[float, float]]
    ) -> Graph: ...

class Network:
    workspace_bytes: int
    constant_bytes: int
    def __init__(
        self,
        place: Place,
        graph: Graph,
        math: str,
        outputs: Mapping[str, Spec],
        is_trained: bool = False,
    ) -> None: ...
    def execute(
        self, inputs: Sequence[Array], outputs: Sequence[Array], workspace: Array | None
    ) -> None: ...
    def set_weights(self, weights: Mapping[str, Array]) -> None:
        """Names that it lacks are ignored."""
    def describe(self) -> str: ...

class Windows:
    constant_bytes: int
    def __init__(
        self,
        place: Place,
        models: Sequence[Graph],
        overlap: float,
        rule: str,
        blend: str,
        mirror: str,
        labels: bool,
        math: str,
        memory: int | None,
    ) -> None: ...
    def execute(
        self,
        sources: Mapping[str, Array],
        targets: Mapping[str, Array],
        progress: Callable[[float], None],
    ) -> None: ...
    def stream(
        self,
        voxels: Sequence[int],
        sources: Mapping[str, object],
        targets: Mapping[str, object],
        progress: Callable[[float], None],
    ) -> None: ...

def stream(
    place: Place,
    graph: Graph,
    sources: Mapping[str, object],
    targets: Mapping[str, object],
    memory: int | None,
    scratch: str | PathLike[str] | None,
    math: str,
    progress: Callable[[float], None],
) -> None: ...
