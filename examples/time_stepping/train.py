#!/usr/bin/env python3
"""Trains the network of time_stepping.cpp, and exports it as rate.onnx. Needs PyTorch and onnx.

It learns the rate of the Allen-Cahn equation, laplacian(u) / 4 + u - u^3, from random fields.
"""

from pathlib import Path

import torch
from torch import Tensor, nn


def rate(u: Tensor) -> Tensor:
    """Of all cells but the outer layer."""
    laplacian = sum(u.roll(step, axis) - u for axis in (2, 3, 4) for step in (-1, 1))
    return (laplacian / 4 + u - u**3)[:, :, 1:-1, 1:-1, 1:-1]


def main() -> None:
    torch.manual_seed(0)
    # No padding: the simulation's ghost cells are the halo.
    network = nn.Sequential(nn.Conv3d(1, 8, 3), nn.Tanh(), nn.Conv3d(8, 1, 1))
    level, noise = 2.4 * torch.rand(4000, 1, 1, 1, 1) - 1.2, torch.rand(4000, 1, 3, 3, 3) - 0.5
    fields = level + torch.rand_like(level) * noise
    optimizer = torch.optim.LBFGS(
        network.parameters(), max_iter=1500, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimizer.zero_grad()
        error = 1e4 * nn.functional.mse_loss(network(fields), rate(fields))
        error.backward()
        return error

    optimizer.step(loss)
    torch.onnx.export(
        network.eval(),
        (fields[:1],),
        Path(__file__).with_name("rate.onnx"),
        input_names=["u"],
        output_names=["rate"],
        dynamic_axes={
            name: {axis: f"{name}_{axis}" for axis in (2, 3, 4)} for name in ("u", "rate")
        },
        dynamo=False,
    )


if __name__ == "__main__":
    main()
