"""The transformer as one would write it in PyTorch. It shares no code with ablate."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True)
class Shape:
    vocabulary: int = 32000
    context: int = 1024
    width: int = 320
    depth: int = 8
    heads: int = 5
    mlp_width: int = 896


def matrix(rows: int, columns: int, deviation: float = 0.02) -> nn.Parameter:
    return nn.Parameter(deviation * torch.randn(rows, columns))


def norm(x: Tensor, gain: Tensor) -> Tensor:
    return gain * x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5)


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos], -1).to(x.dtype)


def attend(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if hasattr(functional, "scaled_dot_product_attention"):  # from PyTorch 2 on
        return functional.scaled_dot_product_attention(query, key, value, is_causal=True)
    scores = query @ key.mT / query.shape[-1] ** 0.5
    return (scores + torch.full_like(scores, -torch.inf).triu(1)).softmax(-1) @ value


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        width, small = shape.width, 0.02 / (2 * shape.depth) ** 0.5
        self.heads = shape.heads
        self.attention_gain, self.mlp_gain = (nn.Parameter(torch.ones(width)) for _ in range(2))
        self.query, self.key, self.value = (matrix(width, width) for _ in range(3))
        self.output = matrix(width, width, small)
        self.gate, self.up = (matrix(shape.mlp_width, width) for _ in range(2))
        self.down = matrix(width, shape.mlp_width, small)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        """Matrices that read the same input are joined, which is faster."""
        qkv = norm(x, self.attention_gain) @ torch.cat([self.query, self.key, self.value]).T
        query, key, value = qkv.unflatten(-1, (3, self.heads, -1)).unbind(2)
        turned = rotate(query, cos, sin), rotate(key, cos, sin), value
        mixed = attend(*(part.transpose(1, 2) for part in turned))
        x = x + mixed.transpose(1, 2).flatten(2) @ self.output.T
        gate, up = (norm(x, self.mlp_gain) @ torch.cat([self.gate, self.up]).T).chunk(2, -1)
        return x + (functional.silu(gate) * up) @ self.down.T


class Head(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.ones(shape.width))

    def forward(self, x: Tensor, embedding: Tensor, targets: Tensor) -> Tensor:
        logits = norm(x, self.gain).flatten(0, 1) @ embedding.T
        return functional.cross_entropy(logits, targets.flatten())


class Transformer(nn.Module):
    """Maps tokens [sequences][context + 1] to the mean loss. Parameters have ablate's names."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.embedding = matrix(shape.vocabulary, shape.width)
        self.layers = [Layer(shape) for _ in range(shape.depth)]
        for number, layer in enumerate(self.layers, 1):
            self.add_module(f"layer{number}", layer)
        self.head = Head(shape)
        pairs = shape.width // shape.heads // 2
        rates = 10000 ** -(torch.arange(pairs).double() / pairs)
        angles = torch.arange(shape.context)[:, None, None] * rates
        self.register_buffer("cos", angles.cos().float(), persistent=False)
        self.register_buffer("sin", angles.sin().float(), persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        x = functional.embedding(tokens[:, :-1], self.embedding)
        for layer in self.layers:
            x = layer(x, self.cos, self.sin)
        return self.head(x, self.embedding, tokens[:, 1:])


def adamw(model: Transformer, lr: float, **options: bool) -> torch.optim.AdamW:
    """As in the shipped recipes: the gains do not decay."""
    groups = [
        {"params": [p for p in model.parameters() if p.dim() == rank], "weight_decay": decay}
        for rank, decay in [(2, 0.1), (1, 0.0)]
    ]
    return torch.optim.AdamW(groups, lr, betas=(0.9, 0.98), **options)


def loss_with_tricks(
    weights: dict[str, Tensor], shape: Shape, tokens: Tensor, cap: float
) -> Tensor:
    """With the changes of modded-nanogpt: QK-norm, a squared ReLU, an untied head with capped
    logits, and shortcuts from the embedding and from the first layer's values."""
    cos, sin = Transformer(shape).buffers()
    x = embedded = functional.embedding(tokens[:, :-1], weights["embedding"])
    for number in range(1, shape.depth + 1):
        own = {name.removeprefix(f"layer{number}."): value for name, value in weights.items()}
        x = own["embedding_shortcut.stream"] * x + own["embedding_shortcut.embedding"] * embedded
        z = norm(x, own["attention_gain"])
        query, key, value = (
            (z @ own[name].T).unflatten(-1, (shape.heads, -1)) for name in ("query", "key", "value")
        )
        query, key = (
            rotate(part * torch.rsqrt(part.square().mean(-1, keepdim=True) + 1e-6), cos, sin)
            for part in (query, key)
        )
        if number == 1:
            first_value = value
        else:
            value = torch.lerp(value, first_value, own["value_residual.share"])
        mixed = attend(*(part.transpose(1, 2) for part in (query, key, value)))
        x = x + mixed.transpose(1, 2).flatten(2) @ own["output"].T
        x = x + (norm(x, own["mlp_gain"]) @ own["up"].T).relu().square() @ own["down"].T
    logits = cap * torch.tanh(norm(x, weights["head.gain"]) @ weights["head.weights"].T / cap)
    return functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
