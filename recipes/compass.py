"""Train the compass, which says whether a patch of a scan shows a jaw, and whether that is the right way up.

    python recipes/compass.py DATA WORK OUT.onnx HEADS SIMULATED...

HEADS holds the label maps of real_heads.py. The shipped compass saw the seven SIMULATED sets of seed 1 in unet.py. It
takes about 15 minutes on one core, and resumes from WORK.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from compass_examples import MANDIBLE, example_of, random_objects, random_patch, random_point
from torch import nn
from torch.nn import functional

from jawseg import read_scan
from jawseg.files import replacing
from jawseg.models.compass import PATCH
from jawseg.scans import read_labels
from jawseg.training.unet.muon import Muon
from jawseg.training.unet.weights import to_onnx

STEPS, BATCH, RATE = 3600, 32, 0.005
#: The first steps see no simulated scan.
REAL_STEPS = 1200
#: The last steps see mostly other bone, and again and again the places that were taken for jaw.
HARD_STEPS, HARD_RATE, HARD_SHARE, HARD_PLACES = 500, 0.0015, 0.3, 400
#: The chances of a real head, an OpenKBP case, an object and a simulated scan.
SHARES = np.array([0.18, 0.24, 0.06, 0.52])
HARD_SHARES = np.array([0.3, 0.38, 0.03, 0.29])


def block(before, after, kernel=3, stride=1):
    convolution = nn.Conv3d(before, after, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm3d(after), nn.ReLU(inplace=True))


class Network(nn.Module):
    """For each cell, the logits that it is jaw, and that both axes, the first and the second are right."""

    def __init__(self):
        super().__init__()
        self.near = nn.Sequential(block(1, 16, 4, 2), block(16, 48, 3, 2), block(48, 48))
        self.down = block(48, 96, 2, 2)
        self.far = nn.ModuleList([block(96, 96), block(96, 96)])
        self.whole = nn.Linear(96, 96)
        self.narrow = block(96, 48, 1)
        self.mix = block(48, 48, 1)
        self.head = nn.Conv3d(48, 4, 1)

    def forward(self, image):
        near = self.near(image)
        far = self.down(near)
        for layer in self.far:
            far = far + layer(far)
        far = far + self.whole(far.mean((2, 3, 4)))[:, :, None, None, None]
        return self.head(self.mix(near + functional.interpolate(self.narrow(far), scale_factor=2.0)))


def loss_of(logits, jaw, doubt, is_right):
    """The pose is asked of the cells of jaw, and of their mean."""
    is_jaw = (jaw / 0.3).clamp(0, 1)
    known = ((doubt < 0.05) | (is_jaw == 1)).float()
    jaw_loss = functional.binary_cross_entropy_with_logits(logits[:, 0], is_jaw, known)
    poses, weights = logits[:, 1:].flatten(2), is_jaw.flatten(1)[:, None]
    cells = weights.sum(2).clamp(min=1e-3)
    each = functional.binary_cross_entropy_with_logits(poses, is_right[..., None].expand_as(poses), reduction="none")
    mean = functional.binary_cross_entropy_with_logits((poses * weights).sum(2) / cells, is_right, reduction="none")
    enough = (cells / 30).clamp(max=1)
    pose_loss = ((mean + (each * weights).sum(2) / cells) * enough * torch.tensor([0.3, 0.1, 0.1])).sum(1).mean()
    return jaw_loss, pose_loss


def prepared(work, name, scan, labels, **options):
    path = work / f"{name}.pickle"
    if not path.exists():
        marks = read_labels(labels).volume
        if options:
            marks = marks.with_array((marks.array > 0) * np.uint8(MANDIBLE))
        with replacing(path) as temporary:
            temporary.write_bytes(pickle.dumps(example_of(read_scan(scan).volume, marks, **options)))
    return pickle.loads(path.read_bytes())


def prepared_set(work, folder, **options):
    examples = []
    for labels in sorted((folder / "labelsTr").glob("*.nii*")):
        name = labels.name.split(".")[0]
        (scan,) = (folder / "imagesTr").glob(f"{name}_0000.*")
        examples.append(prepared(work, f"{folder.name}-{name}", scan, labels, **options))
    return [example for example in examples if any(map(len, example.points_mm))]


def random_place(sets, mistaken, rng, is_hard):
    """A set, an example in it, and a point."""
    if mistaken and rng.random() < HARD_SHARE:
        return mistaken[rng.integers(len(mistaken))]
    shares = (HARD_SHARES if is_hard else SHARES)[: len(sets)]
    kind = int(rng.choice(len(sets), p=shares / shares.sum()))
    index = int(rng.integers(len(sets[kind])))
    return kind, index, random_point(sets[kind][index], rng, (0.25, 0.2, 0.55) if is_hard else (0.4, 0.36, 0.24))


def rate_at(step):
    if step >= STEPS:
        return HARD_RATE * min((step - STEPS + 1) / 20, 1, 1.5 * (1 - (step - STEPS) / HARD_STEPS))
    return RATE * min((step + 1) / 50, 1, 2 * (1 - step / STEPS))


def main(data, work, out, heads, *simulated):
    work.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    rng, layout = np.random.default_rng(0), torch.channels_last_3d
    sets = [
        [prepared(work, scan.name, scan, heads / scan.name) for scan in sorted((data / "scans").glob("*.nii.gz"))],
        prepared_set(work, data / "openkbp", skull_is_labelled=False),
        [example for example in (random_objects(rng) for _ in range(400)) if len(example.points_mm[2])],
    ]
    noise = rng.standard_normal(1 << 22, np.float32)
    network = Network().to(memory_format=layout)
    inner = {name: p for name, p in network.named_parameters() if p.ndim > 1 and not name.startswith("head")}
    rest = [p for name, p in network.named_parameters() if name not in inner]
    optimisers = [Muon(inner.values(), RATE), torch.optim.Adam(rest, RATE, betas=(0.9, 0.99))]
    parts, mistaken, losses, checkpoint = [network, *optimisers], [], [], work / "checkpoint.pt"
    if checkpoint.exists():
        *states, mistaken, losses = torch.load(checkpoint, weights_only=True)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    for step in range(len(losses), STEPS + HARD_STEPS):
        if step >= REAL_STEPS and len(sets) < len(SHARES):
            sets.append([example for folder in simulated for example in prepared_set(work, folder)])
        rng, is_hard = np.random.default_rng([1, step]), step >= STEPS
        places = [random_place(sets, mistaken, rng, is_hard) for _ in range(BATCH)]
        patches = [random_patch(sets[kind][index], point, rng, noise) for kind, index, point in places]
        values, *targets = (torch.from_numpy(np.stack(part, dtype=np.float32)) for part in zip(*patches, strict=True))
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(values[:, None].contiguous(memory_format=layout))
        jaw_loss, pose_loss = loss_of(logits.float(), *targets)
        if is_hard:
            is_false = (logits[:, 0] > 0) & (targets[0] + targets[1] == 0)
            mistaken += [place for place, cells in zip(places, is_false, strict=True) if cells.sum() > 10]
            del mistaken[:-HARD_PLACES]
        network.zero_grad()
        ((3 if is_hard else 1) * jaw_loss + pose_loss).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate_at(step)
            optimiser.step()
        losses.append((jaw_loss.item(), pose_loss.item()))
        if len(losses) % 100 == 0:
            print(len(losses), np.mean(losses[-100:], axis=0).round(4), flush=True)
            with replacing(checkpoint) as temporary:
                torch.save([*(part.state_dict() for part in parts), mistaken, losses], temporary)
    network.to(memory_format=torch.contiguous_format)
    out.write_bytes(to_onnx(network, [np.zeros((1, 1, PATCH, PATCH, PATCH), np.float32)]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
