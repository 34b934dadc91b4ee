"""A run of calls as one module, which is a network of the library."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from .. import _core
from .._arrays import math_for
from .._cache import Entry, cache
from .._errors import Error, OutOfMemory
from .._turns import turn
from . import gradients
from .arrays import NAMES, TORCH
from .facts import Fact
from .fragments import Node

# Making a network costs many calls, so weights that change this often in a row stay in PyTorch.
MOST_CHANGES = 3


@dataclass
class Definition:
    """The module takes the inputs and then the constants."""

    dtype: torch.dtype
    inputs: list[str]
    constants: list[str]
    parameters: list[int]  # the positions of those constants that tell one model from another
    literals: dict[str, Any]
    nodes: list[Node]
    outputs: dict[str, Fact]
    keeps_arguments: bool  # nothing later in the graph changes one in place


class Region(nn.Module):
    def __init__(self, definition: Definition, plain: gradients.Forward, math: str | None) -> None:
        super().__init__()
        self.state = State(definition, plain, math)

    def forward(self, *tensors: Tensor) -> Sequence[Tensor]:
        return self.state.call(tensors)


class State:
    """Apart from the module, whose attributes are slow to set."""

    def __init__(self, definition: Definition, plain: gradients.Forward, math: str | None) -> None:
        self.reason = ""  # why PyTorch ran the last call
        self._definition, self._plain = definition, plain
        self._dtype = NAMES[definition.dtype]
        self._math = math_for(self._dtype, math if definition.dtype == torch.float32 else None)
        self._token = object()
        self._is_trained = False
        self._refusal = ""

    def call(self, tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        self.reason = self._refusal
        if not self.reason and gradients.are_needed(tensors):
            if self._is_trained or torch.autograd.forward_ad._current_level >= 0:
                self.reason = "its gradients are used"
            elif not self._definition.keeps_arguments:
                self.reason = "gradients are enabled, and its input is changed in place later"
            else:
                needs = [fact.requires_grad for fact in self._definition.outputs.values()]
                results: Sequence[Tensor] = gradients.Recomputed.apply(
                    self._run, self._train, needs, *tensors
                )
                return results
        return self._plain(*tensors) if self.reason else self._run(*tensors)

    def _train(self, *tensors: Tensor) -> Sequence[Tensor]:
        self._is_trained = True  # from now on, PyTorch need not compute it twice
        return self._plain(*tensors)

    def _run(self, *tensors: Tensor) -> Sequence[Tensor]:
        definition = self._definition
        dtype, count = definition.dtype, len(definition.inputs)
        sources = [TORCH.borrow(x if x.dtype == dtype else x.to(dtype)) for x in tensors[:count]]
        constants = [TORCH.constant(x) for x in tensors[count:]]
        site, stream = TORCH.site(tensors[0], sources[0])
        key = [self._token, _core.layouts(sources + constants)]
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
        if network is None:
            return self._plain(*tensors)
        facts = definition.outputs.values()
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
        model = _core.Model.of_nodes(
            [(name, spec.shape) for name, spec in inputs.items()],
            values | definition.literals,
            definition.nodes,
            list(definition.outputs),
        )
        layouts = {
            name: _core.Spec(self._dtype, fact.shape, fact.strides)
            for name, fact in definition.outputs.items()
        }
        return _core.Network(entry.place, model.graph(entry.place, inputs, {}), self._math, layouts)
