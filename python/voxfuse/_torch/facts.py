"""Dynamo's graph for one set of sizes, with what is known of each tensor in `meta["fact"]`."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch._subclasses import FakeTensor
from torch.multiprocessing.reductions import StorageWeakRef

SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
# What Dynamo leaves behind of NumPy's arithmetic on sizes.
ON_NUMBERS = ("sym_int", "sym_float", "wrapped_item", "wrapped_ceil", "wrapped_floor")


@dataclass(frozen=True)
class Fact:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device
    requires_grad: bool
    identity: int  # equal for one tensor object, as before and after an operation in place
    storage: int  # equal for views of each other


class Unknown(Exception):
    """A size depends on the data."""


def fact_of(node: fx.Node) -> Fact | None:
    """None unless its result is a plain tensor of known sizes."""
    fact: Fact | None = node.meta.get("fact")
    return fact


def name_of(node: fx.Node) -> str:
    return str(getattr(node.target, "__name__", node.target))


def largest(*args: Any, **kwargs: Any) -> Tensor:
    return torch.max(*args, **kwargs)[0]


def smallest(*args: Any, **kwargs: Any) -> Tensor:
    return torch.min(*args, **kwargs)[0]


class Symbols:
    """Those of a graph, and where a call's arguments have their values."""

    def __init__(self, module: fx.GraphModule) -> None:
        self._module = module
        self._examples = {node: node.meta.get("example_value") for node in module.graph.nodes}
        self._readers: dict[Any, tuple[int, Callable[[Any], Any]]] = {}
        for position, node in enumerate(module.graph.find_nodes(op="placeholder")):
            example = self._examples[node]
            self._note(example, position, lambda number: number)
            if not _is_plain(example):
                continue
            for axis in range(example.dim()):
                self._note(example.size(axis), position, operator.methodcaller("size", axis))
                self._note(example.stride(axis), position, operator.methodcaller("stride", axis))
            # Dynamo passes a float that varies as a tensor on the CPU.
            if example.device.type == "cpu":
                for user in node.users:
                    if user.target == "item":
                        self._note(self._examples[user], position, Tensor.item)

    def _note(self, number: Any, position: int, read: Callable[[Any], Any]) -> None:
        if isinstance(number, SYMBOLIC) and number.node.expr.is_Symbol:
            self._readers.setdefault(number.node.expr, (position, read))

    def values_in(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return tuple([read(args[position]) for position, read in self._readers.values()])

    def specialised(self, values: Sequence[Any]) -> fx.GraphModule:
        """A copy with numbers in place of all arithmetic on sizes."""
        known = dict(zip(self._readers, values, strict=True))
        # In-place changes of shape have left only the last one in the example.
        reshaped = {id(it) for node, it in self._examples.items() if _reshapes_in_place(node)}
        graph = fx.Graph()
        copies: dict[fx.Node, Any] = {}
        for node, example in self._examples.items():
            copy = copies[node] = graph.node_copy(node, copies.__getitem__)
            try:
                if _is_plain(example) and id(example) not in reshaped:
                    copy.meta["fact"] = _fact(example, known)
                elif isinstance(example, SYMBOLIC):
                    copies[node] = _number(example, known)
                    if node.op != "placeholder":
                        graph.erase_node(copy)
            except Unknown:
                pass
        for node in list(graph.nodes):
            _without_tuple(graph, node)
        for node in reversed(graph.nodes):
            if node.op == "call_function" and name_of(node) in ON_NUMBERS and not node.users:
                graph.erase_node(node)
        return fx.GraphModule(self._module, graph)


def _is_plain(example: Any) -> bool:
    return (
        isinstance(example, FakeTensor)
        and example.layout == torch.strided
        and not example.is_nested
        and not torch._C._functorch.is_functorch_wrapped_tensor(example)
    )


def _reshapes_in_place(node: fx.Node) -> bool:
    name = name_of(node)
    if not node.op.startswith("call") or not name.endswith("_") or name.startswith("_"):
        return False
    packet = getattr(torch.ops.aten, name, None)
    overloads = packet.overloads() if packet else []
    return any(torch.Tag.inplace_view in getattr(packet, it).tags for it in overloads)


def _number(number: Any, known: dict[Any, Any]) -> Any:
    if not isinstance(number, SYMBOLIC):
        return number
    expression = number.node.expr
    if not expression.free_symbols <= known.keys():
        raise Unknown
    return number.node.pytype(expression.xreplace(known))


def _fact(example: Tensor, known: dict[Any, Any]) -> Fact:
    return Fact(
        tuple(_number(extent, known) for extent in example.shape),
        tuple(_number(stride, known) for stride in example.stride()),
        example.dtype,
        example.device,
        example.requires_grad,
        id(example),
        StorageWeakRef(example.untyped_storage()).cdata,
    )


def _without_tuple(graph: fx.Graph, node: fx.Node) -> None:
    """Gives each part of a split, and the values of `max`, a node of its own."""
    name, parts = name_of(node), list(node.users)
    if node.target not in (name, getattr(torch, name, None)) or fact_of(node):
        return
    if not node.args or not isinstance(node.args[0], fx.Node) or not fact_of(node.args[0]):
        return
    if not parts or not all(it.target is operator.getitem and fact_of(it) for it in parts):
        return
    calls: dict[fx.Node, tuple[Any, ...]]
    if name in ("max", "min") and not any(it.users for it in parts if it.args[1] != 0):
        first = largest if name == "max" else smallest
        calls = {it: (first, node.args, node.kwargs) for it in parts if it.args[1] == 0}
    elif name in ("chunk", "split") and node.all_input_nodes == [node.args[0]]:
        axis = node.kwargs.get("dim", node.args[2] if len(node.args) > 2 else 0)
        probe = torch.empty(node.args[0].meta["fact"].shape, device="meta")
        split = getattr(Tensor, name) if node.op == "call_method" else node.target
        sizes = [it.shape[axis] for it in split(probe, *node.args[1:], **node.kwargs)]
        spans = {it: (sum(sizes[: it.args[1]]), sizes[it.args[1]]) for it in parts}
        calls = {it: (torch.narrow, (node.args[0], axis, *spans[it]), {}) for it in parts}
    else:
        return
    for part in parts:
        if part in calls:
            with graph.inserting_before(node):
                part.replace_all_uses_with(graph.call_function(*calls[part]), propagate_meta=True)
        graph.erase_node(part)
    graph.erase_node(node)
