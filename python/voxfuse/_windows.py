"""Models that were trained on patches, run window by window."""

import operator
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal

from . import _core, _streaming
from ._arrays import library_of, math_for
from ._cache import Entry, Site, cache
from ._errors import Error
from ._model import Model, Ranges
from ._turns import turn

Shape = tuple[int, ...]
ModelOrFile = Model | str | PathLike[str]


class SlidingWindows:
    """Call it as a `Model`. The scores of overlapping windows, and of several models, are blended.

    `window` is by default the model's fixed extents. `rule` says whose places and weights the
    windows take. `mirror` has some of the letters "dhw". With `labels`, the result is the position
    of the largest channel, in the smallest integer type, and lacks the axis c.
    """

    def __init__(
        self,
        models: ModelOrFile | Sequence[ModelOrFile],
        window: int | Sequence[int] | None = None,
        *,
        overlap: float = 0.5,
        rule: Literal["nnunet", "monai"] = "nnunet",
        blend: Literal["gaussian", "constant"] = "gaussian",
        mirror: str = "",
        labels: bool = False,
    ) -> None:
        given = [models] if isinstance(models, Model | str | PathLike) else models
        self._models = [it if isinstance(it, Model) else Model(it) for it in given]
        if not self._models:
            raise Error("models", "is empty")
        for model in self._models:
            for name in model._model.integer_outputs:
                problem = f'gives integers as "{name}", which windows cannot blend; export scores'
                raise Error(str(model._file), problem)
        self._first = self._models[0]
        self.window = _extents_of(window, self._first._model.declared_shape[2:])
        self._options = overlap, rule, blend, mirror, labels
        self._labels = labels
        self._token = object()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arrays = self._first._in_order(args, kwargs)
        library = library_of(arrays[0])
        if library.is_tracing():
            return library.untraced(self.__call__)(*arrays)
        with turn.get():
            borrowed, ranges = self._first._borrow(arrays)
            sources = dict(zip(self._first.input_names, borrowed, strict=True))
            shapes = {name: self._in_full(name, it.spec.shape) for name, it in sources.items()}
            dtype = borrowed[0].spec.dtype
            entry = self._entry(shapes, dtype, ranges, None, *library.site(arrays[0], borrowed[0]))
            own = "int32" if self._labels else dtype
            results = {
                name: library.empty(arrays[0], shape, own, False)
                for name, shape in self._shapes_of(entry, shapes).items()
            }
            targets = {name: library.borrow(y, self._labels) for name, y in results.items()}
            with _streaming.reporting(False) as report:
                entry.work.execute(sources, targets, report)
        for name, channels in entry.outputs.items():
            if self._labels and channels <= 1 << 15:
                results[name] = library.cast(results[name], "int16" if channels > 256 else "uint8")
        return next(iter(results.values())) if len(results) == 1 else tuple(results.values())

    def output_shapes(self, inputs: Any) -> dict[str, Shape]:
        """For the `inputs` of `stream`."""
        with turn.get():
            return self._shapes_of(*self._prepare(inputs, "float32", None)[1:])

    def stream(
        self,
        inputs: Any,
        outputs: Any,
        *,
        memory: float | None = None,
        dtype: str = "float32",
        progress: _streaming.Progress = True,
    ) -> None:
        """As `Model.stream`. It holds only the planes that windows still reach."""
        targets = self._first._volumes(outputs, "output", dtype)
        with turn.get():
            sources, entry, shapes = self._prepare(inputs, dtype, _streaming.budget_of(memory))
            _streaming.check_apart(sources, targets)
            voxels = (1, 1, *next(iter(shapes.values()))[2:])[-3:]
            with _streaming.reporting(progress) as report:
                entry.work.stream(voxels, sources, targets, report)

    def _prepare(
        self, inputs: Any, dtype: str, budget: int | None
    ) -> tuple[dict[str, _streaming.Volume], Entry, dict[str, Shape]]:
        sources = self._first._volumes(inputs, "input", dtype)
        shapes = {name: self._in_full(name, source.shape) for name, source in sources.items()}
        voxels = {shape[2:] for shape in shapes.values()}
        if len(voxels) > 1:
            raise Error("inputs", f"must have the same voxels, but have {sorted(voxels)}")
        ranges = {name: sources[name].range() for name in self._first._exact_inputs}
        entry = self._entry(shapes, dtype, ranges, budget, _streaming.default_site(), None)
        return sources, entry, shapes

    def _in_full(self, name: str, shape: Shape) -> Shape:
        missing = len(self.window) + 2 - len(shape)
        if not 0 <= missing <= 2:
            wanted = f"{len(self.window)} axes of voxels, and may have n and c before them"
            raise Error(f'input "{name}"', f"has shape {shape}; it must have {wanted}")
        return (1,) * missing + shape

    def _entry(
        self,
        shapes: Mapping[str, Shape],
        dtype: str,
        ranges: Ranges,
        budget: int | None,
        site: Site,
        stream: object,
    ) -> Entry:
        """One serves volumes of all extents."""
        patches = {name: shape[:2] + self.window for name, shape in shapes.items()}
        key = self._token, dtype, budget, *patches.values(), *ranges.values()
        entry = cache.entry(key, site, stream, [self])
        if entry.work is None:
            specs = {name: _core.Spec(dtype, shape) for name, shape in patches.items()}
            graphs = [model._model.graph(entry.place, specs, ranges) for model in self._models]
            math = math_for(dtype, self._first._math)
            windows = _core.Windows(entry.place, graphs, *self._options, math, budget)
            entry.outputs = {port.name: port.shape[1] for port in graphs[0].outputs}
            cache.fill(entry, windows)
        return entry

    def _shapes_of(self, entry: Entry, inputs: Mapping[str, Shape]) -> dict[str, Shape]:
        samples, _, *voxels = next(iter(inputs.values()))
        return {
            name: (samples, *voxels) if self._labels else (samples, channels, *voxels)
            for name, channels in entry.outputs.items()
        }


def _extents_of(window: Any, declared: Sequence[int | None]) -> Shape:
    if window is None and None in declared:
        raise Error("window", "is needed, as the model's extents are not fixed")
    given: Any = declared if window is None else window
    try:
        extents = tuple(
            map(operator.index, given if hasattr(given, "__len__") else [given] * len(declared))
        )
    except TypeError:
        extents = ()
    if not 1 <= len(extents) <= 3 or min(extents) < 1:
        raise Error("window", f"is {given!r}; it must be up to three positive integers")
    return extents
