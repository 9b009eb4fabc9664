"""The two airbench recipes in plain fp32 PyTorch, written from their description alone.

Weights are a dictionary in PyTorch's layouts, under ablate's names.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

Weights = dict[str, Tensor]

LAYERS = [f"layer{number}" for number in range(1, 7)]
MEAN = (0.4914, 0.4822, 0.4465)
DEVIATION = (0.2470, 0.2435, 0.2616)


@dataclass(frozen=True)
class Recipe:
    name: str
    muon: bool
    rates: dict[str, float]
    decay: float
    logit_divisor: float
    lookahead: bool

    def rate(self, group: str, step: int, steps: int, stem_steps: int) -> float:
        if self.muon:
            share = 1 - step / (stem_steps if group == "stem_bias" else steps)
        elif step < (warmup := int(0.23 * steps)):
            share = 0.2 + 0.8 * step / warmup
        else:
            share = 1 - 0.93 * (step - warmup) / (steps - warmup)
        return self.rates[group] * share


RECIPES = [
    Recipe(
        name="airbench94",
        muon=True,
        rates={"filters": 0.24, "head": 0.67, "biases": 0.053, "stem_bias": 0.053},
        decay=2e-6,
        logit_divisor=256,
        lookahead=False,
    ),
    Recipe(
        name="airbench94-sgd",
        muon=False,
        rates={
            "filters": 0.00146484,
            "head": 0.00146484,
            "biases": 0.09375,
            "stem_bias": 0.00146484,
        },
        decay=1.9489e-6,
        logit_divisor=9,
        lookahead=True,
    ),
]

GROUPS = {
    "filters": [f"{layer}.filters" for layer in LAYERS],
    "head": ["head.weights"],
    "biases": [f"{layer}.bias" for layer in LAYERS],
    "stem_bias": ["stem.bias"],
}


def standardise(pixels: Tensor) -> Tensor:
    mean, deviation = (torch.tensor(x).view(3, 1, 1) for x in (MEAN, DEVIATION))
    return (pixels / 255 - mean) / deviation


def view(images: Tensor, down: int, right: int, mirror: bool) -> Tensor:
    padded = functional.pad(images, (2, 2, 2, 2), mode="reflect")
    shifted = padded[..., 2 + down : 34 + down, 2 + right : 34 + right]
    return shifted.flip(-1) if mirror else shifted


def forward(recipe: Recipe, weights: Weights, images: Tensor, training: bool) -> Tensor:
    x = functional.gelu(functional.conv2d(images, weights["stem.filters"], weights["stem.bias"]))
    for index, layer in enumerate(LAYERS):
        x = functional.conv2d(x, weights[f"{layer}.filters"], padding=1)
        if index % 2 == 0:
            x = functional.max_pool2d(x, 2)
        mean, variance = weights[f"{layer}.running"]
        x = functional.batch_norm(x, mean, variance, training=training, momentum=0.4, eps=1e-12)
        x = functional.gelu(x + weights[f"{layer}.bias"].view(-1, 1, 1))
    features = functional.adaptive_max_pool2d(x, 1).flatten(1)
    return features @ weights["head.weights"].T / recipe.logit_divisor


def predict(recipe: Recipe, weights: Weights, images: Tensor) -> Tensor:
    with torch.no_grad():
        parts = [
            share * forward(recipe, weights, view(images, shift, shift, mirror), training=False)
            for shift, share in ((0, 1 / 4), (-1, 1 / 8), (1, 1 / 8))
            for mirror in (False, True)
        ]
    return torch.stack(parts).sum(0)


def norm(x: Tensor) -> float:
    """In fp32, the norm of a large layer is good to only five digits."""
    return float(x.double().norm())


def orthogonalise(direction: Tensor) -> Tensor:
    x = direction.flatten(1) / (norm(direction) + 1e-7)
    for _ in range(3):
        gram = x @ x.T
        x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
    return x.reshape(direction.shape)


class Learner:
    """One training of `steps` steps, from copies of the given weights."""

    def __init__(
        self, recipe: Recipe, start: Weights, batch_size: int, steps: int, steps_per_epoch: int
    ) -> None:
        self.recipe = recipe
        self.steps = steps
        self.stem_steps = 3 * steps_per_epoch
        self.weights = {name: value.clone() for name, value in start.items()}
        self.slow = {name: value.clone() for name, value in start.items()}
        self.velocities = {name: torch.zeros_like(start[name]) for name in GROUPS["filters"]}
        self.sgd = {
            group: torch.optim.SGD(
                [self.weights[name].requires_grad_() for name in names],
                lr=recipe.rates[group],
                momentum=0.85,
                nesterov=True,
                weight_decay=recipe.decay * batch_size / recipe.rates[group],
            )
            for group, names in GROUPS.items()
        }

    def groups(self, step: int) -> list[str]:
        return [group for group in GROUPS if group != "stem_bias" or step < self.stem_steps]

    def load(self, weights: Weights) -> None:
        for name, value in weights.items():
            self.weights[name].data.copy_(value)

    def gradients(self, step: int, images: Tensor, labels: Tensor) -> Weights:
        """Also moves the running statistics."""
        logits = forward(self.recipe, self.weights, images, training=True)
        loss = functional.cross_entropy(logits, labels, label_smoothing=0.2, reduction="sum")
        names = [name for group in self.groups(step) for name in GROUPS[group]]
        grads = torch.autograd.grad(loss, [self.weights[name] for name in names])
        return dict(zip(names, grads, strict=True))

    def update(self, step: int, grads: Weights) -> None:
        for group in self.groups(step):
            rate = self.recipe.rate(group, step, self.steps, self.stem_steps)
            if group == "filters" and self.recipe.muon:
                self.muon_step(rate, grads)
                continue
            for name in GROUPS[group]:
                self.weights[name].grad = grads[name].clone()
            self.sgd[group].param_groups[0]["lr"] = rate
            self.sgd[group].step()
        if self.recipe.lookahead:
            self.look_back(step + 1)

    def muon_step(self, rate: float, grads: Weights) -> None:
        for name, velocity in self.velocities.items():
            weights = self.weights[name].data
            velocity.copy_(0.6 * velocity + grads[name])
            weights *= math.sqrt(weights.shape[0]) / norm(weights)
            weights -= rate * orthogonalise(grads[name] + 0.6 * velocity)

    def look_back(self, done: int) -> None:
        if done % 5 == 0:
            keep = 0.95**5 * (done / self.steps) ** 3
            for name, slow in self.slow.items():
                slow.copy_(keep * slow + (1 - keep) * self.weights[name].data)
        if done % 5 == 0 or done == self.steps:
            self.load(self.slow)
