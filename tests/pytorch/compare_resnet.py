#!/usr/bin/env python3
"""Compares whole training steps of ablate's ResNet, and of its tricks, with a PyTorch model.

    python3 tests/pytorch/compare_resnet.py --build build --device cuda

ablate trains the published recipe on a smaller network for a few steps. From ablate's weights of
each step PyTorch finds the gradients, and from ablate's gradients its SGD finds the next weights.

Exits with 0 if all agree, 1 if not, and 77 without PyTorch or without the device.
"""

import struct
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

# This import exits without PyTorch.
from compare import (
    TEST_COUNT,
    Trace,
    backend_or_skip,
    error,
    make_images,
    parser_for,
    report,
    run_traced,
    slope_error,
    write_cifar,
)

# isort: split
import torch
from reference import Weights, standardise
from torch import Tensor
from torch.nn import functional

WIDTHS, BLOCKS = (16, 32, 64), (2, 1, 1)
STEPS = 4
BATCH_SIZE = 16

# As in compare.py: ReLUs that rounding tips over move gradients, but not their slopes.
TOLERANCES = {
    "gradients": {"cpu": 2e-2, "cuda": 0.25},
    "slopes": {"cpu": 0.25, "cuda": 1},
    "statistics": {"cpu": 1e-3, "cuda": 2e-2},
    "updates": {"cpu": 1e-3, "cuda": 1e-3},
    "logits": {"cpu": 1e-4, "cuda": 1e-2},
}


@dataclass
class ResNet:
    """It shares no code with ablate, but has its names for the weights."""

    weights: Weights
    preactivation: bool
    gated: bool  # by squeeze-excite, and then by a layer scale
    training: bool

    def conv(self, x: Tensor, name: str, stride: int = 1) -> Tensor:
        filters = self.weights[name]
        return functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)

    def norm(self, x: Tensor, scope: str, number: str = "") -> Tensor:
        gain, bias, running = (
            self.weights[f"{scope}.{part}{number}"] for part in ("gain", "bias", "running")
        )
        return functional.batch_norm(x, running[0], running[1], gain, bias, self.training)

    def linear(self, x: Tensor, scope: str) -> Tensor:
        return functional.linear(x, self.weights[f"{scope}.weights"], self.weights[f"{scope}.bias"])

    def branch(self, y: Tensor, scope: str) -> Tensor:
        if not self.gated:
            return y
        hidden = self.linear(y.mean((2, 3)), f"{scope}.squeeze_excite.squeeze").relu()
        gate = self.linear(hidden, f"{scope}.squeeze_excite.excite").sigmoid()
        return y * (gate * self.weights[f"{scope}.layer_scale.gain"])[..., None, None]

    def block(self, x: Tensor, scope: str, stride: int) -> Tensor:
        first, second, shortcut = (f"{scope}.{n}" for n in ("filters", "filters2", "shortcut"))
        if self.preactivation:
            h = self.norm(x, scope).relu()
            y = self.conv(self.norm(self.conv(h, first, stride), scope, "2").relu(), second)
            x = self.conv(h, f"{shortcut}.filters", stride) if stride > 1 else x
            return self.branch(y, scope) + x
        y = self.norm(self.conv(x, first, stride), scope).relu()
        y = self.norm(self.conv(y, second), scope, "2")
        x = self.norm(self.conv(x, f"{shortcut}.filters", stride), shortcut) if stride > 1 else x
        return (self.branch(y, scope) + x).relu()

    def __call__(self, images: Tensor) -> Tensor:
        x = self.conv(images, "stem.filters")
        x = x if self.preactivation else self.norm(x, "stem").relu()
        for stage, count in enumerate(BLOCKS, 1):
            for block in range(1, count + 1):
                x = self.block(x, f"stage{stage}.block{block}", 2 if stage > 1 == block else 1)
        x = self.norm(x, "last").relu() if self.preactivation else x
        return self.linear(x.mean((2, 3)), "head")


def experiment(preactivation: bool, gated: bool) -> str:
    recipes = Path(__file__).resolve().parents[2] / "experiments" / "recipes"
    tricks = "[trick.squeeze_excite]\nreduction = 2\n[trick.layer_scale]\nstart = 0.8\n"
    return f"""
[experiment]
extends = {recipes}/resnet18.ini
[dataset]
train_limit = {2 * BATCH_SIZE}
test_limit = {TEST_COUNT}
[model]
widths = {" ".join(map(str, WIDTHS))}
blocks = {" ".join(map(str, BLOCKS))}
preactivation = {preactivation}
[train]
steps = {STEPS}
batch_size = {BATCH_SIZE}
[trick.cutout]
enabled = true
{tricks if gated else ""}[trick.trace]
"""


def batch_of(trace: Trace, step: int, pixels: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """As torchvision pads, crops and flips, and as the Cutout of DeVries and Taylor then masks."""
    views = list(struct.iter_unpack("ihh?15x4h", (trace.folder / f"views-{step}").read_bytes()))
    images = []
    for index, down, right, mirror, top, left, height, width in views:
        image = functional.pad(pixels[index], (4, 4, 4, 4))[:, 4 + down :, 4 + right :][:, :32, :32]
        image = standardise(image.flip(-1) if mirror else image)
        image[:, max(top, 0) : top + height, max(left, 0) : left + width] = 0
        images.append(image)
    return torch.stack(images), labels[[index for index, *_ in views]]


def replay(
    trace: Trace, kind: tuple[bool, bool], pixels: Tensor, labels: Tensor
) -> Iterator[tuple[str, float, str]]:
    """Yields the kind of each comparison, its error, and its place."""
    before = trace.tensors("weights", 0)
    weights = {
        name: value.clone().requires_grad_("running" not in name) for name, value in before.items()
    }
    trained = {name: value for name, value in weights.items() if value.requires_grad}
    optimizer = torch.optim.SGD(trained.values(), 0.1, 0.9, weight_decay=5e-4, nesterov=True)
    drops = [int(share * STEPS) for share in (0.3, 0.6, 0.8)]
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, drops, 0.2)
    for step in range(STEPS):
        images, targets = batch_of(trace, step, pixels[TEST_COUNT:], labels[TEST_COUNT:])
        loss = functional.cross_entropy(ResNet(weights, *kind, training=True)(images), targets)
        grads, after = trace.tensors("grads", step), trace.tensors("weights", step + 1)
        for name, expected in zip(
            trained, torch.autograd.grad(loss, [*trained.values()]), strict=True
        ):
            yield "gradients", error(grads[name], expected), f"{name}, step {step}"
            yield "slopes", slope_error(grads[name], expected), f"{name}, step {step}"
            trained[name].grad = grads[name].clone()
        optimizer.step()
        schedule.step()
        for name, value in weights.items():
            scale = (value.detach() - before[name]).norm() + 1e-3 * before[name].norm()
            distance = float((after[name] - value.detach()).norm() / scale)
            yield "updates" if name in trained else "statistics", distance, f"{name}, step {step}"
            value.detach().copy_(after[name])
        before = after
    expected = ResNet(before, *kind, training=False)(standardise(pixels[:TEST_COUNT]))
    yield "logits", error(trace.floats("logits", STEPS).view(TEST_COUNT, 10), expected), "test"


def main() -> int:
    arguments = parser_for(__doc__).parse_args()
    backend = backend_or_skip(arguments)
    torch.set_num_threads(1)  # faster, at this size
    pixels, labels = make_images(TEST_COUNT + 2 * BATCH_SIZE)
    kinds = {"plain": (False, False), "preactivation": (True, False), "gated": (False, True)}
    agreed = True
    with tempfile.TemporaryDirectory() as root:
        write_cifar(Path(root) / "cifar-10-batches-bin", pixels, labels)
        for name, kind in kinds.items():
            print(f"{name} on {arguments.device}, PyTorch {torch.__version__}:", flush=True)
            run_traced(arguments, experiment(*kind), Path(root) / name)
            results = replay(Trace(Path(root) / name), kind, pixels, labels)
            agreed = report(list(results), TOLERANCES, backend) and agreed
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
