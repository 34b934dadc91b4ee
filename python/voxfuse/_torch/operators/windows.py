"""Convolutions, linear layers and pools."""

from collections.abc import Callable, Sequence
from typing import Any

import torch.nn.functional as F

from ..fragments import Fragment, Value, means, per_axis, require

Sizes = int | Sequence[int]
CONVOLUTIONS = ("Conv", "ConvTranspose")


def _batched(out: Fragment, x: Value, rank: int, apply: Callable[[Value], Value]) -> Value:
    """ONNX has no unbatched form."""
    if len(x.shape) == rank + 2:
        return apply(x)
    return out.reshape(apply(out.reshape(x, (1, *x.shape))), out.shape)


def _convolve(
    out: Fragment, op: str, x: Value, weight: Value, bias: Value | None, groups: int, **lists: Any
) -> Value:
    rank = len(weight.shape) - 2
    padding = lists.pop("padding")
    attributes: dict[str, Any] = {name: per_axis(value, rank) for name, value in lists.items()}
    if isinstance(padding, str):
        attributes["auto_pad"] = "SAME_UPPER" if padding == "same" else "VALID"
    else:
        attributes["pads"] = per_axis(padding, rank) * 2
    constants = out.weight(weight), out.weight(bias)
    return _batched(out, x, rank, lambda x: out.add(op, x, *constants, group=groups, **attributes))


@means("conv1d", "conv2d", "conv3d")
def conv(
    out: Fragment,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Value:
    lists = {"strides": stride, "padding": padding, "dilations": dilation}
    return _convolve(out, "Conv", input, weight, bias, groups, **lists)


@means("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    out: Fragment,
    input: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Value:
    lists = {"strides": stride, "padding": padding, "dilations": dilation}
    lists["output_padding"] = output_padding
    return _convolve(out, "ConvTranspose", input, weight, bias, groups, **lists)


@means(F.linear)
def linear(out: Fragment, input: Value, weight: Value, bias: Value | None = None) -> Value:
    product = out.add("MatMul", input, out.add("Transpose", out.weight(weight)))
    return product if bias is None else out.add("Add", product, bias)


def _pool(
    out: Fragment, op: str, rank: int, x: Value, window: tuple[Any, Any, Any], **attributes: Any
) -> Value:
    kernel, stride, padding = window
    attributes["kernel_shape"] = per_axis(kernel, rank)
    attributes["strides"] = per_axis(stride or kernel, rank)
    attributes["pads"] = per_axis(padding, rank) * 2
    return _batched(out, x, rank, lambda x: out.add(op, x, **attributes))


def adaptive_pool(out: Fragment, op: str, rank: int, x: Value) -> Value:
    extents = list(zip(x.shape[-rank:], out.shape[-rank:], strict=True))
    if all(after == 1 for _, after in extents):
        return _batched(out, x, rank, lambda x: out.add("Global" + op, x))
    require(
        all(after and before % after == 0 for before, after in extents),
        "its windows differ in size",
    )
    return _pool(out, op, rank, x, ([before // after for before, after in extents], None, 0))


def _register_pools(rank: int) -> None:
    @means(f"max_pool{rank}d", keeps_range=True)
    def max_pool(
        out: Fragment,
        input: Value,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Value:
        attributes = {"ceil_mode": int(ceil_mode), "dilations": per_axis(dilation, rank)}
        return _pool(out, "MaxPool", rank, input, (kernel_size, stride, padding), **attributes)

    @means(f"avg_pool{rank}d", keeps_range=True)
    def avg_pool(
        out: Fragment,
        input: Value,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        require(divisor_override is None, "divisor_override is not supported")
        attributes = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
        return _pool(out, "AveragePool", rank, input, (kernel_size, stride, padding), **attributes)

    @means(f"adaptive_avg_pool{rank}d", keeps_range=True)
    def adaptive_avg_pool(out: Fragment, input: Value, output_size: Any) -> Value:
        return adaptive_pool(out, "AveragePool", rank, input)

    @means(getattr(F, f"adaptive_max_pool{rank}d"), keeps_range=True)
    def adaptive_max_pool(
        out: Fragment, input: Value, output_size: Any, return_indices: bool = False
    ) -> Value:
        return adaptive_pool(out, "MaxPool", rank, input)


for _rank in (1, 2, 3):
    _register_pools(_rank)
