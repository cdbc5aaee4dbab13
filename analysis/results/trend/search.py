"""Explains a series as a level plus as few moves as the data demand.

A move takes the level from one value to another between two positions. Between neighbours it
is a step; over many positions it is a drift. Both compete in one least-squares fit, where each
must pay a penalty, so that neither is mistaken for the other by being looked for first.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kptiprof.analysis.results.trend.noise import LEAST_LEVEL, LEAST_NOISE, local_variances
from kptiprof.analysis.stats.welch import Floats

_LEAST_DRIFT = 7
_MOST_DRIFT_ENDS = 80
_MOST_MOVES = 30
# A dip pays off only once both of its edges are in the fit.
_LOOK_AHEAD = 3
# In units of chi-squared, set by benchmarks/trend_detection.py for 1-2% false alarms.
_PENALTY, _PENALTY_GROWTH = 4.5, 1.9
_DRIFT_PENALTY, _FREE_END_PENALTY = 1.0, 4.0


class Move(NamedTuple):
    start: int  # the last position at the old level
    end: int  # the first at the new one

    @property
    def is_step(self) -> bool:
        return self.end == self.start + 1


@dataclass(frozen=True)
class Fit:
    moves: list[Move]
    design: Floats  # the level's column, then one for each move
    sizes: Floats  # one for each column
    residuals: Floats

    @property
    def freedom(self) -> int:
        return len(self.residuals) - len(self.sizes)

    @property
    def squares(self) -> float:
        return max(float(self.residuals @ self.residuals), self.freedom * LEAST_NOISE**2)

    @property
    def noise(self) -> float:
        return math.sqrt(self.squares / self.freedom)

    @property
    def correlation(self) -> float:
        """Of each residual with the next."""
        return float(self.residuals[1:] @ self.residuals[:-1]) / self.squares

    def inflation(self, move: Move) -> float:
        """How much less a move's runs tell than independent runs of the usual noise would."""
        weights = np.linalg.pinv(self.design)[self.moves.index(move) + 1] ** 2
        variances = local_variances(self.residuals)
        noisier = float(np.average(variances, weights=weights) / variances.mean())
        memory = min(max(self.correlation, 0.0), 0.9)
        return max(noisier, 1.0) * (1 + memory) / (1 - memory)


class Search:
    """`values` are logarithms, in order."""

    def __init__(self, values: Floats, drifts: bool = True) -> None:
        self.values = values
        count = len(values)
        steps = np.arange(LEAST_LEVEL, count - LEAST_LEVEL + 1)
        ends = np.unique(np.linspace(0, count - 1, _MOST_DRIFT_ENDS).round().astype(int))
        first, last = np.nonzero((ends[None, :] - ends[:, None] >= _LEAST_DRIFT) & drifts)
        self.starts = np.concatenate([steps - 1, ends[first]])
        self.ends = np.concatenate([steps, ends[last]])
        self.widths = self.ends - self.starts
        self.is_step = self.widths == 1

    def best(self) -> Fit:
        """A drift, once taken, hides a staircase, so steps alone get a search of their own."""
        fit = self._grown()
        if all(move.is_step for move in fit.moves):
            return fit
        return self.steps_only() if self.lead_over_steps(fit) < 0 else fit

    def steps_only(self) -> Fit:
        return Search(self.values, drifts=False)._grown()

    def lead_over_steps(self, fit: Fit) -> float:
        return self._advantage(fit, self.steps_only())

    def _grown(self) -> Fit:
        best = trial = self.fit([])
        while len(trial.moves) < min(len(best.moves) + _LOOK_AHEAD, _MOST_MOVES):
            added = self._best_addition(trial)
            if added is None:
                break
            trial = self._refined([*trial.moves, added])
            if self._advantage(trial, best) > 0:
                best = trial
        return self._pruned(best)

    def fit(self, moves: list[Move]) -> Fit:
        positions = np.arange(len(self.values))
        shapes = [np.clip((positions - start) / (end - start), 0, 1) for start, end in moves]
        design = np.column_stack([np.ones(len(positions)), *shapes])
        sizes = np.linalg.lstsq(design, self.values, rcond=None)[0]
        return Fit(moves, design, sizes, self.values - design @ sizes)

    def without(self, fit: Fit, move: Move) -> Fit:
        return self.fit([other for other in fit.moves if other != move])

    def evidence(self, fit: Fit) -> Floats:
        """For each candidate move, what adding it gains, as chi-squared. -inf where it cannot."""
        basis = np.linalg.qr(fit.design)[0]
        rising = (self.widths + 1) * (2 * self.widths + 1) / (6 * self.widths)
        lengths = rising + len(self.values) - 1 - self.ends
        novel = lengths - (self._products(basis) ** 2).sum(axis=1)
        explained = self._products(fit.residuals[:, None])[:, 0] ** 2 / np.maximum(novel, 1e-6)
        left = np.maximum(fit.residuals @ fit.residuals - explained, 0)
        left = np.maximum(left, (fit.freedom - 1) * LEAST_NOISE**2)
        gain = (fit.freedom - 1.5) * np.log(fit.squares / left)
        return np.where(self._allowed(fit.moves) & (novel > 1e-6), gain, -np.inf)

    def penalty(self, start: NDArray[np.int_] | int, end: NDArray[np.int_] | int) -> Floats:
        count = len(self.values)
        free_ends = 1 * (start > 0) + 1 * (end < count - 1)
        shape = np.where(end - start == 1, 0.0, _DRIFT_PENALTY + _FREE_END_PENALTY * free_ends)
        return _PENALTY + _PENALTY_GROWTH * math.log(count) + shape

    def _products(self, columns: Floats) -> Floats:
        """Each candidate's shape times each column. A drift is the mean of the steps within it."""
        with_steps = np.cumsum(columns[::-1], axis=0)[::-1]
        totals = np.cumsum(with_steps, axis=0)
        return np.asarray((totals[self.ends] - totals[self.starts]) / self.widths[:, None])

    def _allowed(self, moves: list[Move]) -> NDArray[np.bool_]:
        allowed = np.ones(len(self.starts), dtype=bool)
        for move in moves:
            if move.is_step:
                allowed &= ~self.is_step | (np.abs(self.ends - move.end) >= LEAST_LEVEL)
            else:
                allowed &= self.is_step | (self.ends <= move.start) | (self.starts >= move.end)
        return allowed

    def _best_addition(self, fit: Fit) -> Move | None:
        if fit.freedom < 2 * LEAST_LEVEL - 1:
            return None
        worth = self.evidence(fit) - self.penalty(self.starts, self.ends)
        if not np.isfinite(worth).any():
            return None
        return Move(int(self.starts[worth.argmax()]), int(self.ends[worth.argmax()]))

    def _refined(self, moves: list[Move]) -> Fit:
        """Chooses each move again in the light of the others, until none changes."""
        for _ in range(4):
            before = list(moves)
            for index in range(len(moves) if len(moves) > 1 else 0):
                others = self.fit(moves[:index] + moves[index + 1 :])
                moves[index] = self._best_addition(others) or moves[index]
            if moves == before:
                break
        return self.fit(sorted(moves))

    def _advantage(self, fit: Fit, rival: Fit, inflation: float = 1.0) -> float:
        gain = (min(fit.freedom, rival.freedom) - 0.5) * math.log(rival.squares / fit.squares)
        paid = [sum(float(self.penalty(*move)) for move in each.moves) for each in (fit, rival)]
        return gain / inflation - (paid[0] - paid[1])

    def _pruned(self, fit: Fit) -> Fit:
        """Drops the moves that a noisy stretch, or runs that resemble their neighbours, explain."""
        while fit.moves:
            margins = [
                self._advantage(fit, self.without(fit, move), fit.inflation(move))
                for move in fit.moves
            ]
            if min(margins) > 0:
                break
            weakest = fit.moves[int(np.argmin(margins))]
            remaining = [move for move in fit.moves if move != weakest]
            fit = self._refined(remaining)
        return fit
