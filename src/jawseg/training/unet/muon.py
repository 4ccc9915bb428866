"""Muon for convolutions. PyTorch's own takes only matrices, and works in bfloat16, which many CPUs lack."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM, _DECAY = 0.9, 0.03
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made orthogonal (Jordan et al., 2024), scaled so that AdamW's rates suit it."""

    def __init__(self, parameters: Iterable[Tensor], lr: float) -> None:
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.mul_(_MOMENTUM).add_(weight.grad)
                update = _orthogonalised(weight.grad.add(velocity, alpha=_MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * _DECAY)
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)


def _orthogonalised(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, b * gram + c * gram @ gram, matrix, beta=a)
    return matrix
