"""Writes reference.json: where published implementations take a small problem in 50 steps.

It was run with torch 2.13.0, pytorch-optimizer 4.1.0, prodigyopt 1.1.2, schedulefree 1.4.1,
heavyball 3.2.1, emerging-optimizers 0.3.0, and distributed_shampoo from
github.com/facebookresearch/optimizers at f606606. All work in double precision, the Newton-Schulz
iterations too, but for emerging-optimizers' in single. test_reference.c has the same problem.
"""

import functools
import importlib
import json
import math
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import distributed_shampoo
import heavyball
import prodigyopt
import pytorch_optimizer
import schedulefree
import torch
from emerging_optimizers import orthogonalized_optimizers
from pytorch_optimizer.base.optimizer import BaseOptimizer
from torch import Tensor
from torch.optim import Optimizer

STEPS = 50
# Each factor's null space has at most one direction, so its eigenvectors are unique.
SHAPES = [(5, 6), (6, 5), (4, 2, 2, 3), (7,)]
POLAR_EXPRESS = [
    (8.156554524902461, -22.48329292557795, 15.878769915207462),
    (4.042929935166739, -2.808917465908714, 0.5000178451051316),
    (3.8916678022926607, -2.772484153217685, 0.5060648178503393),
    (3.285753657755655, -2.3681294933425376, 0.46449024233003106),
    (2.3465413258596377, -1.7097828382687081, 0.42323551169305323),
]

Params = list[Tensor]
Step = Callable[[Optimizer, Params, int], None]


def first_weights(layout: str) -> Params:
    """Filters are a matrix, or have their four axes, or have them in PyTorch's order."""
    params = []
    for number, shape in enumerate(SHAPES):
        i = torch.arange(math.prod(shape))
        value = 0.5 * torch.cos(1.3 * i * i + number).reshape(shape)
        if len(shape) == 4 and layout == "matrix":
            value = value.flatten(1)
        if len(shape) == 4 and layout == "pytorch":
            value = value.permute(0, 3, 1, 2).contiguous()
        params.append(value.requires_grad_())
    return params


def ours(tensor: Tensor) -> Tensor:
    """A view in ablate's order."""
    return tensor.permute(0, 2, 3, 1) if tensor.shape == (4, 3, 2, 2) else tensor


def set_gradients(params: Params, step: int) -> None:
    for number, param in enumerate(params):
        i = torch.arange(param.numel()).reshape(ours(param).shape)
        centre = torch.sin(0.7 * (i + 1) * (step + 1) + 0.3 * i * i + number) + 0.3
        param.grad = torch.empty_like(param)
        ours(param.grad).copy_((1 + i % 3) / 2 * (ours(param.data) - centre))


def plain_step(optimizer: Optimizer, params: Params, step: int) -> None:
    optimizer.step()


def sam_step(optimizer: Optimizer, params: Params, step: int) -> None:
    optimizer.first_step()
    set_gradients(params, step)
    optimizer.second_step()


def cautious_step(decay: float, cautious_decay: bool = False) -> Step:
    """Reads the direction off an optimizer that has no decay of its own."""

    def step(optimizer: Optimizer, params: Params, _: int) -> None:
        group = optimizer.param_groups[0]
        before = [(p.data.clone(), p.grad.clone()) for p in group["params"]]
        optimizer.step()
        for param, (weights, grad) in zip(group["params"], before, strict=True):
            direction = (weights - param.data) / group["lr"]
            BaseOptimizer.apply_cautious(direction, grad)
            decays = direction * weights >= 0 if cautious_decay else 1
            param.data = weights - group["lr"] * (direction + decay * weights * decays)

    return step


def step_in_single(optimizer: Optimizer, params: Params, _: int) -> None:
    for param in params:
        param.grad_dtype = None
        param.data, param.grad = param.data.float(), param.grad.float()
    optimizer.step()


def train(
    make: Callable[..., Optimizer], lr: float, layout: str, step: Step, swa: bool
) -> list[float]:
    params = first_weights(layout)
    optimizer = make(params, lr=lr)
    averaged = torch.optim.swa_utils.AveragedModel(torch.nn.ParameterList(params))
    getattr(optimizer, "train", lambda: None)()
    for t in range(STEPS):
        for group in optimizer.param_groups:
            group["lr"] = lr * (1 - t / STEPS)
        set_gradients(params, t)
        step(optimizer, params, t)
        if t + 1 in (26, 34, 42, 50):
            averaged.update_parameters(torch.nn.ParameterList(params))
    getattr(optimizer, "eval", lambda: None)()
    found = averaged.parameters() if swa else params
    return [round(x, 7) for param in found for x in ours(param.data).flatten().tolist()]


def case(
    options: dict[str, Any],
    make: Callable[..., Optimizer],
    layout: str = "axes",
    step: Step = plain_step,
    tricks: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Muon and its relatives leave the vector as it is."""
    config = dict(tricks or {})
    for group in ("matrices", "vectors"):
        rests = group == "vectors" and "muon" in options["name"]
        given = {"name": "sgd", "lr": 0.0} if rests else {**options, "schedule": "linear"}
        config |= {f"optimizer.{group}.{key}": value for key, value in given.items()}
    weights = train(make, options["lr"], layout, step, "trick.swa.enabled" in config)
    return {"config": config, "weights": weights}


def using(kind: Callable[..., Optimizer], **options: object) -> Callable[..., Optimizer]:
    return functools.partial(kind, **options)


def on_matrices(kind: Callable[..., Optimizer], **options: object) -> Callable[..., Optimizer]:
    return lambda params, lr: kind([{"params": params[:3], "use_muon": True}], lr=lr, **options)


def iterate_in_double(safety_factor: float) -> None:
    torch.Tensor.bfloat16 = torch.Tensor.clone
    plain = importlib.import_module("pytorch_optimizer.optimizer.utils.matrix")
    for name, module in sys.modules.items():
        used = name.startswith("pytorch_optimizer") and module is not plain
        if used and hasattr(module, "zero_power_via_newton_schulz_5"):
            vars(module)["zero_power_via_newton_schulz_5"] = functools.partial(
                plain.zero_power_via_newton_schulz_5,
                dtype=torch.float64,
                safety_factor=safety_factor,
            )


def muon_cases() -> Iterator[dict[str, Any]]:
    muon = {"name": "muon", "lr": 0.05, "momentum": 0.95, "rescale": False, "iterations": 5}
    muon |= {"shape_factor": "original", "weight_decay": 0.1}
    iterate_in_double(1.02)
    polar = on_matrices(pytorch_optimizer.Muon, weight_decay=0.1, ns_coeffs=POLAR_EXPRESS)
    yield case(muon | {"polar_express": True}, polar)
    iterate_in_double(1)
    yield case(muon, on_matrices(torch.optim.Muon), "matrix")
    matched = on_matrices(torch.optim.Muon, adjust_lr_fn="match_rms_adamw")
    yield case(muon | {"shape_factor": "match_adamw"}, matched, "matrix")
    undecayed = on_matrices(torch.optim.Muon, weight_decay=0)
    yield case(muon | {"cautious": True}, undecayed, "matrix", cautious_step(0.1))
    spectral = on_matrices(
        orthogonalized_optimizers.Muon,
        weight_decay=0.1,
        nesterov=True,
        coefficient_type="simple",
        fp32_matmul_prec="highest",
        scale_mode="unit_rms_norm",
    )
    yield case(muon | {"shape_factor": "spectral"}, spectral, "matrix", step_in_single)
    normuon = on_matrices(pytorch_optimizer.NorMuon, weight_decay=0.1)
    yield case({"name": "normuon", "lr": 0.05, "weight_decay": 0.1}, normuon)


def scion_cases() -> Iterator[dict[str, Any]]:
    scion = {"name": "scion", "lr": 0.05, "radius": 2.0}
    make = using(pytorch_optimizer.SCION, scale=2, constraint=True)
    yield case(scion, make, "pytorch")
    yield case(scion | {"constrained": False}, using(make, constraint=False), "pytorch")
    for name, kind in (("sign", 4), ("column", 6), ("row", 7)):

        def by_matrices(params: Params, lr: float, kind: int = kind) -> Optimizer:
            params[3].data = params[3].data[:, None]
            return make(params, lr=lr, norm_type=kind)

        yield case(scion | {"norm": name}, by_matrices, "matrix")


def kronecker_cases() -> Iterator[dict[str, Any]]:
    soap = {"name": "soap", "lr": 0.03, "weight_decay": 0.1}
    make = using(pytorch_optimizer.SOAP, weight_decay=0.1)
    yield case(soap, make)
    narrow = using(make, precondition_frequency=3, max_precondition_dim=3)
    yield case(soap | {"every": 3, "max_side": 3}, narrow)

    shampoo = {"name": "shampoo", "lr": 0.03, "weight_decay": 0.1}
    make = using(
        distributed_shampoo.DistributedShampoo,
        betas=(0.95, 0.95),
        weight_decay=0.1,
        distributed_config=distributed_shampoo.SingleDeviceDistributedConfig(
            target_parameter_dimensionality=math.inf
        ),
    )
    adam = distributed_shampoo.AdamPreconditionerConfig(beta2=0.95, epsilon=1e-8)
    yield case(shampoo, using(make, precondition_frequency=10, grafting_config=adam))
    yield case(
        shampoo | {"every": 1, "graft": False, "root_epsilon": 0.01}, using(make, epsilon=0.01)
    )


def element_wise_cases() -> Iterator[dict[str, Any]]:
    mix = {"name": "ademamix", "lr": 0.02, "beta3": 0.99, "alpha": 5.0, "weight_decay": 0.1}
    make = using(
        pytorch_optimizer.AdEMAMix, betas=(0.9, 0.999, 0.99), weight_decay=0.1, weight_decouple=True
    )
    yield case(mix, make)
    yield case(mix | {"slow_warmup": "100%"}, using(make, t_alpha_beta3=STEPS))
    mars = using(pytorch_optimizer.MARS, optimize_1d=True, weight_decay=0.1)
    yield case({"name": "mars", "lr": 0.03, "weight_decay": 0.1}, mars)
    adafactor = using(torch.optim.Adafactor, eps=(2**-23, 1e-3), weight_decay=0.1)
    yield case({"name": "adafactor", "lr": 0.4, "weight_decay": 0.1}, adafactor, "matrix")
    # With the usual d0, the first steps are as small as fp32's rounding of the weights.
    prodigy = {"weight_decay": 0.1, "d0": 1e-3}
    yield case({"name": "prodigy", "lr": 1.0} | prodigy, using(prodigyopt.Prodigy, **prodigy))
    free = using(schedulefree.AdamWScheduleFree, weight_decay=0.1)
    yield case({"name": "schedule_free_adamw", "lr": 0.05, "weight_decay": 0.1}, free)

    adamw = {"name": "adamw", "lr": 0.03, "weight_decay": 0.5}
    yield case(adamw | {"cautious": True}, torch.optim.Adam, step=cautious_step(0.5))
    # No package joins these two forms, so this case alone has the decay as a formula.
    both = {"cautious": True, "cautious_decay": True}
    yield case(adamw | both, torch.optim.Adam, step=cautious_step(0.5, cautious_decay=True))
    heavyball.utils.compile_mode = None
    sparing = using(
        heavyball.AdamW,
        betas=(0.9, 0.999),
        weight_decay=0.5,
        cautious_weight_decay=True,
        storage_dtype="float64",
    )
    yield case(adamw | {"cautious_decay": True}, sparing)
    lion = {"name": "lion", "lr": 0.02, "cautious": True}
    yield case(lion, using(pytorch_optimizer.Lion, cautious=True))


def trick_cases() -> Iterator[dict[str, Any]]:
    sgd = {"name": "sgd", "lr": 0.1}
    nesterov = {"momentum": 0.85, "nesterov": True}
    for rho, adaptive in ((1.0, False), (3.0, True)):
        make = using(pytorch_optimizer.SAM, base_optimizer=torch.optim.SGD, **nesterov)
        sam = {"trick.sam.enabled": True, "trick.sam.rho": rho, "trick.sam.adaptive": adaptive}
        yield case(sgd, using(make, rho=rho, adaptive=adaptive), step=sam_step, tricks=sam)
    swa = {"trick.swa.enabled": True, "trick.swa.start": "40%", "trick.swa.every": "8 steps"}
    yield case(sgd, using(torch.optim.SGD, **nesterov), tricks=swa)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    families = (muon_cases, scion_cases, kronecker_cases, element_wise_cases, trick_cases)
    lines = [json.dumps(one, separators=(",", ":")) for cases in families for one in cases()]
    Path(__file__).with_name("reference.json").write_text("[\n" + ",\n".join(lines) + "\n]\n")
