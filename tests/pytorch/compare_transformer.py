#!/usr/bin/env python3
"""Compares whole training steps of ablate's transformer with the PyTorch model in transformer.py.

    python3 tests/pytorch/compare_transformer.py --build build --device cuda

ablate trains for a few steps, alone and as packed workers that mix their weights. PyTorch finds
each step's gradients from ablate's weights of that step. It also trains freely from the same first
weights, with its own clipping and AdamW and the workers in turn, up to the test loss. A third
training has the tricks that change the architecture, and is compared step by step.

Exits with 0 if all agree, 1 if not, and 77 without PyTorch or without the device.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

# This import exits without PyTorch.
from compare import Trace, backend_or_skip, error, parser_for, report, run_traced, slope_error

# isort: split
import torch
from torch import Tensor
from transformer import Shape, Transformer, adamw, loss_with_tricks

SHAPE = Shape(vocabulary=257, context=80, width=96, depth=2, heads=3, mlp_width=200)
STEPS = 5
BATCH_SIZE = 6
TEST_COUNT = 7
LR = 0.002
CAP = 0.5  # so low that it matters in the first steps
TRICKS = f"""mlp = relu2
tied = false
[trick.qk_norm]
[trick.value_residual]
[trick.embedding_shortcut]
start = 0.3
[trick.logit_cap]
cap = {CAP}"""

# Errors are |ablate - PyTorch| / |PyTorch|, the worst of any tensor and step. Adam takes a full
# step even where a gradient is below its rounding error, so free runs drift further apart.
TOLERANCES = {
    "gradients": {"cpu": 1e-4, "cuda": 5e-2},
    "slopes": {"cpu": 0.25, "cuda": 1},
    "free change": {"cpu": 1e-3, "cuda": 0.15},
    "free loss": {"cpu": 1e-5, "cuda": 2e-3},
}


def sequences(first: int, count: int) -> Tensor:
    """Those of tests/transformer/counting.h."""
    numbers = torch.arange(first, first + count)[:, None]
    steps = 1 + numbers.div(2, rounding_mode="floor") % 2
    return (numbers * 7919 + torch.arange(SHAPE.context + 1) * steps) % SHAPE.vocabulary


def experiment(workers: int, changes: str = "") -> str:
    optimizers = "".join(
        f"[optimizer.{group}]\nname = adamw\nlr = {LR}\nbeta2 = 0.98\nweight_decay = {decay}\n"
        "schedule = constant\n"
        for group, decay in [("hidden", 0.1), ("embedding", 0.1), ("gains", 0)]
    )
    return f"""
[dataset]
name = counting
vocabulary = {SHAPE.vocabulary}
context = {SHAPE.context}
[model]
name = transformer
width = {SHAPE.width}
depth = {SHAPE.depth}
heads = {SHAPE.heads}
mlp_width = {SHAPE.mlp_width}
{changes}
[train]
steps = {STEPS}
batch_size = {BATCH_SIZE}
workers = {workers}
[trick.grad_clip]
[trick.mixing]
{optimizers}[trick.token_trace]
"""


def model_of(weights: dict[str, Tensor]) -> Transformer:
    model = Transformer(SHAPE)
    model.load_state_dict(weights)
    return model


def mix(models: list[Transformer]) -> None:
    with torch.no_grad():
        for alike in zip(*(model.parameters() for model in models), strict=True):
            mean = torch.stack(alike).mean(0)
            for parameter in alike:
                parameter.copy_(mean)


def replay(trace: Trace, workers: int, loss: float) -> Iterator[tuple[str, float, str]]:
    """Yields the kind of each comparison, its error, and its place."""
    first = trace.tensors("weights", 0)
    free = [model_of(first) for _ in range(workers)]
    optimizers = [adamw(model, LR) for model in free]
    for step in range(STEPS):
        for worker, model in enumerate(free):
            tokens = sequences(step * BATCH_SIZE, BATCH_SIZE)[worker::workers]
            guided = model_of(trace.tensors("weights", step, worker))
            guided(tokens).backward()
            grads = trace.tensors("grads", step, worker)
            for name, parameter in guided.named_parameters():
                place = f"{name}, worker {worker}, step {step}"
                yield "gradients", error(grads[name], parameter.grad), place
                yield "slopes", slope_error(grads[name], parameter.grad), place
            model(tokens).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        mix(free)
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()

    for worker, model in enumerate(free):
        last = trace.tensors("weights", STEPS, worker)
        for name, expected in model.state_dict().items():
            changes = last[name] - first[name], expected - first[name]
            yield "free change", error(*changes), f"{name}, worker {worker}"
    mix(free)
    yield "free loss", abs(loss / free[0](sequences(0, TEST_COUNT)).item() - 1), "test"


def replay_tricks(trace: Trace, loss: float) -> Iterator[tuple[str, float, str]]:
    for step in range(STEPS):
        weights = {n: w.clone().requires_grad_() for n, w in trace.tensors("weights", step).items()}
        tokens = sequences(step * BATCH_SIZE, BATCH_SIZE)
        step_loss = loss_with_tricks(weights, SHAPE, tokens, CAP)
        expected = dict(
            zip(weights, torch.autograd.grad(step_loss, [*weights.values()]), strict=True)
        )
        grads = trace.tensors("grads", step)
        # A single number's gradient may be small by chance, so those are judged together.
        scalars = [name for name in weights if weights[name].numel() == 1]
        for tensors in (grads, expected):
            tensors["scalars"] = torch.cat([tensors.pop(name) for name in scalars])
        for name, grad in expected.items():
            yield "gradients", error(grads[name], grad), f"{name}, step {step}"
            yield "slopes", slope_error(grads[name], grad), f"{name}, step {step}"
    last = loss_with_tricks(trace.tensors("weights", STEPS), SHAPE, sequences(0, TEST_COUNT), CAP)
    yield "free loss", abs(loss / last.item() - 1), "test"


def main() -> int:
    arguments = parser_for(__doc__).parse_args()
    backend = backend_or_skip(arguments)
    torch.set_num_threads(1)  # faster, at this size
    agreed = True
    with tempfile.TemporaryDirectory() as name:
        for workers in (1, 3):
            print(f"workers = {workers} on {arguments.device}, PyTorch {torch.__version__}:")
            folder = Path(name) / f"workers-{workers}"
            metrics = run_traced(arguments, experiment(workers), folder)
            results = replay(Trace(folder), workers, float(metrics["loss"]))
            agreed = report(list(results), TOLERANCES, backend) and agreed
        print("with tricks:")
        folder = Path(name) / "tricks"
        metrics = run_traced(arguments, experiment(1, TRICKS), folder)
        results = replay_tricks(Trace(folder), float(metrics["loss"]))
        agreed = report(list(results), TOLERANCES, backend) and agreed
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
