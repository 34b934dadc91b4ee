"""What PyTorch computes from weights and sizes alone, such as masks, is computed once."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from . import gradients
from .arrays import NAMES, TORCH
from .facts import fact_of, name_of
from .fragments import operator_of
from .subgraphs import as_module, sources_of

# These are as free of chance and side effects as those that voxfuse has.
PURE = {
    *"zeros ones full arange linspace eye zeros_like ones_like full_like".split(),  # noqa: SIM905
    *"eq ne lt le gt ge invert and or mod floordiv long bool".split(),  # noqa: SIM905
    *"setitem masked_fill where tril triu index_select embedding cumsum".split(),  # noqa: SIM905
}
# They write to buffers, or draw numbers.
IMPURE = ("batch_norm", "instance_norm", "dropout", "attention")


class Fixed(nn.Module):
    """Its results stay until a source changes. On a CPU that cannot be told without reading it."""

    def __init__(self, compute: fx.GraphModule) -> None:
        super().__init__()
        self._compute = compute.forward
        self._kept: list[tuple[list[object], Sequence[Tensor]]] = []

    def forward(self, *sources: Tensor) -> Sequence[Tensor]:
        results: Sequence[Tensor]
        if gradients.are_needed(sources) or not all(x.is_cuda for x in sources):
            results = self._compute(*sources)
            return results
        for marks, results in self._kept:
            if all(TORCH.mark_of(x) is mark for x, mark in zip(sources, marks, strict=True)):
                return results
        results = self._compute(*sources)
        self._kept[:] = [([TORCH.mark_of(x) for x in sources], results)]
        return results


def computed_once(module: fx.GraphModule) -> Callable[..., Any] | None:
    """For a graph of NumPy's arithmetic on numbers alone, as in a check of the input's size.

    Dynamo's stand-ins for those functions take a tenth of a millisecond each.
    """
    *nodes, _ = module.graph.nodes
    calls = [node for node in nodes if node.op != "placeholder" or node.users]
    if not calls or not all(map(_is_numpy_without_chance, calls)):
        return None
    results = module.forward(*[None] * (len(nodes) - len(calls)))
    if not all(isinstance(y, Tensor) for y in results):
        return None
    if len({y.untyped_storage() for y in results}) < len(results):  # copies would share no memory
        return None
    return lambda *_: tuple(y.clone() for y in results)


def _is_numpy_without_chance(node: fx.Node) -> bool:
    function = getattr(node.target, "f", None)
    is_numpy = re.fullmatch(r"numpy_\w+_wrapper", type(node.target).__name__) is not None
    return is_numpy and "random" not in getattr(function, "__module__", "")


def fold_fixed(module: fx.GraphModule, weights: Iterable[fx.Node]) -> list[fx.Node]:
    """Moves such calls into modules of their own, and returns the nodes of their results."""
    graph = module.graph
    movable = _movable(graph, set(weights))
    groups: list[set[fx.Node]] = []
    for node in graph.nodes:
        if node in movable and _needs_pytorch(node):
            group = _with_sources(node, movable)
            groups = [it for it in groups if not it & group] + [
                group.union(*(it for it in groups if it & group))
            ]
    order = list(graph.nodes)
    return [
        result
        for number, group in enumerate(groups)
        for result in _replace(module, f"fixed_{number}", [it for it in order if it in group])
    ]


def _storage(node: fx.Node) -> int | None:
    """That of its result, or of what it assigns to."""
    fact = fact_of(node.all_input_nodes[0] if node.target is operator.setitem else node)
    return fact.storage if fact else None


def _writes(node: fx.Node) -> bool:
    fact, facts = fact_of(node), map(fact_of, node.all_input_nodes)
    if fact is None or ((known := operator_of(node)) and known.may_alias):
        return node.target is operator.setitem
    return any(it and it.identity == fact.identity for it in facts)


def _is_pure(node: fx.Node) -> bool:
    name = name_of(node)
    is_builtin = node.op == "call_method" or any(
        getattr(space, name, None) is node.target for space in (torch, nn.functional, operator)
    )
    is_known = operator_of(node) is not None or (is_builtin and name.strip("_") in PURE)
    has_options = "out" in node.kwargs or "max_norm" in node.kwargs
    return is_known and not has_options and not any(word in name for word in IMPURE)


def _movable(graph: fx.Graph, weights: set[fx.Node]) -> set[fx.Node]:
    """Calls that give the same each time, and whose results nothing else can change or keep."""
    position = {node: at for at, node in enumerate(graph.nodes)}
    calls = [node for node in graph.nodes if node.op.startswith("call")]
    last_writes = {_storage(node): position[node] for node in calls if _writes(node)}
    given = {_storage(node) for node in graph.nodes if not node.op.startswith("call")}
    barred = {None} | (given & last_writes.keys())

    def only_reads(user: fx.Node, storage: int | None) -> bool:
        is_late = position[user] > last_writes.get(storage, -1)
        return _is_pure(user) and _storage(user) != storage and is_late

    while True:
        movable: set[fx.Node] = set()
        for node in calls:
            sources = (
                it in movable or (it in weights and _storage(it) not in barred)
                for it in node.all_input_nodes
            )
            if _is_pure(node) and _storage(node) not in barred and all(sources):
                movable.add(node)
        exposed = {
            _storage(node)
            for node in movable
            if _storage(node) not in given
            and not all(it in movable or only_reads(it, _storage(node)) for it in node.users)
        }
        if not exposed:
            return movable
        barred |= exposed


def _needs_pytorch(node: fx.Node) -> bool:
    facts = map(fact_of, (node, *node.all_input_nodes))
    return operator_of(node) is None or not all(it and it.dtype in NAMES for it in facts)


def _with_sources(node: fx.Node, movable: set[fx.Node]) -> set[fx.Node]:
    """Also with all that shares their memory, and so with each write to it."""
    found, waiting = set(), [node]
    while waiting:
        if (one := waiting.pop()) not in found:
            found.add(one)
            waiting += (it for it in one.all_input_nodes if it in movable)
            waiting += (it for it in one.users if it in movable and _storage(it) == _storage(one))
    return found


def _replace(module: fx.GraphModule, name: str, nodes: list[fx.Node]) -> list[fx.Node]:
    graph, inside = module.graph, set(nodes)
    between = [it for it in graph.nodes if nodes[0] < it < nodes[-1]]
    if any("autocast" in name_of(it) or "grad_enabled" in name_of(it) for it in between):
        return []
    sources = sources_of(nodes)
    exported = [node for node in nodes if not inside.issuperset(node.users)]
    module.add_submodule(name, Fixed(as_module(nodes, sources, exported)))
    with graph.inserting_before(nodes[0]):
        call = graph.call_module(name, tuple(sources))
        results = [graph.call_function(operator.getitem, (call, at)) for at in range(len(exported))]
    for node, result in zip(exported, results, strict=True):
        node.replace_all_uses_with(result, lambda user: user not in inside, propagate_meta=True)
    for node in reversed(nodes):
        graph.erase_node(node)
    return [call, *results]
