"""The two operators, with the arguments of `torch.nn.functional`."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeVar

from . import _core
from ._arrays import FLOATS, Library, Math, keeps_channels_last, library_of, math_for
from ._cache import MOST_ENTRIES, Entry, cache
from ._errors import Error
from ._tail import Sizes, Slot, Steps, Tail, Triple, resolved, triple, whole
from ._turns import turn

Array = TypeVar("Array")
PaddingMode = Literal["zeros", "reflect", "replicate", "circular"]
_NO_TAIL = Tail()


class Layer(NamedTuple):
    is_transposed: bool
    stride: Triple
    padding: Triple
    padding_end: Triple
    output_padding: Triple
    dilation: Triple
    groups: int
    padding_mode: str


def conv3d(
    input: Array,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes | Literal["same", "valid"] = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    padding_mode: PaddingMode = "zeros",
    tail: Tail | None = None,
    math: Math | None = None,
) -> Array:
    """As `torch.nn.functional.conv3d`, fused with the steps of `tail`.

    The result is of the input's kind, element type and device.
    """
    kernel = tuple(weight.shape[-3:]) if isinstance(padding, str) else None
    layer = False, stride, padding, 0, dilation, groups, padding_mode, kernel
    return _convolve(input, weight, bias, layer, tail, math)


def conv_transpose3d(
    input: Array,
    weight: Any,
    bias: Any = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    tail: Tail | None = None,
    math: Math | None = None,
) -> Array:
    """As `torch.nn.functional.conv_transpose3d`, fused with the steps of `tail`."""
    layer = True, stride, padding, output_padding, dilation, groups, "zeros", None
    return _convolve(input, weight, bias, layer, tail, math)


def _layer_of(given: tuple[Any, ...]) -> Layer:
    is_transposed, stride, padding, output_padding, dilation, groups, mode, kernel = given
    stride, dilation = triple("stride", stride), triple("dilation", dilation)
    if kernel is None:
        before = after = triple("padding", padding)
    else:
        before, after = _named_padding(padding, kernel, stride, dilation)
    added, groups = triple("output_padding", output_padding), whole("groups", groups)
    return Layer(is_transposed, stride, before, after, added, dilation, groups, str(mode))


def _named_padding(
    name: str, kernel: Sequence[int], stride: Triple, dilation: Triple
) -> tuple[Triple, Triple]:
    if name not in ("same", "valid"):
        raise Error("padding", f'is {name!r}; it must be numbers, "same" or "valid"')
    if name == "same" and stride != (1, 1, 1):
        raise Error("padding", f'is "same", which needs a stride of 1, not {stride}')
    totals = [
        gap * (size - 1) * (name == "same") for gap, size in zip(dilation, kernel, strict=False)
    ]
    return (
        triple("weight", [total // 2 for total in totals]),
        triple("weight", [total - total // 2 for total in totals]),
    )


def _convolve(
    x: Array, weight: Any, bias: Any, layer: tuple[Any, ...], tail: Tail | None, math: str | None
) -> Array:
    library = library_of(x)
    if library.is_tracing():
        result: Array = library.untraced(_convolve)(x, weight, bias, layer, tail, math)
        return result
    if tail is None:
        tail = _NO_TAIL
    elif not isinstance(tail, Tail):
        raise Error("tail", f"is {tail!r}; it must be a voxfuse.Tail")
    try:
        function = _convolution_of(layer, tail._steps, tail._slots, math)
    except TypeError:  # a list is no key
        function = _convolution_of.__wrapped__(layer, tail._steps, tail._slots, math)
    result = library.call(function, (x, weight, bias, *tail._arrays))
    return result


@functools.lru_cache(MOST_ENTRIES)
def _convolution_of(
    layer: tuple[Any, ...], steps: Steps, slots: tuple[Slot, ...], math: str | None
) -> "Convolution":
    return Convolution(_layer_of(layer), steps, slots, math)


class Convolution(NamedTuple):
    """A call without its arrays, which are the input, the weight, the bias and the tail's."""

    layer: Layer
    steps: Steps
    slots: tuple[Slot, ...]
    math: str | None

    def run(self, library: Library, arrays: Sequence[Any]) -> Any:
        x = arrays[0]
        try:
            source = library.borrow(x)
            constants = [library_of(arrays[1]).constant(arrays[1])]
            if arrays[2] is not None:
                constants.append(library_of(arrays[2]).constant(arrays[2]))
            weights = len(constants)
            operands = self._sort_tail(source, arrays[3:], constants) if self.slots else []
        except TypeError:
            _refuse_types(arrays)
            raise
        site, stream = library.site(x, source)
        # Layers of one shape are told apart by where their weights lie.
        read = [array for _, array in operands] if operands else []
        layouts = _core.layouts([source, *constants, *read])
        key = self, weights, constants[0].address, layouts, *dict(operands)
        with turn.get():
            entry = cache.entry(key, site, stream)
            plan, entry.work = entry.work, None
            changed = entry.snapshot.update(entry.place, constants)
            if plan is None or changed:
                plan = self._renewed(entry, plan, changed, weights, source.spec, operands)
            entry.work = plan
            shape, dtype, channels_last, workspace_bytes = entry.outputs
            y = library.empty(x, shape, dtype, channels_last)
            workspace = library.workspace(x, site, workspace_bytes)
            plan.execute(source, library.borrow(y), operands, workspace)
            library.finish(entry)
        return y

    def tail_of(self, given: Sequence[Any]) -> _core.Tail:
        """With these in its slots."""
        tail = _core.Tail()
        for name, arguments in self.steps:
            getattr(tail, name)(*resolved(arguments, lambda slot: given[slot.position]))
        return tail

    def _sort_tail(
        self, source: _core.Array, arrays: Sequence[Any], constants: list[_core.Array]
    ) -> list[tuple[str, _core.Array]]:
        operands = []
        for slot, given in zip(self.slots, arrays, strict=True):
            library = library_of(given)
            if slot.is_read_in_place(given):
                dtype = source.spec.dtype
                array = library.borrow(
                    given if library.dtype(given) == dtype else library.cast(given, dtype)
                )
                if array.location == source.location:
                    operands.append((str(slot.position), array))
                    continue
            constants.append(library.constant(given))
        return operands

    def _renewed(
        self,
        entry: Entry,
        plan: _core.Plan | None,
        changed: Sequence[int],
        weights: int,
        source: _core.Spec,
        operands: Sequence[tuple[str, _core.Array]],
    ) -> _core.Plan:
        values = entry.snapshot.arrays()
        weight, bias = values[0], values[1] if weights > 1 else None
        inputs = {name: (name, array.spec) for name, array in operands}
        rest = iter(values[weights:])
        tail = self.tail_of([inputs.get(str(slot.position)) or next(rest) for slot in self.slots])
        if plan is None:
            math = math_for(source.dtype, self.math)
            plan = _core.Plan(entry.place, self.layer, weight, bias, tail, source, math)
            shape = plan.output_shape
            last = keeps_channels_last(source, shape)
            entry.outputs = shape, source.dtype, last, plan.workspace_bytes
            cache.fill(entry, plan)
            return plan
        if changed[0] < weights:
            plan.set_weights(weight, bias)
        if changed[-1] >= weights:
            plan.set_operands(tail)
        return plan


def _refuse_types(arrays: Sequence[Any]) -> None:
    for position, array in enumerate(arrays):
        if array is None and position == 2:
            continue
        dtype = library_of(array).dtype(array)
        if dtype not in FLOATS:
            name = ("input", "weight", "bias", "tail")[min(position, 3)]
            raise Error(name, f"holds {dtype}; it must hold one of {', '.join(FLOATS)}") from None
