#!/usr/bin/env python3
"""Trains the closure of burgers.f90, exports it, and writes what PyTorch gets for both examples.

It learns an eddy viscosity, div(|grad u| grad u), from random fields. Needs PyTorch and onnx.
"""

import math
from pathlib import Path

import torch
from torch import Tensor, nn

HERE = Path(__file__).parent
AXES = (4, 3, 2)  # of i, j and k
CELLS = (20, 16, 12)


def difference(u: Tensor, axis: int) -> Tensor:
    return (u.roll(-1, axis) - u.roll(1, axis)) / 2


def eddy_term(u: Tensor) -> Tensor:
    slopes = [difference(u, axis) for axis in AXES]
    viscosity = sum(slope.square().sum(1, keepdim=True) for slope in slopes) ** 0.5
    return sum(
        difference(viscosity * slope, axis) for slope, axis in zip(slopes, AXES, strict=True)
    )


def solve(closure: nn.Module) -> Tensor:
    """As burgers.f90."""
    angles = (2 * math.pi * torch.arange(1, n + 1).double() / n for n in reversed(CELLS))
    z, y, x = torch.meshgrid(*angles, indexing="ij")
    u = torch.stack([x.sin() * y.cos(), -x.cos() * y.sin() * z.cos(), (x + z).sin() / 2])[None]
    for _ in range(50):
        carried = sum(u[:, [c]] * difference(u, axis) for c, axis in enumerate(AXES))
        spread = sum(u.roll(1, axis) + u.roll(-1, axis) - 2 * u for axis in AXES)
        u = u + 0.1 * (0.1 * spread - carried + 0.2 * closure(u))
    return u[0]


def main() -> None:
    torch.manual_seed(0)
    first = nn.Conv3d(3, 16, 3, padding=1, padding_mode="circular")
    closure = nn.Sequential(
        first, nn.GELU(), nn.Conv3d(16, 3, 3, padding=1, padding_mode="circular")
    )
    optimizer = torch.optim.Adam(closure.parameters(), 3e-3)
    for _ in range(1000):
        noise = nn.functional.pad(torch.randn(4, 3, 10, 10, 10), (1,) * 6, "circular")
        u = 3 * nn.functional.avg_pool3d(noise, 3, 1)
        optimizer.zero_grad()
        nn.functional.mse_loss(closure(u), eddy_term(u)).backward()
        optimizer.step()
    torch.onnx.export(
        closure.eval(),
        (u[:1],),
        HERE / "closure.onnx",
        input_names=["velocity"],
        output_names=["force"],
        dynamic_axes={name: {2: "k", 3: "j", 4: "i"} for name in ("velocity", "force")},
        dynamo=False,
    )
    closure.double().requires_grad_(False)
    u = solve(closure)
    (HERE / "pytorch.txt").write_text(f"energy {u.square().mean():.7f} probe {u[2, 6, 4, 2]:.7f}\n")
    force = closure((torch.arange(3 * 4 * 5 * 6) % 7 / 7).double().view(3, 4, 5, 6))
    (HERE.parent / "c/pytorch.txt").write_text(f"force {force[2, 1, 3, 4]:.7f}\n")


if __name__ == "__main__":
    main()
