"""A graph with a region in place of each run that convolves."""

import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

from torch import fx

from .._explanation import Operation
from .facts import fact_of, name_of
from .fixed import computed_once, fold_fixed
from .fragments import Node
from .region import Definition, Region
from .runs import Finder, Run, known
from .subgraphs import as_module, sources_of


class Program:
    def __init__(
        self, module: fx.GraphModule, kinds: Sequence[str | None], math: str | None
    ) -> None:
        """`kinds` has "parameter", "buffer" or None for each argument."""
        graph = module.graph
        arguments = dict(zip(graph.find_nodes(op="placeholder"), kinds, strict=True))
        self._parameters = {node for node, kind in arguments.items() if kind == "parameter"}
        weights = [node for node, kind in arguments.items() if kind]
        fixed = fold_fixed(module, weights)
        finder = Finder(graph, weights, fixed)
        self._static, self._reasons = finder.static, finder.reasons
        self._calls = {
            node: (name_of(node), _module_of(node))
            for node in graph.nodes
            if node.op.startswith("call") and node not in fixed
        }
        self._regions: dict[fx.Node, Region] = {}
        # From the last, so that a run's arguments are still the nodes that its fragments name.
        for number, run in reversed(list(enumerate(finder.runs))):
            if run.convolves:
                self._replace(module, f"voxfuse_{number}", run, math)
        module.recompile()
        self.forward = computed_once(module) or module.forward

    def operations(self, numbers: dict[Region, int]) -> Iterator[Operation]:
        """As of the last call. It adds its networks to `numbers`."""
        for node, (name, module) in self._calls.items():
            region = self._regions.get(node)
            if region is not None and not region.state.reason:
                yield Operation(name, module, numbers.setdefault(region, len(numbers) + 1))
            elif region is not None:
                yield Operation(name, module, None, region.state.reason)
            else:
                reason = self._reasons.get(node, "it adjoins no convolution that voxfuse runs")
                yield Operation(name, module, None, reason)

    def _replace(self, module: fx.GraphModule, name: str, run: Run, math: str | None) -> None:
        graph, last = module.graph, list(run.members)[-1]
        # Views and weights that others read are also made in PyTorch, which keeps them aliases.
        kept, exported = set(), {}
        for node in reversed(run.members):
            if any(user in kept or user not in run.members for user in node.users):
                if node in run.computing:
                    exported[known(node).identity] = node
                else:
                    kept.add(node)
        if not exported:
            return
        definition, arguments = self._define(run, list(exported.values()))
        region = Region(definition, as_module(run.members, arguments, exported.values()), math)
        module.add_submodule(name, region)
        self._regions |= dict.fromkeys(run.members, region)

        with graph.inserting_before(last.next):
            call = graph.call_module(name, tuple(arguments))
            results = {
                identity: graph.call_function(operator.getitem, (call, position))
                for position, identity in enumerate(exported)
            }
            end = graph.call_function(operator.pos, (0,))
        for node in run.members:
            if node in kept and node not in self._static:
                end.prepend(node)
        graph.erase_node(end)
        for node in reversed(run.members):
            if node in run.computing and known(node).identity in results:
                node.replace_all_uses_with(results[known(node).identity])
            if node not in kept and not node.users:
                graph.erase_node(node)

    def _define(self, run: Run, exported: list[fx.Node]) -> tuple[Definition, list[fx.Node]]:
        assert run.kind is not None
        weights = {name for fragment in run.members.values() for name in fragment.weights}
        outside = sources_of(run.members)
        constants = [it for it in outside if it in self._static or it.name in weights]
        inputs = [it for it in outside if it not in constants]

        # By identity, so that a name for a tensor sees what has been done to it in place.
        latest: dict[int, str] = {}
        nodes: list[Node] = []
        literals: dict[str, Any] = {}
        for node, fragment in run.members.items():
            names = {
                it.name: latest[known(it).identity]
                for it in node.all_input_nodes
                if it in run.members
            }
            label = f"{self._calls[node][1]}: {name_of(node)}"
            for step in fragment.nodes:
                reads = [names.get(name, name) for name in step.inputs]
                nodes.append(step._replace(name=label, inputs=reads))
            latest[known(node).identity] = names.get(fragment.result, fragment.result)
            literals |= fragment.literals
        outputs = {f"{node.name}/result": known(node) for node in exported}
        nodes += [
            Node("", "Identity", [latest[it.identity]], name, {}) for name, it in outputs.items()
        ]

        definition = Definition(
            dtype=run.kind[0],
            inputs=[it.name for it in inputs],
            constants=[it.name for it in constants],
            parameters=[at for at, it in enumerate(constants) if it in self._parameters],
            literals=literals,
            nodes=nodes,
            picks={name: axis for it in run.members.values() for name, axis in it.picks.items()},
            outputs=outputs,
            keeps_arguments=not _may_change(outside, after=list(run.members)[-1]),
            detaches=any(
                known(it).requires_grad and not known(node).requires_grad
                for node in run.members
                for it in node.all_input_nodes
            ),
        )
        return definition, inputs + constants


def _may_change(arguments: list[fx.Node], after: fx.Node) -> bool:
    storages = {known(it).storage for it in arguments}
    node = after.next
    while node.op != "output":
        target = fact_of(node.all_input_nodes[0]) if node.all_input_nodes else None
        if target is not None and target.storage in storages:
            result = fact_of(node)
            if node.target is operator.setitem or (result and result.identity == target.identity):
                return True
        node = node.next
    return False


def _module_of(node: fx.Node) -> str:
    """Such as "encoder.0.conv", from Dynamo's "getattr(L['self'].encoder, '0').conv"."""
    stack = node.meta.get("nn_module_stack")
    path = list(stack.values())[-1][0] if stack else ""
    words = re.findall(r"\w+", path)
    names = [word for word in words if word not in ("L", "G", "getattr", "_modules")][1:]
    return ".".join(names) or "the model"
