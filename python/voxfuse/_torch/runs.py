"""Finds the runs of a graph's calls that can each be one network."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import torch
from torch import fx

from .. import _core
from .._arrays import HOST
from .._cache import cache
from .._errors import Error
from . import operators
from .arrays import NAMES, TORCH
from .facts import Fact, fact_of, name_of
from .fragments import Fragment, Unsupported, require, translated

HALVES = (torch.float16, torch.bfloat16)


@dataclass
class Run:
    """Calls that follow each other, apart from views and from arithmetic on weights."""

    members: dict[fx.Node, Fragment] = field(default_factory=dict)
    computing: set[fx.Node] = field(default_factory=set)  # the members that fill new memory
    storages: dict[int, int] = field(default_factory=dict)  # of those, with the first identity
    kind: tuple[torch.dtype, torch.device] | None = None

    @property
    def convolves(self) -> bool:
        ops = (node.op for member in self.computing for node in self.members[member].nodes)
        return any(op in operators.windows.CONVOLUTIONS for op in ops)


def known(node: fx.Node) -> Fact:
    fact: Fact = node.meta["fact"]
    return fact


class Finder:
    def __init__(
        self, graph: fx.Graph, weights: Iterable[fx.Node], fixed: Collection[fx.Node]
    ) -> None:
        # Parameters, buffers, and what is computed from them alone.
        self.static = {*weights, *fixed}
        self._fixed = fixed
        self.runs = [Run()]
        self.reasons: dict[fx.Node, str] = {}
        self._data: set[fx.Node] = set()  # all that depends on another argument of the graph
        self._storages: set[int] = set()
        self._identities: set[int] = set()
        self._order = {node: position for position, node in enumerate(graph.nodes)}
        self._place = cache.place((HOST, 0, _core.host_threads()))
        for node in graph.nodes:
            self._visit(node)

    def _visit(self, node: fx.Node) -> None:
        inputs, fact = node.all_input_nodes, fact_of(node)
        if node.op == "get_attr" or (inputs and self.static.issuperset(inputs)):
            self.static.add(node)
        elif node not in self.static and (node.op == "placeholder" or self._data & set(inputs)):
            self._data.add(node)
        is_fresh = fact is not None and fact.storage not in self._storages
        is_view = fact is not None and not is_fresh and fact.identity not in self._identities
        if fact is not None:
            self._storages.add(fact.storage)
            self._identities.add(fact.identity)
        if not node.op.startswith("call") or node in self._fixed:
            return
        try:
            self._add(node, is_fresh)
        except Unsupported as reason:
            self.reasons[node] = str(reason)
            # It keeps its place before the run's network, unless that could change a result.
            if self._reads_run(node) or not (is_view or (is_fresh and node not in self._data)):
                self.runs.append(Run())

    def _reads_run(self, node: fx.Node) -> bool:
        members = self.runs[-1].members
        return any(it in members and it not in self.static for it in node.all_input_nodes)

    def _add(self, node: fx.Node, is_fresh: bool) -> None:
        fact = fact_of(node)
        if fact is None:
            raise Unsupported("its result is no plain tensor")
        fragment = translated(node, fact)
        self._check(node, fragment)
        run = self.runs[-1]
        if not is_fresh and fragment.operator.may_alias:
            if node in self.static or self._reads_run(node):
                run.members[node] = fragment
            else:
                self.reasons[node] = "it is a view, which costs nothing"
            return
        if not is_fresh:
            self._check_in_place(node, run)
        elif node in self.static:
            run.members[node] = fragment
            return
        kind = self._kind_of(node, fragment, run)
        weights = (it for it in node.all_input_nodes if it.name in fragment.weights)
        if run.kind not in (None, kind) or any(known(it).storage in run.storages for it in weights):
            require(is_fresh, "it changes a tensor of another precision in place")
            self.runs.append(run := Run())
        run.kind = kind
        run.members[node] = fragment
        run.computing.add(node)
        run.storages.setdefault(fact.storage, fact.identity)

    def _kind_of(
        self, node: fx.Node, fragment: Fragment, run: Run
    ) -> tuple[torch.dtype, torch.device]:
        """Autocast gives norms and what follows them float32. A network needs none for that."""
        fact, inputs = known(node), [it for it in node.all_input_nodes if it not in self.static]
        keeps_range = fragment.operator.keeps_range and not _shifts(fragment, len(inputs))
        keeps_range &= not fragment.operator.may_alias  # as the cast that asks for float32 may
        if (
            run.kind is not None
            and run.kind[0] in HALVES
            and fact.dtype == torch.float32
            and all(known(it).storage in run.storages for it in inputs)
            and (keeps_range or _weighs_values(node))
        ):
            return run.kind
        return fact.dtype, fact.device

    def _check_in_place(self, node: fx.Node, run: Run) -> None:
        """The change must be seen by no one but later readers of that very tensor."""
        fact = known(node)
        require(
            run.storages.get(fact.storage) == fact.identity,
            "it changes in place a view, or a tensor that PyTorch holds",
        )
        shared = (it for it in run.members if known(it).storage == fact.storage)
        views = (it for it in shared if known(it).identity != fact.identity)
        require(
            all(self._order[user] <= self._order[node] for it in views for user in it.users),
            "it changes in place a tensor that a view shares",
        )

    def _check(self, node: fx.Node, fragment: Fragment) -> None:
        """Lets the library translate it alone, with ones for weights."""
        fact, arguments = known(node), node.all_input_nodes
        require(fact.device.type in ("cpu", "cuda"), f"it runs on {fact.device.type}")
        for it in (node, *arguments):
            require(known(it).dtype in NAMES, f"it has a tensor of {known(it).dtype}")
            is_held = it in self.static and known(it).device.type == "cpu" and it is not node
            require(known(it).device == fact.device or is_held, "it has tensors on two devices")
            require(0 not in known(it).shape, "it has an empty tensor")
            is_given = it.op == "placeholder" or it not in self._data
            require(is_given or it.name not in fragment.weights, "its weight depends on the input")
        inputs: dict[str, tuple[int, ...]] = {"/unused": (1,)}  # a model needs one
        constants = dict(fragment.literals)
        for it in arguments:
            if it in self.static or it.name in fragment.weights:
                ones = torch.ones((), dtype=torch.float32, device="cpu").expand(known(it).shape)
                constants[it.name] = TORCH.borrow(ones)
            else:
                inputs[it.name] = known(it).shape
        specs = {name: _core.Spec(NAMES[fact.dtype], shape) for name, shape in inputs.items()}
        try:
            model = _core.Model.of_nodes(
                list(inputs.items()), constants, fragment.nodes, [fragment.result]
            )
            shape = model.graph(self._place, specs, {}).outputs[0].shape
        except Error as error:
            raise Unsupported(error.problem) from None
        require(shape == fact.shape, f"voxfuse would give it the shape {shape}")


def _shifts(fragment: Fragment, variables: int) -> bool:
    """Whether it adds a constant, which may be of any size."""
    return variables == 1 and any(node.op in ("Add", "Sub") for node in fragment.nodes)


def _weighs_values(node: fx.Node, is_normalised: bool = False) -> bool:
    """Whether it is a step from the scores of attention to their product, and so is not stored."""
    name = name_of(node)
    if name in ("matmul", "bmm", "einsum"):
        return is_normalised
    passes = name in ("add", "view", "reshape", "softmax", "dropout", "to", "type_as")
    return passes and all(
        _weighs_values(it, is_normalised or name in ("softmax", "dropout")) for it in node.users
    )
