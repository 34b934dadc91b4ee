"""Products of two values, and attention."""

import math
import operator
from collections.abc import Sequence

import torch.nn.functional as F

from ..fragments import Fragment, Value, means, number, require


@means("matmul", "mm", "bmm", operator.matmul)
def matmul(out: Fragment, input: Value, other: Value) -> Value:
    return out.add("MatMul", input, other)


@means("einsum")
def einsum(out: Fragment, equation: str, *operands: Value | Sequence[Value]) -> Value:
    require(isinstance(equation, str), "it has no equation")
    factors = operands[0] if isinstance(operands[0], Sequence) else operands
    return out.add("Einsum", *factors, equation=equation)


@means(F.scaled_dot_product_attention, keeps_range=True)
def attention(
    out: Fragment,
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    require(dropout_p == 0, "it has dropout")
    require(attn_mask is None or len(query.shape) <= 4, "it has a mask, and over four axes")
    require(
        len(query.shape) >= 2 and query.shape[:-2] == key.shape[:-2] == value.shape[:-2],
        "its keys or values are broadcast",
    )
    heads = (math.prod(query.shape[:-3]), *(query.shape[-3:-2] or [1]))
    inputs = [out.reshape(x, heads + x.shape[-2:]) for x in (query, key, value)]
    inputs += [] if attn_mask is None else [attn_mask]
    scaling = {} if scale is None else {"scale": number(scale)}
    return out.reshape(
        out.add("Attention", *inputs, is_causal=int(is_causal), **scaling), out.shape
    )
