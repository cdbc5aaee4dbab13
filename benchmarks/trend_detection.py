"""How often `kptiprof trend` is right about simulated series. Prints the table in docs/accuracy.md.

Usage: python benchmarks/trend_detection.py [SERIES_PER_CELL]
"""

import sys

import numpy as np

from kptiprof.analysis.results.trend.detect import detect

NOISE = 0.02
LENGTHS = (12, 20, 40, 100)


def noisy(rng, levels):
    return levels * (1 + NOISE * rng.normal(size=len(levels)))


def found_steps(series, planted):
    """Exactly the planted steps, each to within two runs, and nothing else."""
    shifts = detect(series).shifts
    return len(shifts) == len(planted) and all(
        shift.kind == "step" and abs(shift.end - position) <= 2
        for shift, position in zip(shifts, planted, strict=True)
    )


def flat(rng, runs):
    return not detect(noisy(rng, np.ones(runs))).shifts


def flat_with_slow_runs(rng, runs):
    return not detect(noisy(rng, np.where(rng.random(runs) < 0.05, 0.7, 1))).shifts


def flat_but_correlated(rng, runs):
    noise = rng.normal(size=runs)
    for run in range(1, runs):
        noise[run] = 0.5 * noise[run - 1] + np.sqrt(0.75) * noise[run]
    return not detect(1 + NOISE * noise).shifts


def flat_but_noisier(rng, runs):
    spread = np.where(np.arange(runs) < runs // 2, NOISE, 3 * NOISE)
    return not detect(1 + spread * rng.normal(size=runs)).shifts


def step(rng, runs):
    position = rng.integers(runs // 4, runs - runs // 4 + 1)
    return found_steps(noisy(rng, np.where(np.arange(runs) < position, 1, 0.95)), [position])


def dip(rng, runs):
    levels = np.ones(runs)
    levels[runs // 3 : 2 * runs // 3] = 0.9
    return found_steps(noisy(rng, levels), [runs // 3, 2 * runs // 3])


def stairs(rng, runs):
    planted = [runs // 3, 2 * runs // 3]
    return found_steps(noisy(rng, 0.95 ** np.digitize(np.arange(runs), planted)), planted)


def drift(rng, runs):
    shifts = detect(noisy(rng, np.linspace(1, 0.9, runs))).shifts
    return [shift.kind for shift in shifts] == ["drift"]


CASES = {
    "Flat: nothing reported": flat,
    "Flat, one run in 20 is 30% slow: nothing reported": flat_with_slow_runs,
    "Flat, neighbours correlated by 0.5: nothing reported": flat_but_correlated,
    "Flat, noise triples halfway: nothing reported": flat_but_noisier,
    "5% step in the middle half: that step alone, within two runs": step,
    "10% dip over the middle third: both steps, within two runs": dip,
    "Two 5% steps down: both, within two runs": stairs,
    "10% drift from first to last: one drift and no step": drift,
}


def main(series):
    print("| Series and right answer | " + " | ".join(f"{runs} runs" for runs in LENGTHS) + " |")
    print("| --- |" + " ---: |" * len(LENGTHS))
    for name, case in CASES.items():
        rng = np.random.default_rng(1)
        rates = (np.mean([case(rng, runs) for _ in range(series)]) for runs in LENGTHS)
        print(f"| {name} | " + " | ".join(f"{rate:.1%}" for rate in rates) + " |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)
