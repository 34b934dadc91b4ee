"""A graph's forward and backward networks, which take new weights at each step."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from .. import _core
from .._arrays import library_of
from .._cache import Entry, cache
from .._turns import turn
from .gradients import Gradients

Layout = tuple[Sequence[int], Sequence[int]]  # a shape and its strides
Weights = Mapping[str, _core.Array]
GraphFor = Callable[[_core.Place, Mapping[str, _core.Spec], Weights], _core.Graph]


def address_of(x: Tensor) -> tuple[int, int]:
    """Unlike `data_ptr`, it does not count as a write."""
    return torch._C._data_address(x), int(x.storage_offset())


class Pass:
    """A network that is made when it is first called, as gradients are often never asked for."""

    def __init__(
        self, place: _core.Place, graph: _core.Graph, math: str, outputs: Mapping[str, _core.Spec]
    ) -> None:
        self.outputs = [outputs[port.name] for port in graph.outputs]
        self.types = [getattr(torch, spec.dtype) for spec in self.outputs]
        self.changed: set[str] = set()  # the weights that have ever changed, which it borrows
        self.is_stale = False
        self.network: _core.Network | None = None
        self._make = partial(_core.Network, place, graph, math, outputs, is_trained=True)

    def __call__(self, inputs: Sequence[Tensor], weights: Weights) -> list[Tensor]:
        network = self.network = self.network or self._make()
        first, library = inputs[0], library_of(inputs[0])
        sources = [library.borrow(x) for x in inputs]
        results = [
            first.new_empty_strided(spec.shape, spec.strides, dtype=dtype)
            for spec, dtype in zip(self.outputs, self.types, strict=True)
        ]
        site, _ = library.site(first, sources[0])
        workspace = library.workspace(first, site, network.workspace_bytes)
        targets = [library.borrow(y) for y in results]
        if self.is_stale:  # last, as it waits for the GPU, which is idle from then on
            network.set_weights({name: weights[name] for name in self.changed})
            self.is_stale = False
        network.execute(sources, targets, workspace)
        return results


@dataclass
class Passes:
    forward: Pass
    backward: Pass
    places: list[int]  # of the backward pass's inputs, among the inputs, saved values and gradients
    on_host: dict[str, _core.Array] = field(default_factory=dict)

    def note_changes(self, weights: Mapping[str, Tensor]) -> None:
        """Biases and the like are folded on the host. One download serves all, and both passes."""
        for one in (self.forward, self.backward):
            one.changed.update(weights)
            one.is_stale = True
        if small := {name: x for name, x in weights.items() if x.is_cuda and x.dim() == 1}:
            joined = torch.cat(list(small.values())).cpu()
            parts = joined.split([len(x) for x in small.values()])
            self.on_host.update(zip(small, map(library_of(joined).borrow, parts), strict=True))

    @property
    def constant_bytes(self) -> int:
        return sum(it.network.constant_bytes for it in (self.forward, self.backward) if it.network)


@dataclass
class Training:
    """It is called with the inputs and then the weights. Its members raise the library's errors."""

    key: Hashable
    owners: Sequence[object]
    dtype: torch.dtype
    math: str
    inputs: Sequence[str]
    weights: Sequence[str]
    outputs: Mapping[str, Layout]
    differentiable: Sequence[bool]
    graph_for: GraphFor
    expects_changes: bool = False  # of the trained weights at each call, so none is watched

    def forward(
        self, tensors: Sequence[Tensor], needs: Sequence[bool]
    ) -> tuple[list[Tensor], list[Tensor]]:
        inputs = self._inputs(tensors)
        with self._passes(inputs, tensors, needs, follows_forward=False) as (passes, weights):
            results = passes.forward(inputs, weights)
        return results[: len(self.outputs)], results[len(self.outputs) :]

    def backward(
        self,
        tensors: Sequence[Tensor],
        needs: Sequence[bool],
        saved: Sequence[Tensor] | None,
        given: Gradients,
    ) -> Gradients:
        inputs = self._inputs(tensors)
        gradients = [
            self._in_layout(dy, layout, self.dtype, inputs[0])
            for dy, layout, counts in zip(
                given, self.outputs.values(), self.differentiable, strict=True
            )
            if counts
        ]
        with self._passes(inputs, tensors, needs, saved is not None) as (passes, weights):
            if saved is None:
                saves = len(passes.forward.outputs) > len(self.outputs)
                saved = passes.forward(inputs, weights)[len(self.outputs) :] if saves else []
            count = len(self.outputs)
            # A hook may have packed them into another layout.
            saved = [
                self._in_layout(x, (spec.shape, spec.strides), dtype, inputs[0])
                for x, spec, dtype in zip(
                    saved,
                    passes.forward.outputs[count:],
                    passes.forward.types[count:],
                    strict=False,
                )
            ]
            known = [*inputs, *saved, *gradients]
            found = iter(passes.backward([known[place] for place in passes.places], weights))
        return [next(found) if needed else None for needed in needs]

    def _inputs(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        return [x.to(self.dtype) for x in tensors[: len(self.inputs)]]

    @staticmethod
    def _in_layout(dy: Tensor | None, layout: Layout, dtype: torch.dtype, like: Tensor) -> Tensor:
        if dy is not None and dy.dtype == dtype and dy.stride() == tuple(layout[1]):
            return dy
        result = like.new_empty_strided(*layout, dtype=dtype)
        return result.zero_() if dy is None else result.copy_(dy)

    @contextmanager
    def _passes(
        self,
        inputs: Sequence[Tensor],
        tensors: Sequence[Tensor],
        needs: Sequence[bool],
        follows_forward: bool,
    ) -> Iterator[tuple[Passes, Weights]]:
        library = library_of(inputs[0])
        sources = [library.borrow(x) for x in inputs]
        weights = [
            library.borrow(x) if x.requires_grad and self.expects_changes else library.constant(x)
            for x in tensors[len(inputs) :]
        ]
        key = self.key, tuple(needs), _core.layouts(sources + weights)
        with turn.get():
            entry = cache.entry(key, *library.site(inputs[0], sources[0]), self.owners)
            kept: Passes | None = entry.work
            entry.work = None
            is_current = kept and follows_forward
            changed = [] if is_current else entry.snapshot.update(entry.place, weights, not kept)
            passes = kept or self._make(entry, [source.spec for source in sources], tensors, needs)
            if kept and changed:
                kept.note_changes({self.weights[at]: tensors[len(inputs) + at] for at in changed})
            yield passes, dict(zip(self.weights, weights, strict=True)) | passes.on_host
            if not kept:
                cache.fill(entry, passes)
            entry.work, entry.bytes = passes, passes.constant_bytes + entry.snapshot.bytes

    def _make(
        self,
        entry: Entry,
        specs: Sequence[_core.Spec],
        tensors: Sequence[Tensor],
        needs: Sequence[bool],
    ) -> Passes:
        graph = self.graph_for(
            entry.place,
            dict(zip(self.inputs, specs, strict=True)),
            dict(zip(self.weights, entry.snapshot.arrays(), strict=True)),
        )
        wanted = {
            name: torch.empty_like(x, device="meta")
            for name, x, needed in zip([*self.inputs, *self.weights], tensors, needs, strict=True)
            if needed
        }
        outputs = {
            name: _core.Spec(specs[0].dtype, *layout) for name, layout in self.outputs.items()
        }
        given = [name for name, counts in zip(outputs, self.differentiable, strict=True) if counts]
        forward, backward, saved = _core.split_gradients(
            entry.place,
            graph,
            list(wanted),
            {name: outputs[name] for name in given},
            list(outputs),
            tensors[0].is_cuda,
        )
        outputs |= {port.name: _core.Spec(port.dtype, port.shape, port.strides) for port in saved}
        gradients = {
            port.name: _core.Spec(port.dtype, x.shape, x.stride())
            for port, x in zip(backward.outputs, wanted.values(), strict=True)
        }
        known = [*self.inputs, *(port.name for port in saved), *(f"{it}.grad" for it in given)]
        return Passes(
            Pass(entry.place, forward, self.math, outputs),
            Pass(entry.place, backward, self.math, gradients),
            [known.index(port.name) for port in backward.inputs],
        )
