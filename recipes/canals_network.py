"""Trains the canals' network: canals_network.py DATA WORK OUT.onnx

WORK takes a megabyte for each strip. A run that was interrupted goes on where it was, and ends with the same weights.
"""

import argparse
import itertools
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from canals_atlas import read_mandibles
from canals_strips import Painted
from torch import nn
from torch.nn import functional

from jawseg.anatomy import Side
from jawseg.files import replacing
from jawseg.pipeline.canals.atlas import Atlas
from jawseg.training.unet.muon import Muon
from jawseg.training.unet.networks import CellUNet, VoxelOutput
from jawseg.training.unet.weights import to_onnx

WIDTHS = (16, 32, 48, 48)
BATCH, RATE = 3, 0.008
WARM_UP_STEPS = 30
#: As shares of the run: where the rate starts to fall, and from where batch norm is as when segmenting. Until the
#: first, a run can be made longer.
DECAY_FROM, FIXED_NORM_FROM = 0.6, 0.85
CHECKPOINT_STEPS = 50
#: The weights of the four outputs in the loss. It is plain cross-entropy, so that the probabilities are calibrated.
OUTPUT_WEIGHTS = (100.0, 40.0, 30.0, 50.0)


def paint_strips(data: Path, work: Path, count: int) -> list[Path]:
    paths = [work / f"strip-{number:05d}.npz" for number in range(count)]
    if all(path.exists() for path in paths):
        return paths
    atlas, halves = Atlas.shipped(), []
    for jaw in read_mandibles(data):
        warp = atlas.fit(jaw.surface).warp
        halves += [(jaw, side, atlas.refined(warp, jaw.surface, side)) for side in Side]
    for number, (path, half) in enumerate(zip(paths, itertools.cycle(halves), strict=False)):
        if not path.exists():
            with replacing(path) as temporary, temporary.open("wb") as file:
                np.savez(file, **asdict(Painted.random(*half, np.random.default_rng([0, number]))))
    return paths


def batch(paths: list[Path], step: int) -> list[np.ndarray]:
    rng, examples = np.random.default_rng([1, step]), []
    for number in rng.integers(len(paths), size=BATCH):
        with np.load(paths[number]) as stored:
            examples.append(Painted(**stored).example(rng))
    return [np.stack(arrays) for arrays in zip(*examples, strict=True)]


def train(paths: list[Path], checkpoint: Path, steps: int) -> nn.Module:
    torch.manual_seed(0)
    network = VoxelOutput(CellUNet(3, 1, 4, len(OUTPUT_WEIGHTS), WIDTHS))
    nn.init.constant_(network.network.head.bias, -6)
    network.to(memory_format=torch.channels_last_3d)
    inner = {n: p for n, p in network.network.named_parameters() if p.ndim > 1 and not n.startswith(("head", "guide"))}
    rest = [p for name, p in network.network.named_parameters() if name not in inner]
    optimisers = [Muon(inner.values(), RATE), torch.optim.Adam(rest, RATE, betas=(0.9, 0.99))]
    parts, losses = [network, *optimisers], []
    if checkpoint.exists():
        *states, losses = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for step in range(len(losses), steps):
        spent = step / steps
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = RATE * min((step + 1) / WARM_UP_STEPS, 1, (1 - spent) / (1 - DECAY_FROM))
        network.train(spent < FIXED_NORM_FROM)
        loss = _loss(network.network, *batch(paths, step))
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.step()
        losses.append(loss.item())
        if len(losses) % CHECKPOINT_STEPS == 0:
            print(f"step {len(losses)}: loss {np.mean(losses[-CHECKPOINT_STEPS:]):.4f}", flush=True)
            with replacing(checkpoint) as temporary:
                torch.save([*(part.state_dict() for part in parts), losses], temporary)
    return network.to(memory_format=torch.contiguous_format)


def _loss(network: nn.Module, image: np.ndarray, places: np.ndarray, targets: np.ndarray) -> torch.Tensor:
    """On cells, in the network's own order of memory, which saves unfolding them."""
    inputs = (torch.from_numpy(array).to(memory_format=torch.channels_last_3d) for array in (image, places))
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(*inputs).permute(0, 2, 3, 4, 1)
    count, along, up, out, _ = logits.shape
    cells = torch.from_numpy(targets).reshape(count, -1, along, 2, up, 2, out, 2).permute(0, 2, 4, 6, 1, 3, 5, 7)
    weights = torch.tensor(OUTPUT_WEIGHTS).repeat_interleave(8)
    return functional.binary_cross_entropy_with_logits(logits.float(), cells.reshape(logits.shape), weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "work", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--strips", type=int, default=588)
    parser.add_argument("--steps", type=int, default=750)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    paths = paint_strips(options.data, options.work, options.strips)
    network = train(paths, options.work / "checkpoint.pt", options.steps)
    options.out.write_bytes(to_onnx(network, batch(paths, 0)[:2]))


if __name__ == "__main__":
    main()
