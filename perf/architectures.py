"""The modules of the networks that are compared."""

from itertools import pairwise

import torch
from torch import Tensor, nn

NNUNET_WIDTHS = [32, 64, 128, 256, 320, 320]


def dynunet(classes: int = 3) -> nn.Module:
    """nnU-Net's usual plan for 128^3: six levels of 32 to 320 channels."""
    from monai.networks.nets import DynUNet

    return DynUNet(3, 4, classes, [3] * 6, [1] + [2] * 5, [2] * 5, NNUNET_WIDTHS)


def flat_nnunet() -> nn.Module:
    """Its plan for thick slices, whose first two levels stay within a plane."""
    from monai.networks.nets import DynUNet

    kernels = [(1, 3, 3)] * 2 + [(3, 3, 3)] * 4
    strides = [(1, 1, 1)] + [(1, 2, 2)] * 2 + [(2, 2, 2)] * 3
    return DynUNet(3, 1, 4, kernels, strides, strides[1:], NNUNET_WIDTHS)


def video_resnet() -> nn.Module:
    from torchvision.models.video import r3d_18

    return r3d_18()


def closure() -> nn.Module:
    """From a velocity gradient to a stress, in a periodic box."""
    layers: list[nn.Module] = []
    for first, last in pairwise([9, 24, 48, 48, 24, 6]):
        layers += [nn.Conv3d(first, last, 3, padding=1, padding_mode="circular"), nn.GELU()]
    return nn.Sequential(*layers[:-1])


def segresnet() -> nn.Module:
    """With the 32 first channels of its paper."""
    from monai.networks.nets import SegResNet

    return SegResNet(3, init_filters=32, in_channels=4, out_channels=3)


def swin_unetr() -> nn.Module:
    from monai.networks.nets import SwinUNETR

    return SwinUNETR(1, 14, feature_size=48)


def unetr() -> nn.Module:
    from monai.networks.nets import UNETR

    return UNETR(1, 14, (96, 96, 96))


class Autoencoder(nn.Module):
    """With the widths of MONAI's latent diffusion bundle for brain scans, and middle attention."""

    def __init__(self) -> None:
        from monai.networks.nets import AutoencoderKL

        super().__init__()
        self.network = AutoencoderKL(3, 1, 1, 2, (64, 128, 128, 128), (False,) * 4, 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.network.reconstruct(x)


class DiffusionUNet(nn.Module):
    """The denoiser of that bundle, without its conditioning. Its time comes from the input."""

    def __init__(self) -> None:
        from monai.networks.nets import DiffusionModelUNet

        super().__init__()
        widths, attends = (256, 512, 768), (False, True, True)
        self.network = DiffusionModelUNet(
            3, 3, 3, 2, widths, attends, resblock_updown=True, num_head_channels=(0, 512, 768)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.network(x, 500 + x[:, 0, 0, 0, 0])


class SymNet(nn.Module):
    """The layers of SYMNet (Mok and Chung, 2020), a U-Net that registers two scans."""

    def __init__(self) -> None:
        super().__init__()

        def pair(first: int, middle: int, last: int, stride: int = 1) -> nn.Module:
            one, two = nn.Conv3d(first, middle, 3, stride, 1), nn.Conv3d(middle, last, 3, 1, 1)
            return nn.Sequential(one, nn.ReLU(inplace=True), two, nn.ReLU(inplace=True))

        downs = [(2, 7, 7, 1), (7, 14, 14, 2), (14, 28, 28, 2), (28, 56, 56, 2), (56, 112, 56, 2)]
        self.down = nn.ModuleList(pair(*widths) for widths in downs)
        self.up = nn.ModuleList(nn.ConvTranspose3d(c, c, 2, 2) for c in (56, 28, 14, 14))
        merges = [(112, 56, 28), (56, 28, 14), (28, 28, 14), (21, 14, 14)]
        self.merge = nn.ModuleList(pair(*widths) for widths in merges)
        self.heads = nn.ModuleList(nn.Conv3d(14, 3, 5, padding=2, bias=False) for _ in range(2))

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, ...]:
        x, skips = torch.cat((fixed, moving), 1), []
        for down in self.down:
            x = down(x)
            skips.append(x)
        skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat((up(x).relu_(), skips.pop()), 1))
        return tuple(nn.functional.softsign(head(x)) for head in self.heads)


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: list[nn.Module]) -> None:
        super().__init__()
        self.branch, self.shortcut = branch, nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


class ResidualEncoderUNet(nn.Module):
    """nnU-Net with its residual encoder, in the middle size (Isensee et al., 2024)."""

    def __init__(self) -> None:
        super().__init__()

        def normed(first: int, last: int, kernel: int = 3, stride: int = 1) -> list[nn.Module]:
            layer = nn.Conv3d(first, last, kernel, stride, kernel // 2)
            return [layer, nn.InstanceNorm3d(last, affine=True)]

        def block(first: int, last: int, stride: int) -> nn.Module:
            branch = [*normed(first, last, 3, stride), nn.LeakyReLU(), *normed(last, last)]
            shortcut: list[nn.Module] = [nn.AvgPool3d(stride)] if stride > 1 else []
            shortcut += normed(first, last, 1) if first != last else []
            return nn.Sequential(Residual(nn.Sequential(*branch), shortcut), nn.LeakyReLU())

        widths = list(pairwise(NNUNET_WIDTHS))
        levels = [[*normed(1, 32), nn.LeakyReLU(), block(32, 32, 1)]]
        for (first, last), count in zip(widths, (3, 4, 6, 6, 6), strict=True):
            levels.append(
                [block(first, last, 2), *(block(last, last, 1) for _ in range(count - 1))]
            )
        self.down = nn.ModuleList(nn.Sequential(*level) for level in levels)
        self.up = nn.ModuleList(nn.ConvTranspose3d(low, high, 2, 2) for high, low in widths[::-1])
        self.merge = nn.ModuleList(
            nn.Sequential(*normed(2 * high, high), nn.LeakyReLU()) for high, _ in widths[::-1]
        )
        self.head = nn.Conv3d(32, 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            x = down(x)
            skips.append(x)
        skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat((up(x), skips.pop()), 1))
        return self.head(x)


def vae_decoder() -> nn.Module:
    """As in latent diffusion, without attention: three levels of 256 to 64 channels."""

    def activated(first: int, last: int) -> list[nn.Module]:
        return [nn.GroupNorm(32, first), nn.SiLU(), nn.Conv3d(first, last, 3, padding=1)]

    def block(first: int, last: int) -> nn.Module:
        branch = nn.Sequential(*activated(first, last), *activated(last, last))
        return Residual(branch, [nn.Conv3d(first, last, 1)] if first != last else [])

    layers = [nn.Conv3d(4, 256, 3, padding=1), block(256, 256), block(256, 256)]
    for first, last in pairwise([256, 128, 64]):
        layers += [nn.Upsample(scale_factor=2), nn.Conv3d(first, first, 3, padding=1)]
        layers += [block(first, last), block(last, last)]
    return nn.Sequential(*layers, *activated(64, 1))
