"""A convolution and its tail in PyTorch, for their gradients."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .._convolutions import Convolution, Layer
from .._tail import resolved

ARITHMETIC = {
    "add": torch.add,
    "subtract": torch.sub,
    "multiply": torch.mul,
    "divide": torch.div,
    "prelu": lambda x, slope: torch.where(x > 0, x, x * slope),
}
REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "logsumexp": torch.logsumexp,
}


def convolve(call: Convolution, x: Tensor, *constants: Tensor | None) -> Tensor:
    weight, bias, *arrays = (None if it is None else it.to(x.dtype) for it in constants)
    dtype, axes = x.dtype, "ncdhw"[-x.dim() :]
    x = _layer(call.layer, x, weight, bias)
    saved = {"conv": x}
    for name, given in call.steps:
        arguments = resolved(given, lambda slot: arrays[slot.position])
        if name == "save":
            saved[arguments[0]] = x
        elif name in ARITHMETIC:
            by = arguments[0]
            x = ARITHMETIC[name](x, saved[by] if isinstance(by, str) else by)
        elif name in REDUCTIONS:
            over, keepdim = arguments
            x = REDUCTIONS[name](x, [axes.index(axis) for axis in over], keepdim)
            axes = "".join(axis for axis in axes if keepdim or axis not in over)
        else:
            x = _step(name, x, axes, *arguments)
    return x.to(dtype)


def _layer(layer: Layer, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    padding = layer.padding
    if layer.is_transposed:
        settings = layer.stride, padding, layer.output_padding, layer.groups, layer.dilation
        return F.conv_transpose3d(x, weight, bias, *settings)
    if layer.padding_mode != "zeros" or padding != layer.padding_end:
        pads = [ends[axis] for axis in (2, 1, 0) for ends in (padding, layer.padding_end)]
        x, padding = F.pad(x, pads, layer.padding_mode.replace("zeros", "constant")), (0, 0, 0)
    return F.conv3d(x, weight, bias, layer.stride, padding, layer.dilation, layer.groups)


def _step(name: str, x: Tensor, axes: str, *arguments: Any) -> Tensor:
    first, last = arguments[0], arguments[-1]
    if name == "activation":
        return (getattr(torch, first, None) or getattr(F, first))(x)
    if name == "clamp":
        return x.clamp(*first)
    if name in ("leaky_relu", "elu"):
        return getattr(F, name)(x, first)
    if name in ("max_pool3d", "avg_pool3d"):
        planes = x.reshape(-1, 1, *x.shape[-3:])
        if name == "max_pool3d":
            planes = F.max_pool3d(planes, *arguments[:3], ceil_mode=arguments[3])
        else:
            planes = F.avg_pool3d(planes, *arguments)
        return planes.reshape(*x.shape[:-3], *planes.shape[-3:])
    if name in ("softmax", "subtract_mean", "layer_norm"):
        dims = [axes.index(axis) for axis in first]
        if name == "softmax":
            return (x - x.logsumexp(dims, True)).exp()
        if name == "subtract_mean":
            return x - x.mean(dims, True)
        ends = list(range(-len(dims), 0))
        moved = x.movedim(dims, ends)
        return F.layer_norm(moved, moved.shape[ends[0] :], *last).movedim(ends, dims)
    weight, bias, eps = last
    batch = x if axes.startswith("n") or name != "instance_norm" else x[None]
    if name == "instance_norm":
        return F.instance_norm(batch, weight=weight, bias=bias, eps=eps).view_as(x)
    if name == "group_norm":
        return F.group_norm(x, first, weight, bias, eps)
    if weight is None and bias is not None:  # cuDNN's backward pass needs both
        weight = torch.ones_like(bias)
    stored = arguments[:2] if name == "stored_batch_norm" else (None, None)
    return F.batch_norm(x, *stored, weight, bias, training=name == "batch_norm", eps=eps)
