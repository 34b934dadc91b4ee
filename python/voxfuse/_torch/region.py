"""A run of calls as one module, which is a network of the library."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import math_for
from .._cache import Entry, cache
from .._errors import Error, OutOfMemory
from .._turns import turn
from . import gradients, training
from .arrays import NAMES, TORCH, Weights
from .facts import Fact
from .fragments import Node, with_picks

# Making a network costs many calls, so weights that change this often in a row stay in PyTorch.
MOST_CHANGES = 3

Result = TypeVar("Result")
Forward = Callable[..., Sequence[Tensor]]


@dataclass
class Definition:
    """The module takes the inputs and then the constants."""

    dtype: torch.dtype
    inputs: list[str]
    constants: list[str]
    parameters: list[int]  # the positions of those constants that tell one model from another
    literals: dict[str, Any]
    nodes: list[Node]
    picks: dict[str, int]
    outputs: dict[str, Fact]
    keeps_arguments: bool  # nothing later in the graph changes one in place
    detaches: bool  # a gradient stops within it


class Region(nn.Module):
    def __init__(self, definition: Definition, plain: Forward, math: str | None) -> None:
        super().__init__()
        self.state = State(definition, plain, math)

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.state.call(tensors)


class State:
    """Apart from the module, whose attributes are slow to set."""

    def __init__(self, definition: Definition, plain: Forward, math: str | None) -> None:
        self.reason = ""  # why PyTorch ran the last call
        self._definition, self._plain = definition, plain
        self._dtype = NAMES[definition.dtype]
        self._math = math_for(self._dtype, math if definition.dtype == torch.float32 else None)
        self._token = object()
        self._weights = Weights()
        self._is_trained = False
        self._refusal = ""
        self._left_to_pytorch = "it detaches a tensor" if definition.detaches else ""  # gradients
        self.differentiable = [fact.requires_grad for fact in definition.outputs.values()]

    def call(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        self.reason = self._refusal
        if not self.reason and gradients.are_needed(tensors):
            if torch.autograd.forward_ad._current_level >= 0:
                self.reason = "its tangents are used"
            elif not any(self.differentiable):
                with torch.no_grad():
                    return self._run(*tensors)
            elif self._is_trained and self._left_to_pytorch:  # which need not compute it twice
                self.reason = f"its gradients are used, and {self._left_to_pytorch}"
            elif not self._definition.keeps_arguments:
                self.reason = "gradients are enabled, and its input is changed in place later"
            else:
                results: Sequence[Tensor] = gradients.Differentiated.apply(self, *tensors)
                return results
        return self._plain(*tensors) if self.reason else self._run(*tensors)

    def forward(
        self, tensors: Sequence[Tensor], needs: Sequence[bool]
    ) -> tuple[Sequence[Tensor], Sequence[Tensor] | None]:
        both = self._attempt(tensors, lambda it: it.forward(tensors, needs))
        return (self._in_their_types(both[0]), both[1]) if both else (self._run(*tensors), None)

    def backward(
        self,
        tensors: Sequence[Tensor],
        needs: Sequence[bool],
        saved: Sequence[Tensor] | None,
        given: gradients.Gradients,
    ) -> gradients.Gradients | None:
        self._is_trained = True
        return self._attempt(tensors, lambda it: it.backward(tensors, needs, saved, given))

    def plain(self, *tensors: Tensor) -> Sequence[Tensor]:
        self._is_trained = True
        self._left_to_pytorch = self._left_to_pytorch or "they are batched or differentiated again"
        return self._plain(*tensors)

    def _attempt(
        self, tensors: Sequence[Tensor], run: Callable[[training.Training], Result]
    ) -> Result | None:
        if self._left_to_pytorch:
            return None
        definition = self._definition
        parameters = [tensors[len(definition.inputs) + at] for at in definition.parameters]
        work = training.Training(
            key=(self._token, "training", *map(training.address_of, parameters)),
            owners=[self, *(x.untyped_storage() for x in parameters[:1])],
            dtype=definition.dtype,
            math=self._math,
            inputs=definition.inputs,
            weights=definition.constants,
            outputs={name: (it.shape, it.strides) for name, it in definition.outputs.items()},
            differentiable=self.differentiable,
            graph_for=partial(self._graph, picks=definition.picks),
            expects_changes=True,
        )
        try:
            return run(work)
        except OutOfMemory:
            raise
        except Error as error:
            self._left_to_pytorch = str(error)
            return None

    def _run(self, *tensors: Tensor) -> Sequence[Tensor]:
        definition = self._definition
        dtype, count = definition.dtype, len(definition.inputs)
        sources = [TORCH.borrow(x if x.dtype == dtype else x.to(dtype)) for x in tensors[:count]]
        constants, layouts = self._weights.arrays(tensors[count:])
        site, stream = TORCH.site(tensors[0], sources[0])
        key = [self._token, _core.layouts(sources), layouts]
        key += [constants[position].address for position in definition.parameters]
        storages = [tensors[count + at].untyped_storage() for at in definition.parameters[:1]]
        with turn.get():
            entry = cache.entry(tuple(key), site, stream, [self, *storages])
            network = self._network(entry, sources, constants)
            if network is not None:
                device = tensors[0].device
                results = [
                    torch.empty_strided(fact.shape, fact.strides, dtype=dtype, device=device)
                    for fact in definition.outputs.values()
                ]
                workspace = TORCH.workspace(tensors[0], site, network.workspace_bytes)
                network.execute(sources, [TORCH.borrow(y) for y in results], workspace)
        return self._plain(*tensors) if network is None else self._in_their_types(results)

    def _in_their_types(self, results: Sequence[Tensor]) -> list[Tensor]:
        dtype, facts = self._definition.dtype, self._definition.outputs.values()
        return [
            y if fact.dtype == dtype else y.to(fact.dtype)
            for y, fact in zip(results, facts, strict=True)
        ]

    def _network(
        self, entry: Entry, sources: list[_core.Array], constants: list[_core.Array]
    ) -> _core.Network | None:
        network: _core.Network | None = entry.work
        entry.work = None
        if entry.snapshot.update(entry.place, constants):
            network = None
            entry.changes, entry.bytes = entry.changes + 1, entry.snapshot.bytes
        else:
            entry.changes, entry.work = 0, network
        if entry.changes > MOST_CHANGES:
            self.reason = "its weights change at every call"
        elif network is None:
            try:
                network = self._make(entry, [source.spec for source in sources])
                cache.fill(entry, network)
            except OutOfMemory:
                raise
            except Error as error:
                self.reason = self._refusal = str(error)
                warnings.warn(
                    f"voxfuse leaves a part of the model to PyTorch: {error}", stacklevel=1
                )
        return network

    def _make(self, entry: Entry, specs: list[_core.Spec]) -> _core.Network:
        definition = self._definition
        inputs = dict(zip(definition.inputs, specs, strict=True))
        values = dict(zip(definition.constants, entry.snapshot.arrays(), strict=True))
        layouts = {
            name: _core.Spec(self._dtype, fact.shape, fact.strides)
            for name, fact in definition.outputs.items()
        }
        return _core.Network(
            entry.place, self._graph(entry.place, inputs, values, picks={}), self._math, layouts
        )

    def _graph(
        self,
        place: _core.Place,
        inputs: Mapping[str, _core.Spec],
        weights: Mapping[str, _core.Array],
        picks: Mapping[str, int],
    ) -> _core.Graph:
        definition = self._definition
        model = _core.Model.of_nodes(
            [(name, spec.shape) for name, spec in inputs.items()],
            {**weights, **definition.literals},
            with_picks(definition.nodes, picks),
            list(definition.outputs),
        )
        return model.graph(place, inputs, {})
