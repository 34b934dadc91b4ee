"""Some of a graph's nodes, apart from the rest."""

from collections.abc import Collection, Iterable

from torch import fx, nn


def sources_of(nodes: Collection[fx.Node]) -> list[fx.Node]:
    """What they read from outside, in the order of first use."""
    reads = dict.fromkeys(it for node in nodes for it in node.all_input_nodes)
    return [it for it in reads if it not in nodes]


def as_module(
    nodes: Iterable[fx.Node], arguments: Iterable[fx.Node], results: Iterable[fx.Node]
) -> fx.GraphModule:
    """A copy of them, which returns a tuple."""
    graph = fx.Graph()
    copies = {node: graph.placeholder(node.name) for node in arguments}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in results))
    return fx.GraphModule(nn.Module(), graph)
