"""Gradients are PyTorch's: the backward pass computes the forward one again there."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

Forward = Callable[..., Sequence[Tensor]]


def are_needed(arrays: Iterable[Any]) -> bool:
    """Forward-mode ones count too, so that they are refused and not dropped."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    if torch.is_grad_enabled():
        for x in arrays:  # `any` would take a tenth of a cached call
            if getattr(x, "requires_grad", False):
                return True
    return False


class Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, fast: Forward, plain: Forward, differentiable: Sequence[bool], *tensors: Any
    ) -> tuple[Tensor, ...]:
        results = tuple(fast(*tensors))
        device = results[0].device.type
        ctx.plain = plain
        ctx.autocast = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(y for y, needs in zip(results, differentiable, strict=True) if not needs)
        )
        return results

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad[3:]
        keeps_graph = torch.is_grad_enabled()
        with torch.enable_grad(), torch.autocast(*ctx.autocast):
            # Aliases, as one argument may have been computed from another.
            tensors = [None if x is None else x.view_as(x) for x in ctx.saved_tensors]
            results = ctx.plain(*tensors)
        pairs = [
            (y, dy)
            for y, dy in zip(results, given, strict=True)
            if dy is not None and y.requires_grad
        ]
        if not pairs:
            return (None,) * len(ctx.needs_input_grad)
        found = iter(
            torch.autograd.grad(
                [y for y, _ in pairs],
                [x for x, needed in zip(tensors, needs, strict=True) if needed],
                [dy for _, dy in pairs],
                create_graph=keeps_graph,
                allow_unused=True,
            )
        )
        return None, None, None, *(next(found) if needed else None for needed in needs)
