"""The networks. Each gives one logit a label; the background's is fixed at 0, so one label makes a sigmoid."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

#: The last layer starts by calling everything background, as most of a scan is.
_START_LOGIT = -3.0


def _block(dims: int, before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if dims == 2 else (nn.Conv3d, nn.BatchNorm3d)
    padding = (kernel - stride + 1) // 2
    return nn.Sequential(conv(before, after, kernel, stride, padding, bias=False), norm(after), nn.ReLU(inplace=True))


def _head(dims: int, before: int, after: int, kernel: int) -> nn.Module:
    head = (nn.Conv2d if dims == 2 else nn.Conv3d)(before, after, kernel, padding=kernel // 2)
    assert head.bias is not None
    nn.init.constant_(head.bias, _START_LOGIT)
    return head


def _doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")


def initialise(network: nn.Module, seed: int) -> None:
    """Draw the first weights as PyTorch does, but from a generator that no other thread shares."""
    generator = torch.Generator().manual_seed(seed)
    for module in network.modules():
        if isinstance(module, nn.Conv2d | nn.Conv3d):
            nn.init.kaiming_uniform_(module.weight, a=math.sqrt(5), generator=generator)


class PaperUNet(nn.Module):
    """The U-Net of Qiu et al.: with five widths, 23 convolutions of 3 x 3, and skips from each level's first block."""

    def __init__(self, slices: int, labels: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.first = nn.ModuleList(_block(2, a, b) for a, b in itertools.pairwise([slices, *widths]))
        self.second = nn.ModuleList(_block(2, width, width) for width in widths)
        rising = list(itertools.pairwise(widths))[::-1]
        self.up = nn.ModuleList(_block(2, deep, width) for width, deep in rising)
        self.merge = nn.ModuleList(nn.Sequential(_block(2, 2 * w, w), _block(2, w, w)) for w, _ in rising)
        self.head = _head(2, widths[0], labels, 3)

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        features, skips = image, []  # type: tuple[Tensor, list[Tensor]]
        for first, second in zip(self.first, self.second, strict=True):
            skips.append(first(functional.max_pool2d(features, 2) if skips else features))
            features = second(skips[-1])
        for up, merge, skip in zip(self.up, self.merge, skips[-2::-1], strict=True):
            features = merge(torch.cat([up(_doubled(features)), skip], dim=1))
        return self.head(features)


class CellUNet(nn.Module):
    """A 2D or 3D U-Net on cells of 2 x 2 x 2 voxels, which costs an eighth of one on voxels.

    The first layer reads the voxels with a stride of 2, and the last gives all eight voxels of a cell as channels,
    ordered by label, slice, row and column. `guide` holds a value a cell, and joins after the first layer.
    """

    def __init__(self, dims: int, channels: int, guides: int, labels: int, widths: Sequence[int]) -> None:
        super().__init__()
        top, steps = widths[0], list(itertools.pairwise(widths))
        self.stem = _block(dims, channels, top, kernel=4, stride=2)
        self.guide = (nn.Conv2d if dims == 2 else nn.Conv3d)(guides, top, 1, bias=False) if guides else None
        self.top = _block(dims, top, top)
        self.down = nn.ModuleList(nn.Sequential(_block(dims, a, b, 2, 2), _block(dims, b, b)) for a, b in steps)
        self.bottom = _block(dims, widths[-1], widths[-1])
        self.narrow = nn.ModuleList(_block(dims, deep, width, 1) for width, deep in steps[::-1])
        self.merge = nn.ModuleList(_block(dims, width, width) for width, _ in steps[::-1])
        self.mix = _block(dims, top, top, 1)
        self.head = _head(dims, top, 8 * labels, 1)

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        detail = self.stem(image)
        skips = [self.top(detail if self.guide is None else detail + self.guide(guide))]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips[-1] + self.bottom(skips[-1])
        for narrow, merge, skip in zip(self.narrow, self.merge, skips[-2::-1], strict=True):
            features = merge(_doubled(narrow(features)) + skip)
        return self.head(features + self.mix(features + detail))


class VoxelOutput(nn.Module):
    """A 3D `CellUNet` with its cells unfolded into voxels, as the locator and the close-up run it."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        cells = self.network(image, guide)
        batch, _, depth, height, width = cells.shape
        cubes = cells.reshape(batch, -1, 2, 2, 2, depth, height, width).permute(0, 1, 5, 2, 6, 3, 7, 4)
        return cubes.reshape(batch, -1, 2 * depth, 2 * height, 2 * width)
