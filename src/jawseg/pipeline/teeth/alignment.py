"""Lay a row's pieces along its numbers, in order: a hidden semi-Markov chain, summed over all ways and then decoded."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jawseg.pipeline.teeth.evidence import Run

#: A run is given no number that is less likely than this.
_LEAST_SHARE = 0.08


@dataclass(frozen=True, eq=False)
class Choice:
    run: Run
    #: The row of its number in `Kinds`.
    kind: int
    #: For each number, the probability that the run's voxels have it.
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class Chain:
    """Arrays of weights have the axes size, swell, slide and number, or broadcast to them."""

    #: In the order of their starts.
    runs: list[Run]
    teeth: list[np.ndarray]
    #: That a run is the first tooth, and the last.
    firsts: list[np.ndarray]
    lasts: list[np.ndarray]
    #: That one run follows another, by size and their two numbers.
    pairs: Mapping[tuple[int, int], np.ndarray]

    @cached_property
    def _forward(self) -> list[np.ndarray]:
        ahead: list[np.ndarray] = []
        for n, weights in enumerate(self.teeth):
            arriving = (ahead[right] @ pair[:, None] for (right, left), pair in self.pairs.items() if left == n)
            ahead.append(weights * sum(arriving, self.firsts[n]))
        return ahead

    @cached_property
    def evidence(self) -> np.ndarray:
        """The sum of the weights of all ways, by size, swell and slide."""
        return np.sum([ahead @ last for ahead, last in zip(self._forward, self.lasts, strict=True)], axis=0)

    def choices(self, prior: np.ndarray) -> list[Choice]:
        """The likeliest way, from right to left, given the prior of each size, swell and slide."""
        shares = self._shares(prior)
        chosen = []
        for n, kind in self._best_way(shares):
            run = self.runs[n]
            chances = sum(
                share
                for other, share in zip(self.runs, shares, strict=True)
                if other.start < run.stop and run.start < other.stop and _are_alike(run, other)
            )
            chosen.append(Choice(run, kind, np.asarray(chances)))
        return chosen

    def _shares(self, prior: np.ndarray) -> list[np.ndarray]:
        """For each run and number, the probability that the run is that tooth."""
        behind: dict[int, np.ndarray] = {}
        for n in reversed(range(len(self.runs))):
            leaving = (
                (self.teeth[left] * behind[left]) @ pair[:, None].mT
                for (right, left), pair in self.pairs.items()
                if right == n
            )
            behind[n] = sum(leaving, self.lasts[n])
        posterior = prior / np.sum(prior * self.evidence)
        return [np.tensordot(posterior, ahead * behind[n], 3) for n, ahead in enumerate(self._forward)]

    def _best_way(self, shares: list[np.ndarray]) -> list[tuple[int, int]]:
        """Of the ways in order, the one that is expected to give the most voxels their right number."""
        gains: list[np.ndarray] = []
        earlier: list[np.ndarray] = []
        for n, (run, share) in enumerate(zip(self.runs, shares, strict=True)):
            gain, before = np.zeros(len(share)), np.full((len(share), 2), -1)
            for (right, left), pair in self.pairs.items():
                if left == n:
                    options = np.where(pair[0] > 0, gains[right][:, None], -np.inf)
                    better = options.max(axis=0) > gain
                    gain[better] = options.max(axis=0)[better]
                    before[better] = np.column_stack([np.full(len(share), right), options.argmax(axis=0)])[better]
            gains.append(gain + (share - _LEAST_SHARE) * len(run.voxels))
            earlier.append(before)
        n, kind = divmod(int(np.argmax(gains)), len(gains[0]))
        way = []
        while n >= 0:
            way.append((int(n), int(kind)))
            n, kind = earlier[n][kind]
        return way[::-1]


def _are_alike(one: Run, other: Run) -> bool:
    """Whether two runs that share a piece are much the same tooth."""
    smaller, larger = sorted(len(run.voxels) for run in (one, other))
    return smaller > 0.6 * larger
