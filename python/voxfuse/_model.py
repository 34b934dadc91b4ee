"""Trained networks from ONNX files."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

from . import _core, _streaming
from ._arrays import FLOATS, Math, keeps_channels_last, library_of, math_for
from ._cache import Entry, Site, cache
from ._errors import Error
from ._turns import turn

Ranges = dict[str, tuple[float, float]]


def load(file: str | PathLike[str], *, math: Math | None = None) -> "Model":
    """Reads an ONNX file, or raises an `Error` that lists all that is not supported in it."""
    return Model(file, math=math)


class Model:
    """Call it with an array for each input, in their order or by name.

    An array may lack the axes n and c. The result is an array of the first input's kind, or a
    tuple of them in the order of `output_names`.
    """

    def __init__(self, file: str | PathLike[str], *, math: Math | None = None) -> None:
        with turn.get():
            self._model = _core.Model.read(file)
        self._file, self._math = file, math
        self._token = object()
        self._exact_inputs = self._model.exact_inputs
        self.input_names: tuple[str, ...] = tuple(self._model.input_names)
        self.output_names: tuple[str, ...] = tuple(self._model.output_names)
        declared = self._model.integer_outputs.items()
        self._integer_outputs = {self.output_names.index(name): dtype for name, dtype in declared}

    def __repr__(self) -> str:
        inputs, outputs = ", ".join(self.input_names), ", ".join(self.output_names)
        return f"<voxfuse.Model {str(self._file)!r}: {inputs} -> {outputs}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process, such as a data loader's, reads the file again."""
        return _read_again, (self._file, self._math)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = self._in_order(args, kwargs)
        library = library_of(arrays[0])
        if library.is_tracing():
            return library.untraced(self.__call__)(*arrays)
        with turn.get():
            sources, site, entry = self._prepare(arrays)
            results = [library.empty(arrays[0], *output) for output in entry.outputs]
            targets = [library.borrow(y, library.dtype(y) not in FLOATS) for y in results]
            workspace = library.workspace(arrays[0], site, entry.work.workspace_bytes)
            entry.work.execute(sources, targets, workspace)
            library.finish(entry)
        for position, dtype in self._integer_outputs.items():
            if library.dtype(results[position]) != dtype:
                results[position] = library.cast(results[position], dtype)
        return results[0] if len(results) == 1 else tuple(results)

    def describe(self, *args: Any, **kwargs: Any) -> str:
        """The fused passes, engines and memory for these inputs. For people, not parsers."""
        with turn.get():
            return str(self._prepare(self._in_order(args, kwargs))[-1].work.describe())

    def output_shapes(self, inputs: Any) -> dict[str, tuple[int, ...]]:
        """For the `inputs` of `stream`, of which only integers that must be exact are read."""
        with turn.get():
            sources = self._volumes(inputs, "input", "float32")
            _, graph = _streaming.graph_for(self._model, sources)
            return {port.name: port.shape for port in graph.outputs}

    def stream(
        self,
        inputs: Any,
        outputs: Any,
        *,
        memory: float | None = None,
        scratch: str | PathLike[str] | None = None,
        dtype: str = "float32",
        progress: _streaming.Progress = True,
    ) -> None:
        """Runs block by block, with the whole volume's result, on a GPU if the build has one.

        `inputs` and `outputs` are arrays that can be sliced, such as h5py's, Zarr's and memory
        maps, or dictionaries of them by name. `memory` is the budget in bytes, by default the free
        memory. `progress` shows a bar, or is called with the share of the work done.
        """
        sources = self._volumes(inputs, "input", dtype)
        targets = self._volumes(outputs, "output", dtype)
        budget, math = _streaming.budget_of(memory), math_for(dtype, self._math)
        _streaming.check_apart(sources, targets)
        with turn.get():
            place, graph = _streaming.graph_for(self._model, sources)
            with _streaming.reporting(progress) as report:
                _core.stream(place, graph, sources, targets, budget, scratch, math, report)

    def _in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        names = self.input_names
        if len(args) > len(names) or kwargs.keys() != set(names[len(args) :]):
            raise TypeError(f"the model takes each of these inputs once: {', '.join(names)}")
        return [*args, *(kwargs[name] for name in names[len(args) :])]

    def _volumes(self, given: Any, side: str, dtype: str) -> dict[str, _streaming.Volume]:
        names = self.input_names if side == "input" else self.output_names
        by_name = given if isinstance(given, Mapping) else {names[0]: given}
        if not all(name in by_name for name in names):
            raise Error(f"{side}s", f"must have an array for each of {', '.join(names)}, by name")
        return {name: _streaming.Volume(f'{side} "{name}"', by_name[name], dtype) for name in names}

    def _borrow(self, arrays: list[Any]) -> tuple[list[_core.Array], Ranges]:
        libraries = [library_of(x) for x in arrays]
        types = [library.dtype(x) for library, x in zip(libraries, arrays, strict=True)]
        dtype = next((name for name in types if name in FLOATS), "float32")
        ranges: Ranges = {}
        sources = []
        for name, library, x, own in zip(self.input_names, libraries, arrays, types, strict=True):
            _streaming.check_real(f'input "{name}"', own)
            if name in self._exact_inputs and 0 not in x.shape:
                ranges[name] = _streaming.range_of(f'input "{name}"', x, own in FLOATS)
            sources.append(library.borrow(x if own == dtype else library.cast(x, dtype)))
        return sources, ranges

    def _prepare(self, arrays: list[Any]) -> tuple[list[_core.Array], Site, Entry]:
        sources, ranges = self._borrow(arrays)
        site, stream = library_of(arrays[0]).site(arrays[0], sources[0])
        key = self._token, *ranges.values(), _core.layouts(sources)
        entry = cache.entry(key, site, stream, [self])
        if entry.work is None:
            self._plan(entry, [source.spec for source in sources], ranges)
        return sources, site, entry

    def _plan(self, entry: Entry, specs: list[_core.Spec], ranges: Ranges) -> None:
        graph = self._model.graph(
            entry.place, dict(zip(self.input_names, specs, strict=True)), ranges
        )
        dtype = specs[0].dtype
        layouts, entry.outputs = {}, []
        for port in graph.outputs:
            last = keeps_channels_last(specs[0], port.shape)
            entry.outputs.append((port.shape, "int64" if port.holds_indices else dtype, last))
            if not last:
                layouts[port.name] = _core.Spec(dtype, port.shape)
        cache.fill(entry, _core.Network(entry.place, graph, math_for(dtype, self._math), layouts))


def _read_again(file: str | PathLike[str], math: Math | None) -> Model:
    return Model(file, math=math)
