#!/usr/bin/env python3
"""Measures the time and the memory of attention, at each number of tokens and ten times as many.

Needs PyTorch and onnx.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import h5py
import networks
import torch
from tables import figure, table
from torch import Tensor, nn

HEADS, FEATURES = 4, 32


class SelfAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(HEADS * FEATURES, 3 * HEADS * FEATURES)
        self.last = nn.Linear(HEADS * FEATURES, HEADS * FEATURES)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.first(x).view(1, -1, 3, HEADS, FEATURES).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v)
        return self.last(mixed.transpose(1, 2).flatten(2))


def row_for(program: Path, model: Path, tokens: int) -> dict[str, str]:
    with h5py.File(model.with_suffix(".h5"), "w") as data:
        data.create_dataset("x", (1, tokens, HEADS * FEATURES), "f4")
    details = networks.bench(program, model, ["--runs", "3"])
    return {
        "Tokens": str(tokens),
        "Time, ms": figure(details["ms"]),
        "Memory, MB": figure(details["peak_bytes"] * 1e-6),
        "The scores would take, MB": figure(4e-6 * HEADS * tokens**2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voxfuse", type=Path, default="build/bin/voxfuse", metavar="FILE")
    parser.add_argument("--tokens", type=int, default=3000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, sample = Path(folder, "attention.onnx"), (torch.zeros(1, 2, HEADS * FEATURES),)
        axes = {"x": {1: "tokens"}}
        torch.onnx.export(
            SelfAttention(), sample, model, input_names=["x"], dynamic_axes=axes, dynamo=False
        )
        rows = [row_for(arguments.voxfuse, model, arguments.tokens * times) for times in (1, 10)]
    print(table(rows, text_columns=0))


if __name__ == "__main__":
    main()
