"""Activations and arithmetic."""

import operator
from typing import Any

import torch
import torch.nn.functional as F

from ..fragments import Fragment, Value, means, number, require

Operand = Value | float


def _plain(op: str, *targets: Any, keeps_range: bool = True) -> None:
    @means(*targets, keeps_range=keeps_range)
    def translate(out: Fragment, input: Value, inplace: bool = False) -> Value:
        return out.add(op, input)


_plain("Abs", "abs", "__abs__", operator.abs, abs)
_plain("Ceil", "ceil")
_plain("Cos", "cos")
_plain("Erf", "erf")
_plain("Exp", "exp", keeps_range=False)
_plain("Floor", "floor")
_plain("HardSwish", "hardswish")
_plain("Log", "log", keeps_range=False)
_plain("Mish", "mish")
_plain("Neg", "neg", "negative", operator.neg)
_plain("Reciprocal", "reciprocal", keeps_range=False)
_plain("Relu", "relu")
_plain("Round", "round")
_plain("Sigmoid", "sigmoid", "expit")
_plain("Sin", "sin")
_plain("Softsign", "softsign")
_plain("Sqrt", "sqrt", keeps_range=False)
_plain("Swish", "silu")
_plain("Tanh", "tanh")


@means("rsqrt")
def rsqrt(out: Fragment, input: Value) -> Value:
    return out.add("Pow", input, -0.5)


@means("square")
def square(out: Fragment, input: Value) -> Value:
    return out.add("Mul", input, input)


@means("pow", operator.pow, operator.ipow)
def power(out: Fragment, input: Operand, exponent: Operand) -> Value:
    return out.add("Pow", input, exponent)


@means("leaky_relu", keeps_range=True)
def leaky_relu(
    out: Fragment, input: Value, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return out.add("LeakyRelu", input, alpha=number(negative_slope))


@means("prelu", keeps_range=True)
def prelu(out: Fragment, input: Value, weight: Value) -> Value:
    return out.add("PRelu", input, out.reshape(weight, [-1] + [1] * (len(input.shape) - 2)))


@means(F.elu, F.elu_, keeps_range=True)
def elu(out: Fragment, input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    return out.add("Elu", input, alpha=number(alpha))


@means("celu", keeps_range=True)
def celu(out: Fragment, input: Value, alpha: float = 1, inplace: bool = False) -> Value:
    return out.add("Celu", input, alpha=number(alpha))


@means("selu", keeps_range=True)
def selu(out: Fragment, input: Value, inplace: bool = False) -> Value:
    return out.add("Selu", input, alpha=1.6732632423543772, gamma=1.0507009873554805)


@means("gelu", keeps_range=True)
def gelu(out: Fragment, input: Value, approximate: str = "none") -> Value:
    return out.add("Gelu", input, approximate=approximate)


@means("softplus", keeps_range=True)
def softplus(out: Fragment, input: Value, beta: float = 1, threshold: float = 20) -> Value:
    require(beta == 1 and threshold >= 20, "only its default beta and threshold are supported")
    return out.add("Softplus", input)


@means("hardsigmoid", keeps_range=True)
def hardsigmoid(out: Fragment, input: Value, inplace: bool = False) -> Value:
    return out.add("HardSigmoid", input, alpha=1 / 6, beta=0.5)


@means("clamp", "clip", "clamp_min", keeps_range=True)
def clamp(out: Fragment, input: Value, min: float | None = None, max: float | None = None) -> Value:
    return out.add("Clip", input, *(None if at is None else number(at) for at in (min, max)))


@means("clamp_max", keeps_range=True)
def clamp_max(out: Fragment, input: Value, max: float) -> Value:
    return clamp(out, input, None, max)


@means("hardtanh", keeps_range=True)
def hardtanh(
    out: Fragment, input: Value, min_val: float = -1, max_val: float = 1, inplace: bool = False
) -> Value:
    return clamp(out, input, min_val, max_val)


@means("relu6", keeps_range=True)
def relu6(out: Fragment, input: Value, inplace: bool = False) -> Value:
    return clamp(out, input, 0, 6)


def _linear(op: str, *targets: Any) -> None:
    @means(*targets, keeps_range=True)
    def translate(out: Fragment, input: Operand, other: Operand, *, alpha: float = 1) -> Value:
        return out.add(op, input, other if alpha == 1 else out.add("Mul", other, number(alpha)))


_linear("Add", "add", operator.add, operator.iadd)
_linear("Sub", "sub", "subtract", operator.sub, operator.isub)


@means("mul", "multiply", operator.mul, operator.imul)
def multiply(out: Fragment, input: Operand, other: Operand) -> Value:
    return out.add("Mul", input, other)


@means("div", "divide", "true_divide", operator.truediv, operator.itruediv)
def divide(out: Fragment, input: Operand, other: Operand, *, rounding_mode: Any = None) -> Value:
    require(rounding_mode is None, "a rounded division is not supported")
    return out.add("Div", input, other)


@means("maximum", keeps_range=True)
def maximum(out: Fragment, input: Value, other: Value) -> Value:
    return out.add("Max", input, other)


@means("minimum", keeps_range=True)
def minimum(out: Fragment, input: Value, other: Value) -> Value:
    return out.add("Min", input, other)


@means(F.dropout, F.dropout1d, F.dropout2d, F.dropout3d, may_alias=True)
def dropout(
    out: Fragment, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Value:
    require(not training or p == 0, "it is in training mode")
    return input


@means("contiguous", "detach", "float", "double", "half", "bfloat16", may_alias=True)
@means("to", "type", "type_as", "clone", torch.as_tensor, may_alias=True)
def unchanged(out: Fragment, input: Value, *args: Any, **kwargs: Any) -> Value:
    """Types, devices and strides are in the facts."""
    require(isinstance(input, Value), "it makes a new tensor")
    return input
