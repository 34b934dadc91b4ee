"""Norms and reductions."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F

from ..facts import largest, smallest
from ..fragments import Fragment, Value, means, number, per_axis, require

Dims = int | Sequence[int] | None


def _affine(out: Fragment, weight: Value | None, bias: Value | None) -> tuple[Any, Any]:
    channels = out.shape[1]
    return weight or [1.0] * channels, bias or [0.0] * channels


@means(F.batch_norm, keeps_range=True)
def batch_norm(
    out: Fragment,
    input: Value,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Value | None = None,
    bias: Value | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Value:
    require(not training or running_mean is None, "it updates its statistics; call model.eval()")
    inputs = input, *_affine(out, weight, bias), running_mean, running_var
    return out.add("BatchNormalization", *inputs, epsilon=number(eps), training_mode=int(training))


@means(F.instance_norm, keeps_range=True)
def instance_norm(
    out: Fragment,
    input: Value,
    running_mean: Value | None = None,
    running_var: Value | None = None,
    weight: Value | None = None,
    bias: Value | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Value:
    if running_mean is not None:
        stored = running_mean, running_var
        return batch_norm(out, input, *stored, weight, bias, use_input_stats, eps=eps)
    return out.add("InstanceNormalization", input, *_affine(out, weight, bias), epsilon=number(eps))


@means(F.group_norm, keeps_range=True)
def group_norm(
    out: Fragment,
    input: Value,
    num_groups: int,
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    inputs = input, *_affine(out, weight, bias)
    return out.add("GroupNormalization", *inputs, num_groups=num_groups, epsilon=number(eps))


@means(F.layer_norm, keeps_range=True)
def layer_norm(
    out: Fragment,
    input: Value,
    normalized_shape: Sequence[int],
    weight: Value | None = None,
    bias: Value | None = None,
    eps: float = 1e-5,
) -> Value:
    axis = -len(normalized_shape)
    return out.add("LayerNormalization", input, weight or 1, bias, axis=axis, epsilon=number(eps))


def _softmax(op: str, name: str) -> None:
    @means(name)
    def translate(out: Fragment, input: Value, dim: int | None = None, *_: Any, **__: Any) -> Value:
        require(dim is not None, "it names no dim")
        return out.add(op, input, axis=dim)


_softmax("Softmax", "softmax")
_softmax("LogSoftmax", "log_softmax")


def _reduction(op: str, *targets: Any, of_two: str = "", picks: bool = False) -> None:
    @means(*targets)
    def translate(
        out: Fragment,
        input: Value,
        dim: Dims | Value = None,
        keepdim: bool = False,
        *,
        axis: Dims = None,
        keepdims: bool = False,
        dtype: Any = None,
    ) -> Value:
        if isinstance(dim, Value):
            require(of_two, "its dim is a tensor")
            return out.add(of_two, input, dim)
        dims = axis if dim is None else dim
        axes = None if dims is None else per_axis(dims, 1) or None
        result = out.add(op, input, axes, keepdims=int(keepdim or keepdims))
        if picks and axes and input.shape:
            out.picks[result.name] = axes[0]
        return result


_reduction("ReduceSum", "sum")
_reduction("ReduceMean", "mean")
_reduction("ReduceMax", "amax", "max", of_two="Max")
_reduction("ReduceMax", largest, picks=True)
_reduction("ReduceMin", "amin", "min", of_two="Min")
_reduction("ReduceMin", smallest, picks=True)
_reduction("ReduceLogSumExp", "logsumexp")
