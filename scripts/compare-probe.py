#!/usr/bin/env python3
"""Compares the figures of `ablate probe` with PyTorch's, at the same sizes and durations.

Usage: scripts/compare-probe.py RECORD

RECORD is what `ablate probe --device cuda:0 --format json` has just printed on this machine.
Exits with 1 if a figure is missing, or more than 10% from PyTorch's.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import torch

TOLERANCE = 0.10
TIMINGS = 3
PRODUCTS_BETWEEN_WAITS = 32


def matmul_tflops(method: dict[str, Any]) -> float:
    side = method["matmul_side"]
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}[method["matmul_format"]]
    a, b, out = (torch.randn(side, side, device="cuda", dtype=dtype) for _ in range(3))
    for _ in range(2):
        torch.matmul(a, b, out=out)
    torch.cuda.synchronize()
    start, products = time.perf_counter(), 0
    while time.perf_counter() - start < method["matmul_s"]:
        for _ in range(PRODUCTS_BETWEEN_WAITS):
            torch.matmul(a, b, out=out)
        torch.cuda.synchronize()
        products += PRODUCTS_BETWEEN_WAITS
    return float(2 * side**3 * products / (time.perf_counter() - start) / 1e12)


def copy_gb_s(target: torch.Tensor, source: torch.Tensor, copies: int) -> float:
    """The median of several timings, after one that is thrown away."""
    seconds = []
    for _ in range(1 + TIMINGS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(copies):
            target.copy_(source, non_blocking=True)
        end.record()
        end.synchronize()
        seconds.append(start.elapsed_time(end) / 1000)
    return float(source.nbytes * copies / statistics.median(seconds[1:]) / 1e9)


def measure(method: dict[str, Any]) -> dict[str, float]:
    copies = method["copies"]
    small = torch.rand(method["transfer_bytes"] // 4, device="cuda")
    pinned = torch.empty(small.shape, pin_memory=True)
    large = torch.rand(method["memory_bytes"] // 4, device="cuda")
    return {
        "device_to_host_gb_s": copy_gb_s(pinned, small, copies),
        "host_to_device_gb_s": copy_gb_s(small, pinned, copies),
        "memory_gb_s": 2 * copy_gb_s(torch.empty_like(large), large, copies),
        "matmul_tflops": matmul_tflops(method),
    }


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    record = json.loads(Path(sys.argv[1]).read_text())
    ours = record["devices"][0]
    print(f"{ours['name']}, PyTorch {torch.__version__}")
    print(f"{'figure':22}{'probe':>10}{'PyTorch':>10}{'ratio':>8}")
    agree = True
    for name, theirs in measure(record["method"]).items():
        figure = ours[name] or float("nan")
        close = abs(figure / theirs - 1) <= TOLERANCE
        agree = agree and close
        print(f"{name:22}{figure:10.1f}{theirs:10.1f}{figure / theirs:8.3f}", "" if close else "!")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
