"""Two modules whose forward pass is one call of voxfuse. They load the originals' state_dict."""

import torch
import voxfuse as vf
from torch import Tensor, nn


class ConvTranspose3d(nn.ConvTranspose3d):
    def forward(self, input: Tensor) -> Tensor:
        geometry = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return vf.conv_transpose3d(input, self.weight, self.bias, *geometry)


class NormMax(nn.Module):
    """A convolution, a scale, an instance norm, a clamp, the scale again, and a maximum."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(in_channels, out_channels, kernel_size)
        self.multiplier = nn.Parameter(torch.randn(out_channels, 1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        x = nn.functional.instance_norm(self.conv(x) * self.multiplier)
        return (x.clamp(-1, 1) * self.multiplier).amax(1)


class FusedNormMax(NormMax):
    def forward(self, x: Tensor) -> Tensor:
        m = self.multiplier
        tail = vf.Tail().multiply(m).instance_norm().clamp(-1, 1).multiply(m).max("c")
        return vf.conv3d(x, self.conv.weight, self.conv.bias, tail=tail)


def compare(original: nn.Module, fused: nn.Module, x: Tensor) -> None:
    fused.to(x.device).load_state_dict(original.state_dict())
    with torch.no_grad():
        exact = original.to(x.device, torch.float64)(x.double())
        error = (fused(x) - exact).abs().max() / exact.abs().max()
    print(f"{type(fused).__name__}: {error:.1e} from PyTorch's float64")


if __name__ == "__main__":
    device = vf.default_device()
    compare(
        nn.ConvTranspose3d(32, 64, (3, 5, 5)),
        ConvTranspose3d(32, 64, (3, 5, 5)),
        torch.rand(1, 32, 12, 12, 12, device=device),
    )
    compare(NormMax(3, 16, 3), FusedNormMax(3, 16, 3), torch.rand(4, 3, 16, 32, 32, device=device))
