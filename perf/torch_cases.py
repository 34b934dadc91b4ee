"""What a case of a case list means, in PyTorch."""

import math
import zlib
from typing import Any

import torch
import torch.nn.functional as F
from case_lists import Case, Step, window_of
from torch import Tensor

Tensors = dict[str, Tensor]

BINARY = {"add": torch.add, "subtract": torch.sub, "multiply": torch.mul, "divide": torch.div}
UNARY = {
    "relu": F.relu,
    "gelu": F.gelu,
    "silu": F.silu,
    "mish": F.mish,
    "hardswish": F.hardswish,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
POOLS = {"max_pool3d": F.max_pool3d, "avg_pool3d": F.avg_pool3d}
REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
    "logsumexp": torch.logsumexp,
}


def shapes_of(case: Case) -> dict[str, list[int]]:
    c_in, c_out, groups = case["input"][1], case["out_channels"], case["groups"]
    channels = [c_out, c_in // groups] if case["op"] == "conv3d" else [c_in, c_out // groups]
    return {
        "input": case["input"],
        "weight": channels + case["kernel"],
        **({"bias": [c_out]} if case["bias"] else {}),
        **case.get("operands", {}),
    }


def draw_tensors(case: Case, device: str) -> Tensors:
    """Seeded float32 values, distributed as in `voxfuse bench`."""
    variances = {step.get("running_var") for step in case["tail"]}
    result = {}
    for name, shape in shapes_of(case).items():
        generator = torch.Generator(device).manual_seed(zlib.crc32(name.encode()))
        draw = torch.rand if name == "input" or name in variances else torch.randn
        value = draw(shape, generator=generator, device=device)
        if name == "weight":
            value /= math.sqrt(case["input"][1] // case["groups"] * math.prod(case["kernel"]))
        elif name in variances:
            value += 0.5
        result[name] = value
    return result


def forward(case: Case, tensors: Tensors) -> Tensor:
    """The case's result: its head (if any), its convolution, then its tail."""
    named, x, axes = dict(tensors), tensors["input"], list("ncdhw")
    for step in case.get("head", []):
        x = _apply(step, x, axes, named)
    x = _convolve(case, x, tensors["weight"], tensors.get("bias"))
    if any(step.get("by") == "conv" for step in case["tail"]):  # otherwise let its memory go
        named["conv"] = x
    for step in case["tail"]:
        x = _apply(step, x, axes, named)
        if step["op"] in REDUCTIONS and not step.get("keepdim", False):
            axes = [axis for axis in axes if axis not in step["over"]]
        if "save" in step:
            named[step["save"]] = x
    return x


class CaseModule(torch.nn.Module):
    """A case as a user has it, with all but the input for parameters."""

    def __init__(self, case: Case, tensors: Tensors) -> None:
        super().__init__()
        self.case = case
        self.tensors = torch.nn.ParameterDict({k: v for k, v in tensors.items() if k != "input"})
        self.requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        return forward(self.case, {"input": x, **dict(self.tensors.items())})


def _convolve(case: Case, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    stride, dilation, groups = case["stride"], case["dilation"], case["groups"]
    begin: list[int] = case["padding"]
    end: list[int] = case.get("padding_end", begin)
    mode = case.get("padding_mode", "zeros")
    pads = [pad for i in (2, 1, 0) for pad in (begin[i], end[i])]
    if case["op"] == "conv3d":
        if mode != "zeros" or begin != end:
            x, begin = F.pad(x, pads, "constant" if mode == "zeros" else mode), [0, 0, 0]
        return F.conv3d(x, weight, bias, stride, begin, dilation, groups)
    if case["op"] != "conv_transpose3d" or mode != "zeros":
        raise ValueError(f"unsupported: {case['op']} with padding_mode {mode}")
    if begin == end:
        return F.conv_transpose3d(
            x, weight, bias, stride, begin, case["output_padding"], groups, dilation
        )
    whole = F.conv_transpose3d(x, weight, bias, stride, 0, case["output_padding"], groups, dilation)
    return F.pad(whole, [-pad for pad in pads])  # negative padding crops


def _apply(step: Step, x: Tensor, axes: list[str], named: Tensors) -> Tensor:
    def operand(key: str) -> Any:
        value = step.get(key)
        return named[value] if isinstance(value, str) else value

    op, eps = step["op"], step.get("eps", 1e-5)
    weight, bias = operand("weight"), operand("bias")
    dims = [axes.index(axis) for axis in step.get("over", [])]
    last = list(range(-len(dims), 0))
    if op in BINARY:
        return BINARY[op](x, operand("by"))
    if op in UNARY:
        return UNARY[op](x)
    if op in POOLS:
        return POOLS[op](x, *window_of(step))
    if op in REDUCTIONS:
        return REDUCTIONS[op](x, dims, step.get("keepdim", False))
    if op == "leaky_relu":
        return F.leaky_relu(x, step.get("negative_slope", 0.01))
    if op == "clamp":
        return x.clamp(step.get("min"), step.get("max"))
    if op == "subtract_mean":
        return x - x.mean(dims, keepdim=True)
    if op == "softmax":
        if len(dims) == 1:
            return x.softmax(dims[0])
        moved = x.movedim(dims, last)
        return moved.flatten(last[0]).softmax(-1).reshape(moved.shape).movedim(last, dims)
    if op == "layer_norm":
        return F.layer_norm(
            x.movedim(dims, last), [x.shape[d] for d in dims], weight, bias, eps
        ).movedim(last, dims)
    if op == "instance_norm":
        return F.instance_norm(x, weight=weight, bias=bias, eps=eps)
    if op == "group_norm":
        return F.group_norm(x, step["num_groups"], weight, bias, eps)
    if op == "batch_norm":
        if step["training"]:
            return F.batch_norm(x, None, None, weight, bias, training=True, eps=eps)
        return F.batch_norm(
            x, named[step["running_mean"]], named[step["running_var"]], weight, bias, eps=eps
        )
    raise ValueError(f"unknown step {op}")
