"""Operators that move, repeat or interpolate elements."""

import operator
import sys
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ..fragments import Fragment, Value, means, number, per_axis, require
from .windows import adaptive_pool

PADDING_MODES = {
    "constant": "constant",
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
}


def _listed(values: Sequence[Any]) -> list[Any]:
    """From `f(1, 2)` or `f((1, 2))`."""
    return list(values[0] if len(values) == 1 and isinstance(values[0], Sequence) else values)


@means("view", "view_as", "reshape", "reshape_as", may_alias=True)
@means("flatten", "unflatten", "squeeze", "unsqueeze", may_alias=True)
def reshape(out: Fragment, input: Value, *args: Any, **kwargs: Any) -> Value:
    given = *args, *kwargs.values()
    require(not any(isinstance(it, torch.dtype) for it in given), "it reads bits as another type")
    return out.reshape(input, out.shape)


@means("expand", "expand_as", "broadcast_to", may_alias=True)
def expand(out: Fragment, input: Value, *args: Any, **kwargs: Any) -> Value:
    return out.add("Expand", input, list(out.shape))


@means("repeat", "tile", keeps_range=True)
def repeat(out: Fragment, input: Value, *args: Any, **kwargs: Any) -> Value:
    shape = (1,) * (len(out.shape) - len(input.shape)) + input.shape
    require(0 not in shape, "it has an empty tensor")
    counts = [after // before for before, after in zip(shape, out.shape, strict=True)]
    return out.add("Tile", out.reshape(input, shape), counts)


@means("permute", may_alias=True)
def permute(out: Fragment, input: Value, *args: Any, dims: Sequence[int] = ()) -> Value:
    return out.add("Transpose", input, perm=_listed(args or dims))


@means("transpose", "swapaxes", "swapdims", may_alias=True)
def transpose(out: Fragment, input: Value, dim0: int, dim1: int) -> Value:
    require(input.shape, "it has no axes")
    order = list(range(len(input.shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return permute(out, input, order)


@means("movedim", "moveaxis", may_alias=True)
def movedim(out: Fragment, input: Value, source: Any, destination: Any) -> Value:
    # Extents that differ show where each axis goes.
    probe = torch.empty(list(range(len(input.shape))), device="meta")
    return permute(out, input, list(probe.movedim(source, destination).shape))


class _Moves(torch.overrides.TorchFunctionMode):
    """Spells the reshapes and permutations that one tensor goes through."""

    def __init__(self, out: Fragment, x: Value) -> None:
        super().__init__()
        self.out, self.x = out, x

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__ == "permute":
            self.x = permute(self.out, self.x, *args[1:])
        elif isinstance(result, torch.Tensor):
            require(func.__name__ == "reshape", f"it calls {func.__name__}")
            self.x = self.out.reshape(self.x, result.shape)
        return result


@means("einops.einops.rearrange", may_alias=True)
def rearrange(out: Fragment, tensor: Value, pattern: str, **lengths: int) -> Value:
    """Older versions of Dynamo do not look into it."""
    require(isinstance(tensor, Value), "it takes a list")
    probe = torch.empty(tensor.shape, device="meta")
    with _Moves(out, tensor) as moves:
        sys.modules["einops"].rearrange(probe, pattern, **lengths)
    return out.reshape(moves.x, out.shape)


@means("narrow", may_alias=True)
def narrow(out: Fragment, input: Value, dim: int, start: int, length: int) -> Value:
    first = int(number(start)) + (input.shape[dim] if start < 0 else 0)
    return out.add("Slice", input, [first], [first + length], [dim])


@means(operator.getitem, may_alias=True)
def index(out: Fragment, input: Any, key: Any) -> Value:
    require(isinstance(input, Value), "it takes a part of a list")
    parts = [part for part in (key if isinstance(key, tuple) else (key,)) if part is not None]
    bounds = [
        it for part in parts if type(part) is slice for it in (part.start, part.stop, part.step)
    ]
    require(
        all(part is ... or type(part) in (int, slice) for part in parts)
        and not any(isinstance(bound, Value) for bound in bounds),
        "only numbers and slices are supported as indices",
    )
    if ... in parts:
        at = parts.index(...)
        parts[at : at + 1] = [slice(None)] * (len(input.shape) + 1 - len(parts))
    x = input
    for axis, (part, extent) in enumerate(zip(parts, input.shape, strict=False)):
        taken = range(extent)[part]
        span = range(taken, taken + 1) if isinstance(taken, int) else taken
        if span != range(extent):
            x = out.add("Slice", x, [span.start], [span.stop], [axis], [span.step])
    return out.reshape(x, out.shape)


@means("flip", keeps_range=True)
def flip(out: Fragment, input: Value, *args: Any, dims: Sequence[int] = ()) -> Value:
    for axis in _listed(args or dims):
        input = out.add("Slice", input, [-1], [-(2**62)], [axis], [-1])
    return input


@means("roll", keeps_range=True)
def roll(out: Fragment, input: Value, shifts: Any, dims: Any = ()) -> Value:
    require(per_axis(dims, 1) and 0 not in input.shape, "it names no dims, or is empty")
    x = input
    for shift, axis in zip(per_axis(shifts, 1), per_axis(dims, 1), strict=True):
        extent = input.shape[axis]
        x = out.add("Gather", x, [(at - shift) % extent for at in range(extent)], axis=axis)
    return x


@means(F.grid_sample, keeps_range=True)
def grid_sample(
    out: Fragment,
    input: Value,
    grid: Value,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Value:
    how = {"mode": mode, "padding_mode": padding_mode, "align_corners": int(bool(align_corners))}
    return out.add("GridSample", input, grid, **how)


@means(F.affine_grid)
def affine_grid(
    out: Fragment, theta: Value, size: Sequence[int], align_corners: bool | None = None
) -> Value:
    return out.add("AffineGrid", theta, list(size), align_corners=int(bool(align_corners)))


@means("cat", "concat", "concatenate", keeps_range=True)
def concat(out: Fragment, tensors: Sequence[Value], dim: int = 0, *, axis: int = 0) -> Value:
    return out.add("Concat", *tensors, axis=dim or axis)


@means("stack", keeps_range=True)
def stack(out: Fragment, tensors: Sequence[Value], dim: int = 0) -> Value:
    return concat(out, [out.add("Unsqueeze", x, [dim]) for x in tensors], dim)


@means(F.pad, torch._C._nn.pad, keeps_range=True)
def pad(
    out: Fragment,
    input: Value,
    pad: Sequence[int],
    mode: str = "constant",
    value: float | None = None,
) -> Value:
    widths = [int(number(width)) for width in pad]
    require(mode == "constant" or min(widths) >= 0, "it crops and pads with copies at once")
    axes = [-1 - axis for axis in range(len(widths) // 2)]
    pads = widths[::2] + widths[1::2]
    return out.add("Pad", input, pads, number(value or 0), axes, mode=PADDING_MODES[mode])


@means(F.interpolate, keeps_range=True)
def interpolate(
    out: Fragment,
    input: Value,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Value:
    before, after = input.shape[2:], out.shape[2:]
    require(not antialias and "cubic" not in mode, "only nearest, linear and area are supported")
    if mode == "area":
        return adaptive_pool(out, "AveragePool", len(before), input)
    has_scales = scale_factor is not None and not recompute_scale_factor and not align_corners
    scales = [number(it) for it in per_axis(scale_factor, len(before))] if has_scales else None
    if mode.startswith("nearest"):
        return _nearest(out, input, scales, mode)
    require(mode.endswith("linear"), "only nearest, linear and area are supported")
    coordinates = "align_corners" if align_corners else "half_pixel"
    attributes = {"mode": "linear", "coordinate_transformation_mode": coordinates}
    if scales is None:
        return out.add("Resize", input, None, None, list(out.shape), **attributes)
    # PyTorch leaves alone an axis whose extent stays, but on a GPU only if all do.
    if out.device.type == "cpu" or before == after:
        scales = [1.0 if a == b else it for a, b, it in zip(before, after, scales, strict=True)]
    return out.add("Resize", input, None, [1.0, 1.0, *scales], **attributes)


def _nearest(out: Fragment, x: Value, scales: list[float] | None, mode: str) -> Value:
    """Runtimes and devices round positions in their own ways, so PyTorch is asked for its."""
    rank = len(x.shape) - 2
    growth = 1 if x.shape == out.shape else 2  # of the other axes, as a GPU may just copy
    for axis, (before, after) in enumerate(zip(x.shape[2:], out.shape[2:], strict=True)):

        def along(value: float, others: int, axis: int = axis) -> list[Any]:
            return [value if it == axis else others for it in range(rank)]

        line = torch.arange(before, dtype=torch.float32, device=out.device)
        how = {"size": along(after, growth)}
        if scales is not None:
            how = {"scale_factor": along(scales[axis], growth)}
        with torch.autocast(out.device.type, enabled=False):
            found = F.interpolate(line.view(1, 1, *along(before, 1)), mode=mode, **how)
        positions = found.movedim(axis + 2, -1).flatten()[:after].long().tolist()
        if positions != list(range(before)):
            x = out.add("Gather", x, positions, axis=axis + 2)
    return x
