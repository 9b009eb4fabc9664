"""The Python half of the optimizer `torch`: tensors on the engine's memory, and a class at work."""

from __future__ import annotations

import ast
import collections
import contextlib
import ctypes
import functools
import inspect
import json
import math
import random
import sys
import traceback
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

OK, BAD_INPUT, FAILED = range(3)

# More threads would make the last bits depend on --jobs.
torch.set_num_threads(1)


class Refusal(Exception):
    """What the user can mend."""


# Tensors on the engine's memory


class DLManagedTensor(ctypes.Structure):
    """As in dlpack.h, with its inner structs written out."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
    )


@functools.cache  # PyTorch reads it again when it frees the tensor, so it must stay
def describe_floats(address: int, count: int, device: torch.device) -> DLManagedTensor:
    cpu, cuda, real = 1, 2, 2
    kind = cuda if device.type == "cuda" else cpu
    return DLManagedTensor(
        address, kind, device.index or 0, 1, real, 32, 1, (ctypes.c_int64 * 1)(count)
    )


def borrow(address: int, shape: list[int], device: torch.device) -> torch.Tensor:
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )
    new_capsule = prototype(("PyCapsule_New", ctypes.pythonapi))
    described = describe_floats(address, math.prod(shape), device)
    return torch.from_dlpack(new_capsule(ctypes.addressof(described), b"dltensor", None)).view(
        shape
    )


def join_stream(stream: int) -> torch.device:
    """PyTorch's kernels then run in line with the engine's, and nothing has to wait."""
    if not stream:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise Refusal(
            f"PyTorch {torch.__version__} of {sys.executable} cannot use this GPU; install a "
            "build for CUDA, or use --device cpu"
        )
    ordinal = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuCtxGetDevice(ctypes.byref(ordinal))
    device = torch.device("cuda", ordinal.value)
    torch.cuda.set_device(device)
    torch.cuda.set_stream(torch.cuda.ExternalStream(stream, device))
    return device


@dataclass
class Parameter:
    """`value` and `grad` stay on the engine's memory, whatever the class does to `shown`."""

    value: torch.Tensor
    grad: torch.Tensor
    frozen: ctypes.c_bool

    def __post_init__(self) -> None:
        self.shown = torch.nn.Parameter(self.value)

    def lend(self) -> None:
        if self.frozen:
            self.shown.grad = None
        elif self.shown.grad is None or self.shown.grad.data_ptr() != self.grad.data_ptr():
            self.shown.grad = self.grad.detach()

    def collect(self) -> None:
        """After `p.data = ...` the new weights lie elsewhere."""
        if self.shown.data_ptr() != self.value.data_ptr():
            self.value.copy_(self.shown.data)
            self.shown.data = self.value


# Keyword arguments


def parse_literal(name: str, value: Any) -> Any:
    """The host has typed numbers and booleans, and has taken the quotes off a string."""
    if not isinstance(value, str):
        return value
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(value)
    dtype = getattr(torch, value[len("torch.") :], None) if value.startswith("torch.") else None
    if isinstance(dtype, torch.dtype):
        return dtype
    if not value.replace("-", "_").isidentifier():
        raise Refusal(f"arg.{name} = {value} is no Python literal")
    return value


def keywords_for(maker: Any, written: dict[str, Any]) -> dict[str, Any]:
    if "lr" in written:
        raise Refusal("write lr, not arg.lr: the schedule sets the rate")
    # Keys in an experiment file lose their capitals.
    spellings = {name.lower(): name for name in inspect.signature(maker).parameters}
    return {
        spellings.get(name, name): parse_literal(name, value) for name, value in written.items()
    }


# State in checkpoints: its length, a JSON tree, and the bytes of the tensors in it. No pickle.

SEQUENCES = {"list": list, "tuple": tuple, "Size": torch.Size, "set": set}


def encode(value: Any, blob: bytearray) -> Any:
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        dense = torch.empty_like(value, device="cpu").copy_(value.detach())  # it keeps the layout
        start = len(blob)
        blob += (ctypes.c_char * dense.nbytes).from_address(dense.data_ptr())
        layout = [encode(dense.dtype, blob), list(dense.shape), dense.stride()]
        return ["tensor", *layout, value.is_cuda, start]
    if isinstance(value, torch.dtype):
        return ["dtype", str(value).removeprefix("torch.")]
    if isinstance(value, dict):
        return ["dict", [[encode(k, blob), encode(v, blob)] for k, v in value.items()]]
    if isinstance(value, collections.deque):
        return ["deque", [encode(item, blob) for item in value], value.maxlen]
    if type(value) in SEQUENCES.values():
        return [type(value).__name__, [encode(item, blob) for item in value]]
    raise Refusal(f"its state_dict holds a {type(value).__name__}, which is not plain data")


def decode(tree: Any, blob: bytes, device: torch.device) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, *parts = tree
    if kind == "tensor":
        dtype, shape, strides, is_cuda, start = parts
        tensor = torch.empty_strided(shape, strides, dtype=decode(dtype, blob, device))
        if (
            not 0 <= start <= len(blob) - tensor.nbytes
            or tensor.untyped_storage().nbytes() < tensor.nbytes
        ):
            raise Refusal("a tensor in it is damaged")
        ctypes.memmove(tensor.data_ptr(), blob[start : start + tensor.nbytes], tensor.nbytes)
        return tensor.to(device) if is_cuda else tensor
    if kind == "dtype":
        return getattr(torch, parts[0])
    if kind == "dict":
        return {decode(k, blob, device): decode(v, blob, device) for k, v in parts[0]}
    items = [decode(item, blob, device) for item in parts[0]]
    return collections.deque(items, parts[1]) if kind == "deque" else SEQUENCES[kind](items)


def export_state(optimizer: Any) -> dict[str, Any]:
    """Many classes count their steps in an attribute, which `state_dict` leaves out."""
    counters = {k: v for k, v in vars(optimizer).items() if isinstance(v, (int, float))}
    return {"state_dict": optimizer.state_dict(), "counters": counters}


def import_state(optimizer: Any, saved: dict[str, Any]) -> None:
    optimizer.load_state_dict(saved["state_dict"])
    vars(optimizer).update(saved["counters"])
    # PyTorch has cast each tensor to its parameter's type, which would change a 16-bit moment.
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for index, state in saved["state_dict"].get("state", {}).items():
        if isinstance(index, int):
            optimizer.state[params[index]].update(state)


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (dict, list, tuple, collections.deque)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from tensors_in(item)


# The hooks

rehearsed: set[str] = set()


class Bridge:
    """One parameter group of one trial. Each replica has an optimizer of its own."""

    def __init__(self, host: Any) -> None:
        self.host = host
        self.parameters: list[list[Parameter]] = []
        self.optimizers: list[Any] = []
        self.trained: list[torch.Tensor] = []  # during an evaluation
        self.saved = bytearray()

    def call(self, method: str, arguments: tuple[Any, ...]) -> tuple[int, str, int, int]:
        """Gives a status, a message, and up to two numbers."""
        try:
            first, second = getattr(self, method)(*arguments) or (0, 0)
        except Refusal as problem:
            return BAD_INPUT, f"{self.name}: {problem}", 0, 0
        except BaseException as problem:
            traceback.print_exc()
            return FAILED, self.host.explain(problem), 0, 0
        return OK, "", first, second

    def configure(
        self, name: str, arguments: str, filters: str, stream: int, replicas: int
    ) -> None:
        self.name = name
        self.maker = self.host.find(name)
        if not callable(self.maker):
            raise Refusal("it is no class")
        self.keywords = keywords_for(self.maker, json.loads(arguments))
        is_muon = getattr(torch.optim, "Muon", None) in getattr(self.maker, "__mro__", ())
        self.flattens = filters == "matrix" or (filters == "auto" and is_muon)
        self.device = join_stream(stream)
        self.parameters = [[] for _ in range(replicas)]

    def add_parameter(
        self, value: int, grad: int, sides: int, rank: int, is_filter: int, frozen: int
    ) -> None:
        shape = list((ctypes.c_int64 * rank).from_address(sides))
        pair = [borrow(address, shape, self.device) for address in (value, grad)]
        if is_filter and len(shape) == 5:
            pair = [t.flatten(2) if self.flattens else t.permute(0, 1, 4, 2, 3) for t in pair]
        for replica, own in enumerate(self.parameters):
            own.append(
                Parameter(pair[0][replica], pair[1][replica], ctypes.c_bool.from_address(frozen))
            )

    def make(self, params: list[torch.Tensor], lr: float) -> Any:
        optimizer = self.maker(params, lr=lr, **self.keywords)
        if hasattr(optimizer, "train"):
            optimizer.train()
        return optimizer

    def rehearse(self, lr: float) -> None:
        """Steps on stand-ins: bad arguments then show before any training, and PyTorch loads its
        kernels off the clock."""
        values = [own.value for own in self.parameters[0]]
        key = repr((self.name, self.keywords, [value.shape for value in values]))
        if key in rehearsed:
            return
        params = [torch.nn.Parameter(torch.randn_like(value)) for value in values]
        try:
            optimizer = self.make(params, lr)
        except Exception as problem:
            raise Refusal(f"{type(problem).__name__}: {problem}") from problem
        if not isinstance(optimizer, torch.optim.Optimizer):
            raise Refusal("it is no torch.optim.Optimizer")
        try:
            for _ in range(2):
                for param in params:
                    param.grad = torch.randn_like(param)
                optimizer.step()
        except Exception as problem:
            # Any other exception is for the trials to meet, and to record with its traceback.
            if "closure" in str(problem).lower():
                raise Refusal("its step() needs a closure, which cannot be given") from problem
        rehearsed.add(key)

    def reset(self, seed: int, lr: float) -> None:
        torch.manual_seed(seed)
        random.seed(seed)
        if "numpy" in sys.modules:
            sys.modules["numpy"].random.seed(seed % 2**32)
        self.optimizers = [self.make([p.shown for p in own], lr) for own in self.parameters]
        # A class may give groups rates of their own, as layer-wise decay does.
        rates = [group.get("lr") for group in self.optimizers[0].param_groups]
        self.factors = {i: float(r) / lr for i, r in enumerate(rates) if lr and r is not None}

    def all_parameters(self) -> Iterator[Parameter]:
        return (parameter for own in self.parameters for parameter in own)

    def update(self, lr: float) -> None:
        for own, optimizer in zip(self.parameters, self.optimizers):
            for parameter in own:
                parameter.lend()
            for index, group in enumerate(optimizer.param_groups):
                group["lr"] = lr * self.factors.get(index, 1.0)
            try:
                optimizer.step()
            except torch.linalg.LinAlgError:
                if all(parameter.grad.isfinite().all() for parameter in own):
                    raise
                # The training has diverged, which is a result and no crash.
                for parameter in own:
                    parameter.value.fill_(math.nan)
            for parameter in own:
                parameter.collect()

    def enter_eval(self) -> tuple[int, int]:
        """Whether it evaluates other weights than it trains, as schedule-free methods do."""
        if not hasattr(self.optimizers[0], "eval"):
            return False, 0
        self.trained = [parameter.value.clone() for parameter in self.all_parameters()]
        for optimizer in self.optimizers:
            optimizer.eval()
        for parameter in self.all_parameters():
            parameter.collect()
        return True, 0

    def leave_eval(self) -> None:
        """There and back is not exact, and a learning curve must not change the training."""
        for optimizer in self.optimizers if self.trained else ():
            optimizer.train()
        for parameter, trained in zip(self.all_parameters(), self.trained):
            parameter.collect()
            parameter.value.copy_(trained)
        self.trained = []

    def generators(self) -> list[Any]:
        return [torch, torch.cuda] if self.device.type == "cuda" else [torch]

    def save(self) -> tuple[int, int]:
        state = {
            "optimizers": [export_state(optimizer) for optimizer in self.optimizers],
            "generators": [generator.get_rng_state() for generator in self.generators()],
            "random": random.getstate(),
        }
        blob = bytearray()
        tree = json.dumps(encode(state, blob)).encode()
        self.saved = bytearray(len(tree).to_bytes(8, "little")) + tree + blob
        return ctypes.addressof(ctypes.c_char.from_buffer(self.saved)), len(self.saved)

    def restore(self, address: int, count: int) -> None:
        saved = bytes((ctypes.c_char * count).from_address(address))
        end = 8 + int.from_bytes(saved[:8], "little")
        state = decode(json.loads(saved[8:end]), saved[end:], self.device)
        for optimizer, own in zip(self.optimizers, state["optimizers"]):
            import_state(optimizer, own)
        for generator, own in zip(self.generators(), state["generators"]):
            generator.set_rng_state(own)
        random.setstate(state["random"])

    def own_bytes(self) -> tuple[int, int]:
        tensors = tensors_in([optimizer.state for optimizer in self.optimizers])
        return sum(tensor.nbytes for tensor in tensors if tensor.device == self.device), 0
