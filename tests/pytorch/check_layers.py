#!/usr/bin/env python3
"""Compares the CPU back end's layers with PyTorch's, on the small networks of tests/graph.

    python3 tests/pytorch/check_layers.py --build build

Other back ends are tested against the CPU's, so this anchors them all. It compares the logits, the
losses, the running statistics and the gradients of a training pass, and an evaluation.

Exits with 0 if all agree, 1 if not, and 77 without PyTorch.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

# This import exits without PyTorch.
from compare import parser_for, report

# isort: split
import torch
from torch import Tensor
from torch.nn import functional

Json = dict[str, Any]
WORD = 2**64
TOLERANCES = {"values": {"cpu": 1e-4}, "gradients": {"cpu": 1e-3}}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "silu": functional.silu,
    "relu": functional.relu,
    "relu2": lambda x: functional.relu(x).square(),
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}


def mix(bits: int) -> int:
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % WORD
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % WORD
    return bits ^ bits >> 31


def dropout(layer: Json, x: Tensor, first_example: int) -> Tensor:
    """With the draws of ablate_dropout_keeps."""
    shape = torch.Size([len(x), 1, 1, 1]) if layer["per_example"] else x.shape
    first = first_example * shape.numel() // len(x)
    draws = [
        mix(layer["key"] % WORD ^ mix((i // 4 + 1) * 0x9E3779B97F4A7C15 % WORD)) >> 16 * (i % 4)
        for i in range(first, first + shape.numel())
    ]
    keeps = torch.tensor([draw % 65536 >= layer["rate"] * 65536 for draw in draws])
    rate: float = layer["rate"]
    return x * keeps.view(shape) / (1 - rate)


def on_planes(layer: Json, x: Tensor, params: list[Any], training: bool) -> Tensor:
    """The layers for which PyTorch has the channels before the positions."""
    weights, bias, running = params
    kind, side, groups = layer["kind"], layer["side"], layer["groups"]
    window = (side, layer["stride"], layer["padding"]) if side else (x.shape[2:],)
    if kind == "conv":
        filters = weights.view(layer["shape"][2], side, side, -1).permute(0, 3, 1, 2)
        return functional.conv2d(x, filters, bias, *window[1:], groups=groups)
    if kind == "batch_norm":
        mean, variance = running.view(2, -1)
        momentum = 1 - layer["keep"]
        return functional.batch_norm(
            x, mean, variance, weights, bias, training, momentum, layer["epsilon"]
        )
    if kind == "group_norm":
        return functional.group_norm(x, groups, weights, bias, layer["epsilon"])
    pool = functional.max_pool2d if kind == "max_pool" else functional.avg_pool2d
    pooled: Tensor = pool(x, *window)
    return pooled


def in_heads(layer: Json, inputs: list[Tensor], causal: bool) -> Tensor:
    """The layers that treat each run of a position's channels by itself."""
    x, y, z = (
        value.flatten(1, 2).unflatten(-1, (layer["groups"], -1)).transpose(1, 2)
        for value in (inputs if layer["kind"] == "attention" else inputs[:1] * 3)
    )
    positions, width = x.shape[2:]
    if layer["kind"] == "attention":
        scores = x @ y.mT / width**0.5
        hidden = torch.full_like(scores, -torch.inf).triu(1) if causal else 0
        x = (scores + hidden).softmax(-1) @ z
    elif layer["kind"] == "rope":
        rates = layer["base"] ** -(torch.arange(width // 2).double() / (width // 2))
        turned = (
            torch.complex(*x.chunk(2, -1)) * (1j * torch.arange(positions)[:, None] * rates).exp()
        )
        x = torch.cat([turned.real, turned.imag], -1)
    elif layer["kind"] == "layer_norm":
        x = functional.layer_norm(x, [width], eps=layer["epsilon"])
    else:
        x = x * torch.rsqrt(x.square().mean(-1, keepdim=True) + layer["epsilon"])
    return x.transpose(1, 2).reshape(inputs[0].shape)


def forward(case: Json, params: dict[str, Tensor], x: Tensor, first: int, training: bool) -> Tensor:
    """Values are [example][y][x][channel]. Returns the logits."""
    values = [x]
    for layer in case["layers"][1:-1]:
        kind, inputs = layer["kind"], [values[i] for i in layer["inputs"]]
        own: list[Any] = [params.get(layer[part]) for part in ("weights", "bias", "running")]
        x, (weights, bias, _) = inputs[0], own
        if kind in ("conv", "batch_norm", "group_norm", "max_pool", "mean_pool"):
            x = on_planes(layer, x.permute(0, 3, 1, 2).contiguous(), own, training)
            x = x.permute(0, 2, 3, 1)
        elif kind in ("layer_norm", "rms_norm", "rope", "attention"):
            x = in_heads(layer, inputs, case["on_tokens"])
            x = x * (1 if weights is None else weights) + (0 if bias is None else bias)
        elif kind == "param":
            x = weights.view(1, *layer["shape"])
        elif kind == "linear":
            x = functional.linear(x, weights.view(layer["shape"][2], -1), bias)
        elif kind == "embedding":
            x = weights.view(-1, layer["shape"][2])[x[..., 0]]
        elif kind == "add":
            x = x + inputs[1]
        elif kind in ("multiply", "custom"):  # see tests/graph/words.c
            x = x * inputs[1]
        elif kind == "scale":
            x = layer["factor"] * x + layer["offset"]
        elif kind == "dropout":
            x = dropout(layer, x, first) if training else x
        elif kind == "flatten":
            x = x.reshape(len(x), 1, 1, -1)
        else:
            x = ACTIVATIONS[kind](x)
        values.append(x)
    return values[-1]


def run(case: Json, replica: int, replicas: int, training: bool) -> dict[str, Tensor]:
    """What tests/graph calls the outputs of a pass, for one replica's share of the examples."""
    before = {
        name: torch.tensor(values).double().view(case["replicas"], -1)[replica]
        for name, values in case["params"].items()
    }
    params = {name: value.clone() for name, value in before.items()}
    for name, value in params.items():
        value.requires_grad = "running" not in name
    count = case["examples"] // replicas
    rows = torch.tensor(case["inputs"]).view(case["examples"], -1)[replica * count :][:count]
    inputs = rows[:, :-1].long() if case["on_tokens"] else rows.double()
    inputs = inputs.reshape(count, *case["layers"][0]["shape"])
    logits = forward(case, params, inputs, replica * count, training).flatten(0, 2)
    if case["on_tokens"]:
        targets = rows[:, 1:].long().flatten()
    else:
        targets = torch.tensor(case["targets"]).double().view(count, -1)
    losses = functional.cross_entropy(logits, targets, reduction="none").view(count, -1).mean(1)
    outputs = {"logits": logits, "losses": losses}
    if training:
        torch.autograd.backward(case["loss_scale"] * losses.sum())
        for name, value in params.items():
            outputs[name] = value - before[name] if value.grad is None else value.grad
    return outputs


def compare(case: Json) -> Iterator[tuple[str, float, str]]:
    passes = {
        "training": [run(case, r, case["replicas"], True) for r in range(case["replicas"])],
        "evaluation": [run(case, 0, 1, False)],
    }
    # Some gradients are zero but for rounding, as a bias's is before a batch norm.
    trained = [name for name in case["params"] if "running" not in name]
    floor = 1e-2 * max(float(passes["training"][0][name].norm()) for name in trained)
    for output, values in case["outputs"].items():
        which, name = output.split(": ")
        expected = torch.cat([part[name].detach().flatten() for part in passes[which]])
        scale = max(float(expected.norm()), floor if name in trained else 0)
        distance = float((torch.tensor(values) - expected).norm()) / scale
        yield "gradients" if name in trained else "values", distance, f"{output} of {case['case']}"


def main() -> int:
    arguments = parser_for(__doc__).parse_args()
    torch.set_num_threads(1)
    command = [arguments.build / "test_graph", "--export"]
    lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    print(f"{len(lines)} networks, PyTorch {torch.__version__}:")
    results = [result for line in lines for result in compare(json.loads(line))]
    return 0 if report(results, TOLERANCES, "cpu") else 1


if __name__ == "__main__":
    sys.exit(main())
