"""The loop that fits one network: seeded, within a budget, resumable, and alike on one process or many."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn

from jawseg.errors import JawsegError
from jawseg.files import replacing
from jawseg.training.unet.batches import Batch
from jawseg.training.unet.losses import segmentation_loss
from jawseg.training.unet.muon import Muon
from jawseg.training.unet.plan import Schedule

CHECKPOINT_EVERY_S = 30.0
_WARM_UP, _DECAY_FROM = 0.02, 0.4
#: From here on, batch norm uses its running statistics, as it does when segmenting: small batches differ from them.
_FIXED_NORM_FROM = 0.85
_CROSS_ENTROPY = 3.0


@dataclass(frozen=True)
class Budget:
    """Training ends when either is spent."""

    steps: float
    seconds: float

    def spent(self, steps: int, seconds: float) -> float:
        return max(steps / self.steps, seconds / self.seconds)


def fit_network(
    network: nn.Module,
    make_batch: Callable[[np.random.Generator], Batch],
    schedule: Schedule,
    *,
    budget: Budget,
    seed: tuple[int, ...],
    device: torch.device,
    checkpoint: Path,
    report: Callable[[float, float], None],
) -> list[float]:
    """Fit `network` in place, from `checkpoint` if it exists, and return each step's loss.

    `report` gets the share of the budget spent and the recent loss. A step's batch depends only on the seed and the
    step's number, so a run that is resumed ends with the weights of one that was not.
    """
    is_3d = any(isinstance(module, nn.Conv3d) for module in network.modules())
    layout = torch.channels_last_3d if is_3d else torch.channels_last
    network.to(device).to(memory_format=layout)
    is_halved = _has_bfloat16(device)
    optimisers = _optimisers(network, schedule)
    parts: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    losses: list[float] = []
    seconds = 0.0
    rank = distributed.get_rank() if distributed.is_initialized() else 0
    if saved := _saved_state(checkpoint, rank):
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
        losses, seconds = saved["losses"], saved["seconds"]
    started, saved_at = time.monotonic() - seconds, seconds
    spent = budget.spent(len(losses), seconds)
    while spent < 1:
        if schedule.optimiser == "muon":
            _follow_schedule(network, optimisers, schedule.rate, spent)
        batch = make_batch(np.random.default_rng([*seed, rank, len(losses)]))
        inputs = (torch.from_numpy(array).to(device, memory_format=layout) for array in batch.inputs)
        target, unlabelled = torch.from_numpy(batch.target).to(device), torch.from_numpy(batch.unlabelled).to(device)
        with torch.autocast(device.type, torch.bfloat16, enabled=is_halved):
            logits = network(*inputs).contiguous().float().reshape(*unlabelled.shape, -1)
        weights = None if batch.weights is None else torch.from_numpy(batch.weights).to(device)
        cross_entropy = _CROSS_ENTROPY if schedule.optimiser == "muon" else 0
        loss = segmentation_loss(logits, target, unlabelled, cross_entropy=cross_entropy, weights=weights)
        network.zero_grad()
        loss.backward()
        shared = torch.tensor([loss.item(), time.monotonic() - started], device=device)
        _average_over_processes([shared, *(p.grad for p in network.parameters() if p.grad is not None)])
        nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser in optimisers:
            optimiser.step()
        latest, seconds = shared.tolist()
        if not np.isfinite(latest):
            raise JawsegError(f"Training diverged at step {len(losses) + 1}. Try a lower learning rate.")
        losses.append(latest)
        spent = budget.spent(len(losses), seconds)
        report(min(spent, 1), float(np.mean(losses[-100:])))
        if rank == 0 and (spent >= 1 or seconds - saved_at >= CHECKPOINT_EVERY_S):
            with replacing(checkpoint) as temporary:
                torch.save({"states": [p.state_dict() for p in parts], "losses": losses, "seconds": seconds}, temporary)
            saved_at = seconds
    network.to("cpu").to(memory_format=torch.contiguous_format).eval()
    return losses


def _has_bfloat16(device: torch.device) -> bool:
    """Where the hardware has it, it doubles the speed; elsewhere it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def _saved_state(checkpoint: Path, rank: int) -> dict[str, Any] | None:
    """The first process keeps the checkpoint and hands it to the others, so that all go on from the same step."""
    found = [torch.load(checkpoint, "cpu", weights_only=True) if rank == 0 and checkpoint.exists() else None]
    if distributed.is_initialized():
        distributed.broadcast_object_list(found)
    return found[0]


def _optimisers(network: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    if schedule.optimiser == "adam":
        return [torch.optim.Adam(network.parameters(), schedule.rate)]
    inner = {name: p for name, p in network.named_parameters() if p.ndim > 1 and not name.startswith(("head", "guide"))}
    rest = [p for name, p in network.named_parameters() if name not in inner]
    return [Muon(inner.values(), schedule.rate), torch.optim.Adam(rest, schedule.rate, betas=(0.9, 0.99))]


def _follow_schedule(network: nn.Module, optimisers: list[torch.optim.Optimizer], rate: float, spent: float) -> None:
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = rate * min(0.05 + spent / _WARM_UP, 1, (1 - spent) / (1 - _DECAY_FROM))
    network.train(spent < _FIXED_NORM_FROM)
    for module in network.modules():
        if isinstance(module, nn.BatchNorm2d | nn.BatchNorm3d):
            module.momentum = 0.1 if spent < _DECAY_FROM else 0.03


def _average_over_processes(tensors: list[Tensor]) -> None:
    if not distributed.is_initialized():
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors]) / distributed.get_world_size()
    distributed.all_reduce(flat)
    for tensor, part in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
        tensor.copy_(part.view(tensor.shape))
