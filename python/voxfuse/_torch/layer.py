"""A call of `conv3d` or `conv_transpose3d` whose gradients may be asked for."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from .. import _core
from .._arrays import Library, math_for
from .._convolutions import Convolution
from . import reference, training
from .gradients import Gradients


class LayerCall:
    """Its plan saves nothing, so the backward pass of a tail convolves again."""

    differentiable = (True,)

    def __init__(self, library: Library, call: Convolution) -> None:
        self._library, self._call = library, call

    def forward(
        self, tensors: Sequence[Any], needs: Sequence[bool]
    ) -> tuple[Sequence[Tensor], None]:
        y = self._call.run(self._library, tensors)
        self._layout = y.shape, y.stride()
        return (y,), None

    def plain(self, *tensors: Any) -> Sequence[Tensor]:
        return (reference.convolve(self._call, *tensors),)

    def backward(
        self,
        tensors: Sequence[Any],
        needs: Sequence[bool],
        saved: Sequence[Tensor] | None,
        given: Gradients,
    ) -> Gradients | None:
        x, (dy,) = tensors[0], given
        if dy is None:
            return None
        inputs = [0] + [
            3 + slot.position
            for slot in self._call.slots
            if slot.is_read_in_place(tensors[3 + slot.position])
        ]
        weights = [at for at, it in enumerate(tensors) if it is not None and at not in inputs]
        arguments = [tensors[at] for at in inputs + weights]
        shape, strides = self._layout
        if x.dim() == 4:  # a graph has no unbatched form
            arguments[0], dy = x[None], dy[None]
            shape, strides = dy.shape, (dy.numel(), *strides)
        found = training.Training(
            key=(
                self._call,
                tuple(inputs),
                tuple(weights),
                training.address_of(tensors[1]),
                "training",
            ),
            owners=(),
            dtype=x.dtype,
            math=math_for(self._library.dtype(x), self._call.math),
            inputs=list(map(str, inputs)),
            weights=list(map(str, weights)),
            outputs={"y": (shape, strides)},
            differentiable=self.differentiable,
            graph_for=self._graph,
        ).backward(arguments, [needs[at] for at in inputs + weights], None, [dy])
        by_place = dict(zip(inputs + weights, found, strict=True))
        if (dx := by_place[0]) is not None and x.dim() == 4:
            by_place[0] = dx[0]
        return [by_place.get(at) for at in range(len(tensors))]

    def _graph(
        self,
        place: _core.Place,
        inputs: Mapping[str, _core.Spec],
        weights: Mapping[str, _core.Array],
    ) -> _core.Graph:
        graph = _core.Graph()
        named: dict[str, Any] = {name: graph.input(name, spec) for name, spec in inputs.items()}
        named |= {name: graph.weight(name, values) for name, values in weights.items()}
        tail = self._call.tail_of([named[str(3 + slot.position)] for slot in self._call.slots])
        graph.output(
            "y", graph.convolve(named["0"], self._call.layer, named["1"], named.get("2"), tail)
        )
        return graph
