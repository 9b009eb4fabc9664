"""Writes cutmix.json: what torchvision 0.28.0's CutMix makes of one batch, in each of 50 steps.

It is given the random numbers that ablate draws for seed 0. test_tricks.c has the same batch.
"""

import itertools
import json
import math
from pathlib import Path
from unittest import mock

import torch
from torchvision.transforms import v2

STEPS, BATCH, HEIGHT, WIDTH, CLASSES = 50, 4, 12, 15, 3
ALPHA = 0.7


def mix(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def bits(key: int, i: int) -> int:
    return mix(key ^ mix((i + 1) * 0x9E3779B97F4A7C15 % 2**64))


def positive(key: int, i: int) -> float:
    return 1 - (bits(key, i) >> 40) / 2**24


def gamma(key: int) -> float:
    d = ALPHA + 2 / 3
    for i in itertools.count(1, 2):
        radius, turn = (bits(key, i) >> 40) + 1, bits(key, i) % 2**24
        x = math.sqrt(-2 * math.log(radius / 2**24)) * math.cos(math.tau * turn / 2**24)
        v = (1 + x / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(positive(key, i + 1)) < x * x / 2 + d * (1 - v + math.log(v)):
            break
    return float(d * v * positive(key, 0) ** (1 / ALPHA))


def blend(step: int) -> list[float]:
    """A weighted sum of each image, and then the targets."""
    key = bits(0, 0)
    for i in (*b"cutmix", step):
        key = bits(key, i)
    own, other = gamma(bits(key, 0)), gamma(bits(key, 1))
    centre = [torch.tensor([(bits(key, i) >> 32) * n >> 32]) for i, n in ((4, WIDTH), (3, HEIGHT))]
    places = torch.arange(BATCH * HEIGHT * WIDTH * 3).reshape(BATCH, HEIGHT, WIDTH, 3)
    images = (places % 101).double().permute(0, 3, 1, 2)
    labels = torch.arange(BATCH) % CLASSES
    cutmix = v2.CutMix(alpha=ALPHA, num_classes=CLASSES)
    with (
        mock.patch("torch.randint", side_effect=centre),
        mock.patch("torch.distributions.Beta.sample", return_value=other / (own + other)),
    ):
        # Its partner is the image before, and ours the one after.
        images, targets = (x.flip(0) for x in cutmix(images.flip(0), labels.flip(0)))
    sums = (images.permute(0, 2, 3, 1) * (1 + places % 97)).sum((1, 2, 3))
    return [round(x, 6) for x in sums.tolist() + targets.flatten().tolist()]


if __name__ == "__main__":
    lines = [json.dumps(blend(step), separators=(",", ":")) for step in range(STEPS)]
    Path(__file__).with_name("cutmix.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
