"""Joins autograd. Without a backward pass of ours, PyTorch computes the forward one again."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

Gradients = Sequence[Tensor | None]


class Work(Protocol):
    """`needs` says of each argument whether its gradient is wanted."""

    differentiable: Sequence[bool]  # of each result

    def forward(
        self, tensors: Sequence[Any], needs: Sequence[bool]
    ) -> tuple[Sequence[Tensor], Sequence[Tensor] | None]:
        """The results, and the values for `backward` if it has saved them."""

    def backward(
        self,
        tensors: Sequence[Any],
        needs: Sequence[bool],
        saved: Sequence[Tensor] | None,
        given: Gradients,
    ) -> Gradients | None:
        """None leaves it to PyTorch."""

    def plain(self, *tensors: Any) -> Sequence[Tensor]:
        """The forward pass in PyTorch."""


def are_needed(arrays: Iterable[Any]) -> bool:
    """Forward-mode ones count too, so that they are refused and not dropped."""
    if torch.autograd.forward_ad._current_level >= 0:
        return True
    if torch.is_grad_enabled():
        for x in arrays:  # `any` would take a tenth of a cached call
            if getattr(x, "requires_grad", False):
                return True
    return False


class Differentiated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, work: Work, *tensors: Any) -> tuple[Tensor, ...]:
        results, saved = work.forward(tensors, ctx.needs_input_grad[1:])
        device = results[0].device.type
        ctx.work, ctx.has_saved = work, saved is not None
        ctx.autocast = device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)
        ctx.save_for_backward(*tensors, *(saved or ()))
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(
            *(y for y, needs in zip(results, work.differentiable, strict=True) if not needs)
        )
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        needs, kept = ctx.needs_input_grad[1:], ctx.saved_tensors
        tensors, saved = kept[: len(needs)], kept[len(needs) :] if ctx.has_saved else None
        found = None
        if all(dy is None for dy in given):
            found = [None] * len(needs)
        elif not torch.is_grad_enabled() and not any(map(_is_batched, given)):
            found = ctx.work.backward(tensors, needs, saved, given)
        return None, *(found or _in_pytorch(ctx, tensors, needs, given))


def _is_batched(dy: Tensor | None) -> bool:
    functorch = torch._C._functorch
    tests = functorch.is_functorch_wrapped_tensor, functorch.is_legacy_batchedtensor
    return dy is not None and any(test(dy) for test in tests)


def _in_pytorch(
    ctx: Any, arguments: Sequence[Any], needs: Sequence[bool], given: Gradients
) -> Gradients:
    keeps_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast(*ctx.autocast):
        # Aliases, as one argument may have been computed from another.
        tensors = [None if x is None else x.view_as(x) for x in arguments]
        results = ctx.work.plain(*tensors)
    pairs = [
        (y, dy) for y, dy in zip(results, given, strict=True) if dy is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(needs)
    found = iter(
        torch.autograd.grad(
            [y for y, _ in pairs],
            [x for x, needed in zip(tensors, needs, strict=True) if needed],
            [dy for _, dy in pairs],
            create_graph=keeps_graph,
            allow_unused=True,
        )
    )
    return [next(found) if needed else None for needed in needs]
