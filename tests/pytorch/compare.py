#!/usr/bin/env python3
"""Compares whole training steps of ablate with the PyTorch model in reference.py.

    python3 tests/pytorch/compare.py --build build --device cuda

ablate trains each shipped recipe for a few steps on made-up images, and the trace trick writes
down what happens. PyTorch replays that on the CPU in fp32, in two ways:

- step by step, from ablate's weights of that step, so that rounding cannot pile up. The optimizer
  gets ablate's gradients, so that a fault shows in the part that has it;
- freely, from the same first weights to the last predictions.

Exits with 0 if all agree, 1 if not, and 77 without PyTorch or without the device.
"""

import argparse
import csv
import os
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

SKIPPED = 77
try:
    import torch
except (ImportError, OSError) as problem:
    print(f"skipped: PyTorch does not load: {problem}")
    sys.exit(SKIPPED)

from reference import RECIPES, Learner, Recipe, Weights, predict, standardise, view  # noqa: E402
from torch import Tensor  # noqa: E402

# Enough to pass the warm-up (2 steps), a lookahead (after 5) and the stem's freezing (after 6).
STEPS = 9
STEPS_PER_EPOCH = 2
TEST_COUNT = 40

# Errors are |ablate - PyTorch| / |PyTorch|, the worst of any tensor and step. With 16-bit
# activations a maximum changes hands now and then, which moves gradients by a tenth: rounding
# PyTorch's own activations does as much. Left to run, Muon magnifies even fp32's rounding to 3%.
# So that these cannot hide a wrong scale, slopes are checked too, as shares of their leeway.
TOLERANCES = {
    "whitening": {"cpu": 1e-3, "cuda": 1e-2},
    "gradients": {"cpu": 2e-2, "cuda": 0.25},
    "slopes": {"cpu": 0.25, "cuda": 1},
    "statistics": {"cpu": 1e-3, "cuda": 2e-2},
    "updates": {"cpu": 1e-3, "cuda": 5e-2},
    "logits": {"cpu": 1e-4, "cuda": 1e-2},
    "free, sgd": {"cpu": 5e-3, "cuda": 5e-2},
    "free, muon": {"cpu": 0.15, "cuda": 0.3},
}


class Trace:
    """The files that trace.c wrote."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.layout = [line.split() for line in (folder / "layout-0").read_text().splitlines()]

    def floats(self, name: str, step: int) -> Tensor:
        content = bytearray((self.folder / f"{name}-{step}").read_bytes())
        return torch.frombuffer(content, dtype=torch.float32)

    def tensors(self, kind: str, step: int, worker: int = 0) -> Weights:
        flat = self.floats(kind, step)
        found = {}
        for name, offset, *sides in self.layout:
            shape = torch.Size(int(side) for side in sides)
            if int(offset) < len(flat):  # untrained parameters have no gradient
                value = flat[int(offset) + worker * shape.numel() :][: shape.numel()].view(shape)
                found[name] = value.permute(0, 3, 1, 2).contiguous() if len(shape) == 4 else value
        return found

    def batch(self, step: int, images: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        views = list(struct.iter_unpack("ihh?23x", (self.folder / f"views-{step}").read_bytes()))
        seen = [view(images[index : index + 1], *edits) for index, *edits in views]
        return torch.cat(seen), labels[[index for index, *_ in views]]


def make_images(count: int) -> tuple[Tensor, Tensor]:
    """Smooth blobs, some the class's and some the image's own, with a little noise."""
    torch.manual_seed(0)
    labels = torch.randint(10, (count,))
    coarse = torch.randn(10, 3, 5, 5)[labels] + torch.randn(count, 3, 5, 5)
    smooth = torch.nn.functional.interpolate(coarse, size=32, mode="bicubic")
    pixels = 120 + 40 * smooth + 10 * torch.randn(count, 3, 32, 32)
    return pixels.clamp(0, 255).to(torch.uint8), labels


def write_cifar(folder: Path, pixels: Tensor, labels: Tensor) -> None:
    """Each file starts with these records, and is otherwise a hole."""
    records = torch.cat([labels.to(torch.uint8)[:, None], pixels.flatten(1)], 1)
    folder.mkdir()
    names = [f"data_batch_{number}.bin" for number in range(1, 6)] + ["test_batch.bin"]
    for name, rows in zip(names, [records[TEST_COUNT:], *[records[:TEST_COUNT]] * 5], strict=True):
        with (folder / name).open("wb") as file:
            file.write(bytes(rows.flatten().tolist()))
            file.truncate(10_000 * 3073)


def run_traced(arguments: argparse.Namespace, text: str, folder: Path) -> dict[str, str]:
    """Runs a trial, and returns its metrics. `text` ends with the section of a trace, which goes to
    this new folder. Data sets lie beside the folder."""
    folder.mkdir()
    experiment = folder.with_name(f"traced-{folder.name}.ini")
    experiment.write_text(f"{text}folder = {folder.name}\n")
    build: Path = arguments.build.resolve()
    flags = ["--device", arguments.device, "--format", "csv"]
    flags += ["--kernels", arguments.kernels] if arguments.kernels else []
    ended = subprocess.run(
        [build / "ablate", "trial", experiment, *flags],
        env=os.environ
        | {"ABLATE_DATA": str(folder.parent), "ABLATE_OFFLINE": "1"}
        | {"ABLATE_PLUGIN_PATH": f"{build}/tests/pytorch:{build}/tests/transformer"},
        capture_output=True,
        text=True,
        check=False,
    )
    if ended.returncode != 0:
        sys.exit(f"ablate trial failed:\n{ended.stderr}")
    return next(csv.DictReader(ended.stdout.splitlines()))


def run_ablate(arguments: argparse.Namespace, recipe: Recipe, folder: Path) -> Trace:
    recipes = Path(__file__).resolve().parents[2] / "experiments" / "recipes"
    text = f"""
[experiment]
extends = {recipes / recipe.name}.ini
[dataset]
train_limit = {STEPS_PER_EPOCH * arguments.batch_size}
test_limit = {TEST_COUNT}
[train]
steps = {STEPS}
batch_size = {arguments.batch_size}
[trick.trace]
"""
    run_traced(arguments, text, folder / recipe.name)
    return Trace(folder / recipe.name)


def has_gpu(build: Path) -> bool:
    built = (build / "plugins" / "backends" / "cuda.so").exists()
    return built and Path("/dev/nvidiactl").exists()


def error(found: Tensor, expected: Tensor) -> float:
    return float((found - expected).norm() / expected.norm())


def slope_error(found: Tensor, expected: Tensor) -> float:
    """How far the slope of one against the other is from 1; see tests/support/slope.h."""
    slope = float((found * expected).sum() / expected.square().sum())
    scatter = float((found - slope * expected).norm() / expected.norm())
    leeway: float = 0.02 + 3 * scatter / min(expected.numel(), 256) ** 0.5
    return abs(slope - 1) / (leeway + (scatter**2 if slope < 1 else 0))


def whitening_error(filters: Tensor, images: Tensor) -> float:
    """Signs, and the basis among equal eigenvalues, are free; F'F is not."""
    patches = torch.nn.functional.unfold(images[:5000], 2).transpose(1, 2).reshape(-1, 12).double()
    moments = patches.T @ patches / len(patches)
    rows = filters.flatten(1).double()
    inverse = torch.linalg.inv(moments + 5e-4 * torch.eye(12))
    return max(error(rows.T @ rows, 2 * inverse), error(rows[12:], -rows[:12]))


def replay(
    recipe: Recipe, trace: Trace, images: Tensor, labels: Tensor, batch_size: int
) -> Iterator[tuple[str, float, str]]:
    """Yields the kind of each comparison, its error, and its place."""
    test, train, train_labels = images[:TEST_COUNT], images[TEST_COUNT:], labels[TEST_COUNT:]
    before = trace.tensors("weights", 0)
    yield "whitening", whitening_error(before["stem.filters"], train), "stem.filters"

    guided, free = (Learner(recipe, before, batch_size, STEPS, STEPS_PER_EPOCH) for _ in range(2))
    for step in range(STEPS):
        batch = trace.batch(step, train, train_labels)
        free.update(step, free.gradients(step, *batch))

        grads, after = trace.tensors("grads", step), trace.tensors("weights", step + 1)
        guided.load(before)
        for name, expected in guided.gradients(step, *batch).items():
            yield "gradients", error(grads[name], expected), f"{name}, step {step}"
            yield "slopes", slope_error(grads[name], expected), f"{name}, step {step}"
        guided.update(step, grads)
        for name, expected in guided.weights.items():
            # Against the size of the change; for weights that stay, against their last digits.
            scale = (expected - before[name]).norm() + 1e-3 * before[name].norm()
            kind = "statistics" if name.endswith("running") else "updates"
            yield kind, ((after[name] - expected).norm() / scale).item(), f"{name}, step {step}"
        before = after

    logits = trace.floats("logits", STEPS).view(TEST_COUNT, 10)
    yield "logits", error(logits, predict(recipe, before, test)), "with tta"
    kind = "free, muon" if recipe.muon else "free, sgd"
    yield kind, error(logits, predict(recipe, free.weights, test)), "logits with tta"


def report(
    results: list[tuple[str, float, str]], tolerances: dict[str, dict[str, float]], backend: str
) -> bool:
    agreed = True
    for kind in dict.fromkeys(name for name, _, _ in results):
        tolerance = tolerances[kind][backend]
        errors = [(value, place) for name, value, place in results if name == kind]
        # NaN is not below any tolerance.
        failures = [entry for entry in errors if not entry[0] <= tolerance]
        worst, place = max(failures or errors)
        verdict = "FAILED" if failures else "ok"
        print(f"  {kind:<12} {worst:8.1e}  of {tolerance:<6g}  {verdict:<7}{place}")
        agreed = agreed and not failures
    return agreed


def parser_for(manual: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=manual.splitlines()[0])
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build tree")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:ID")
    parser.add_argument("--kernels", help="force a kernel path")
    return parser


def backend_or_skip(arguments: argparse.Namespace) -> str:
    backend: str = arguments.device.partition(":")[0]
    if backend == "cuda" and not has_gpu(arguments.build):
        print("skipped: no GPU, or no CUDA back end in this build")
        sys.exit(SKIPPED)
    return backend


def main() -> int:
    parser = parser_for(__doc__)
    parser.add_argument("--batch-size", type=int, default=24, help="at most 5000")
    arguments = parser.parse_args()
    backend = backend_or_skip(arguments)
    pixels, labels = make_images(TEST_COUNT + STEPS_PER_EPOCH * arguments.batch_size)
    agreed = True
    with tempfile.TemporaryDirectory() as name:
        write_cifar(Path(name) / "cifar-10-batches-bin", pixels, labels)
        for recipe in RECIPES:
            print(f"{recipe.name} on {arguments.device}, PyTorch {torch.__version__}:", flush=True)
            trace = run_ablate(arguments, recipe, Path(name))
            results = replay(recipe, trace, standardise(pixels), labels, arguments.batch_size)
            agreed = report(list(results), TOLERANCES, backend) and agreed
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
