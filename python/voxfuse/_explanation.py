"""What `voxfuse.explain` returns."""

from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Operation:
    """One call in the model."""

    name: str  # of the function or method
    module: str  # the path of the module that makes it
    network: int | None  # counted from 1; None if PyTorch runs it
    reason: str = ""  # why PyTorch does


@dataclass(frozen=True, repr=False)
class Explanation:
    operations: tuple[Operation, ...]
    graphs: int  # each graph break adds one
    pytorch_convolutions: int  # as counted in a run, so also where torch.compile captures nothing

    @property
    def networks(self) -> int:
        return len({operation.network for operation in self.operations} - {None})

    def __repr__(self) -> str:
        ours = sum(operation.network is not None for operation in self.operations)
        lines = [
            f"voxfuse runs {ours} of {len(self.operations)} operations, as {self.networks}"
            f" network(s) in {self.graphs} graph(s)."
            f" PyTorch runs {self.pytorch_convolutions} convolution(s)."
        ]
        for (network, reason), run in groupby(self.operations, lambda it: (it.network, it.reason)):
            calls = list(run)
            names = ", ".join(dict.fromkeys(call.name for call in calls))
            modules = " to ".join(dict.fromkeys([calls[0].module, calls[-1].module]))
            what = f"{names} ({len(calls)} in {modules})"
            lines.append(
                f"  network {network}: {what}" if network else f"  PyTorch: {what}: {reason}"
            )
        return "\n".join(lines)
