#!/usr/bin/env python3
"""Prints reference.json: seeded samples, and what SciPy makes of them."""

import json
from typing import Any

import numpy as np
from scipy import stats

# n of a, n of b, mean, effect, SD of a, SD of b
SHAPES = [
    (2, 2, 94.0, 0.3, 0.12, 0.12),
    (3, 3, 94.0, -0.1, 0.12, 0.2),
    (5, 5, 0.41, 0.002, 0.003, 0.003),
    (20, 20, 94.0, -0.8, 0.12, 0.15),
    (8, 8, 1e9, 5.0, 10.0, 10.0),
    (6, 6, 3e-9, 1e-10, 1e-10, 2e-10),
    (4, 12, 80.0, 1.0, 3.0, 0.1),
    (15, 2, -5.0, 0.0, 1.0, 1.0),
]


def estimate(value: float, se: float, df: float, p: float) -> dict[str, float]:
    low, high = stats.t.interval(0.95, df, loc=value, scale=se)
    return {"value": value, "se": se, "ci_low": low, "ci_high": high, "p": p}


def case(a: list[float], b: list[float], target: float) -> dict[str, Any]:
    var_a, var_b = stats.sem(a) ** 2, stats.sem(b) ** 2
    df = (var_a + var_b) ** 2 / (var_a**2 / (len(a) - 1) + var_b**2 / (len(b) - 1))
    welch_p = stats.ttest_ind(a, b, equal_var=False).pvalue
    result = {
        "a": a,
        "b": b,
        "mean": np.mean(a),
        "sd": stats.tstd(a),
        "median": np.median(a),
        "target": target,
        "p_above": stats.ttest_1samp(a, target, alternative="greater").pvalue,
        "p_below": stats.ttest_1samp(a, target, alternative="less").pvalue,
        "welch": estimate(float(np.mean(a) - np.mean(b)), (var_a + var_b) ** 0.5, df, welch_p),
    }
    if len(a) == len(b):
        gaps = np.subtract(a, b)
        paired_p = stats.ttest_rel(a, b).pvalue
        result["paired"] = estimate(float(np.mean(gaps)), stats.sem(gaps), len(a) - 1, paired_p)
    return result


def main() -> None:
    random = np.random.default_rng(0)
    lines = []
    for n_a, n_b, mean, effect, sd_a, sd_b in SHAPES:
        a = [float(f"{x:.11g}") for x in random.normal(mean + effect, sd_a, n_a)]
        b = [float(f"{x:.11g}") for x in random.normal(mean, sd_b, n_b)]
        lines.append(json.dumps(case(a, b, mean)))
    print("[\n" + ",\n".join(lines) + "\n]")


if __name__ == "__main__":
    main()
