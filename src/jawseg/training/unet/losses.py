"""Losses for scans that are only partly labelled."""

import torch
from torch import Tensor
from torch.nn import functional

#: Added to both sides of the Dice ratio, in voxels, so that a label absent from a batch has a defined loss.
_SMOOTH_VOXELS = 20.0


def segmentation_loss(
    logits: Tensor, target: Tensor, unlabelled: Tensor, *, cross_entropy: float, weights: Tensor | None = None
) -> Tensor:
    """One minus the batch's mean soft Dice (Milletari et al., 2016), plus `cross_entropy` times that loss.

    `logits` is `(batch, labels, voxels)`. `target` is `(batch, 1 + labels, voxels)`, the background first, and sums
    to 0 where a voxel is ignored. `unlabelled` is `(batch, labels)`: a label that a scan draws as background counts
    as background there, so predicting it costs nothing. `weights` is `(batch, voxels)`, and scales the labelled
    voxels' cross-entropy.
    """
    probabilities = functional.pad(logits, (0, 0, 1, 0)).softmax(dim=1)[:, 1:]
    found = probabilities * ~unlabelled[..., None]
    background, wanted = target[:, 0], target[:, 1:]
    counted = found * target.sum(dim=1, keepdim=True)
    overlap = 2 * (counted * wanted).sum(dim=(0, 2)) + _SMOOTH_VOXELS
    loss = 1 - (overlap / ((counted.square() + wanted.square()).sum(dim=(0, 2)) + _SMOOTH_VOXELS)).mean()
    if cross_entropy:
        tiny = 1e-6
        surprises = (wanted * torch.log(probabilities + tiny)).sum(dim=1)
        surprise = (surprises if weights is None else surprises * weights).sum()
        surprise = surprise + (background * torch.log((1 - found.sum(dim=1)).clamp_min(0) + tiny)).sum()
        loss = loss - cross_entropy * surprise / background.numel()
    return loss
