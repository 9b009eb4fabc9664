"""The optimizer `torch`: against our own optimizers, and with classes that do what users' do."""

from __future__ import annotations

import argparse
import csv
import importlib.util
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

try:
    import numpy as np
    import torch
except ImportError:
    print("skipped: it needs PyTorch and NumPy")
    sys.exit(77)

SOURCE = Path(__file__).resolve().parents[2]
GROUPS = ("hidden", "head", "biases")

CLASSES = """
import os, signal, torch
from helper import SCALE

class Mine(torch.optim.Optimizer):
    '''It rebinds p.data, clears p.grad, draws noise, and counts steps outside its state_dict.'''
    def __init__(self, params, lr, Noise=0.0, fail_at=-1):
        super().__init__(params, {"lr": lr})
        self.noise, self.fail_at, self.count = Noise, fail_at, 0

    @torch.no_grad()
    def step(self):
        self.count += 1
        if self.count == self.fail_at:
            raise ZeroDivisionError("as planned")
        if str(self.count) == os.environ.get("STOP_AT"):
            os.kill(os.getpid(), signal.SIGINT)
        for p in self.param_groups[0]["params"]:
            assert p.shape[2:] == (3, 3) and p.is_contiguous(memory_format=torch.channels_last)
            mean = self.state[p].setdefault("mean", torch.zeros_like(p, dtype=torch.bfloat16))
            mean.add_(p.grad + self.noise * torch.randn_like(p))
            p.data = p.data - SCALE * self.param_groups[0]["lr"] * mean.sign() / self.count
        self.zero_grad()

class Blind(torch.optim.SGD):
    '''It trains as SGD does, and evaluates zeros.'''
    def eval(self):
        for p in self.param_groups[0]["params"]:
            p.data.zero_()

    def train(self):
        pass
"""


def everywhere(**keys: object) -> str:
    return "".join(
        f"optimizer.{group}.{key.replace('arg_', 'arg.')} = {value}\n"
        for group in GROUPS
        for key, value in keys.items()
    )


def mine(name: str, *lines: str) -> str:
    """A class on the filters of a convolutional network."""
    keys = ("name = torch", f"class = {name}", *lines)
    model = "model.name = airbench\noptimizer.stem_bias.name = sgd\noptimizer.stem_bias.lr = 0\n"
    return model + "".join(f"optimizer.hidden.{key}\n" for key in keys)


ADAMW = everywhere(name="torch", **{"class": "torch.optim.AdamW"}, arg_betas=(0.9, 0.99))
SGD = everywhere(name="torch", **{"class": "torch.optim.SGD"}, arg_momentum=0.5, arg_nesterov=True)
SETTINGS = {
    "still": everywhere(lr=0),
    "torch-adamw": ADAMW,
    "sgd": everywhere(name="sgd", momentum=0.5),
    "torch-sgd": SGD,
    "halved": everywhere(name="torch", **{"class": "rates.py:halved"}, lr=0.002),
    "mine": mine("idea/classes.py:Mine", "arg.Noise = 1e-2"),
    "failing": mine("idea/classes.py:Mine", "arg.fail_at = 3"),
    "blind": "optimizer.head.name = torch\noptimizer.head.class = idea/classes.py:Blind\n",
}
if hasattr(torch.optim, "Muon"):
    SETTINGS["muon"] = mine("torch.optim.Muon")


def write_project() -> None:
    random = np.random.default_rng(0)
    np.savez("set.npz", x=random.integers(0, 256, (80, 32, 32, 3), np.uint8), y=np.arange(80) % 4)
    Path("idea").mkdir()
    Path("idea/classes.py").write_text(CLASSES)
    Path("idea/helper.py").write_text("SCALE = 1\n")
    Path("rates.py").write_text(
        "import torch\ndef halved(params, lr):\n"
        "    return torch.optim.SGD([{'params': params, 'lr': lr / 2}], lr, 0.5, nesterov=True)\n"
    )
    plain = (
        "[experiment]\nseeds = 1\n[dataset]\nname = npy\ntrain_images = set.npz\n"
        "[model]\nname = mlp\nwidths = 16 16 16\n[train]\nepochs = 3\nbatch_size = 16\n"
        + "".join(
            f"[optimizer.{group}]\nname = adamw\nlr = 0.001\nbeta2 = 0.99\nschedule = linear\n"
            for group in GROUPS
        )
    )
    Path("plain.ini").write_text(plain)
    Path("a.ini").write_text(
        plain + "".join(f"[setting.{name}]\n{keys}" for name, keys in SETTINGS.items())
    )


def read_weights(pattern: str) -> np.ndarray:
    (path,) = Path().glob(f"{pattern}.safetensors")
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    tensors = json.loads(content[8:start])
    spans = [t["data_offsets"] for name, t in tensors.items() if name.endswith(("weight", "bias"))]
    return np.concatenate([np.frombuffer(content[start + a : start + b], "<f4") for a, b in spans])


class Program:
    def __init__(self, options: argparse.Namespace) -> None:
        self.path = options.build.resolve() / "ablate"
        self.flags = ["--device", options.device]
        self.flags += ["--kernels", options.kernels] if options.kernels else []

    def __call__(self, status: int, *words: str, **variables: str) -> str:
        flags = self.flags if words[0] in ("run", "trial") else []
        variables = {**os.environ, "ABLATE_PYTHON": sys.executable, **variables}
        ended = subprocess.run(
            [self.path, *words, *flags], env=variables, capture_output=True, text=True
        )
        if "cuda" in flags and (
            "no usable NVIDIA GPU" in ended.stderr or "unknown back" in ended.stderr
        ):
            print("skipped: it needs a GPU")
            sys.exit(77)
        assert ended.returncode == status, (words, ended.returncode, ended.stderr)
        return ended.stdout + ended.stderr


def check_trainings(ablate: Program) -> None:
    """The MLP is fp32 on every device. 16-bit activations would amplify each last bit."""
    ablate(1, "run", "a.ini", "--out=r", "--save=weights,curves")
    start = read_weights("r/saved/still-*")
    for ours, theirs in (("baseline", "torch-adamw"), ("sgd", "torch-sgd"), ("sgd", "halved")):
        expected = read_weights(f"r/saved/{ours}-*")
        gap = np.linalg.norm(read_weights(f"r/saved/{theirs}-*") - expected)
        share = gap / np.linalg.norm(expected - start)
        print(f"{theirs} differs from ours by {share:.1e} of the distance that the weights moved")
        assert share < 1e-4

    rows = {row["setting"]: row for row in csv.DictReader(io.StringIO(ablate(0, "export", "r")))}
    assert {name for name, row in rows.items() if row["status"] != "ok"} == {"failing"}
    (log,) = Path("r/logs").glob("*/failing*")
    assert "Traceback" in log.read_text() and 'ZeroDivisionError("as planned")' in log.read_text()
    assert abs(float(rows["blind"]["loss"]) - np.log(4)) < 1e-3
    assert float(rows["blind"]["train_loss"]) != float(rows["blind"]["loss"])
    memory = [float(rows[name]["peak_memory_mib"]) for name in ("baseline", "torch-adamw", "sgd")]
    assert abs(memory[1] - memory[0]) < 0.2 * (memory[0] - memory[2])


def check_checkpoint(ablate: Program) -> None:
    trial = ("trial", "a.ini", "--setting=mine", "--checkpoint=c", "--checkpoint-every=0.001s")
    assert "Saved step 5 of 12" in ablate(-2, *trial, STOP_AT="5")
    assert "Resumed at step 5" in ablate(0, *trial, "--save=weights")
    assert np.array_equal(read_weights("mine-*"), read_weights("r/saved/mine-*"))


def check_identity(ablate: Program) -> None:
    Path("idea/helper.py").write_text("SCALE = 0.5\n")
    Path("idea").rename("moved")
    kept = [line for line in Path("a.ini").read_text().splitlines() if "fail_at" not in line]
    Path("a.ini").write_text("\n".join(kept).replace("idea/", "moved/"))
    said = ablate(0, "run", "a.ini", "--out=r")
    assert "module helper changed" in said and "Ran 3 trials" in said, said


def check_what_is_missing(ablate: Program) -> None:
    Path("b.ini").write_text(
        "[experiment]\nextends = recipes/mlp.ini\n[optimizer.hidden]\nname = torch\n"
        "class = json.JSONDecoder\n[sweep]\noptimizer.hidden.arg.betas = (0.8, 0.9), (0.9, 0.99)\n"
    )
    assert "(0.9, 0.99)" in ablate(0, "check", "b.ini")
    Path("broken.py").write_text("import json\n\njson.nothing\n")
    for name, words in {
        "json.JsonDecoder": "json has no JsonDecoder; did you mean JSONDecoder?",
        "no_such.Idea": "has no module 'no_such'",
        "absent.py:Idea": "there is no file",
        "broken.py:Idea": "broken.py:3: AttributeError",
        "broken.py": "write it as package.Name or as file.py:Name",
    }.items():
        assert words in ablate(2, "check", "b.ini", f"--set=optimizer.hidden.class={name}"), name
    for command in ("check", "run", "trial"):
        assert "needs Python" in ablate(2, command, "b.ini", ABLATE_PYTHON="./no-python")


def check_refusals() -> None:
    """In this process, which has paid for importing PyTorch."""
    modules = []
    for path in ("core/run/python_host.py", "plugins/optimizers/torch/bridge.py"):
        spec = importlib.util.spec_from_file_location(Path(path).stem, SOURCE / path)
        assert spec and spec.loader
        modules.append(sys.modules.setdefault(spec.name, importlib.util.module_from_spec(spec)))
        spec.loader.exec_module(modules[-1])
    host, plugin = modules
    value, shape, frozen = np.zeros(6, np.float32), np.array([1, 2, 3]), np.zeros(1, bool)
    parameter = (value.ctypes.data, value.ctypes.data, shape.ctypes.data, 3, 0, frozen.ctypes.data)
    for name, keywords, words in (
        ("torch.optim.LBFGS", {}, "needs a closure"),
        ("torch.optim.AdamW", {"beta": 0.9}, "unexpected keyword argument 'beta'"),
        ("torch.optim.AdamW", {"betas": "(0.9, 0.95"}, "is no Python literal"),
        ("torch.optim.AdamW", {"lr": 0.1}, "write lr, not arg.lr"),
        ("torch.pi", {}, "is no class"),
    ):
        bridge = plugin.Bridge(host)
        reply = bridge.call("configure", (name, json.dumps(keywords), "auto", 0, 1))
        if reply[0] == plugin.OK:
            assert bridge.call("add_parameter", parameter)[0] == plugin.OK
            reply = bridge.call("rehearse", (0.1,))
        assert reply[0] == plugin.BAD_INPUT and words in reply[1], reply


def main() -> None:
    # A script's background jobs ignore SIGINT, and so would the trials that it is to stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--kernels")
    options = parser.parse_args()
    ablate = Program(options)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        write_project()
        ablate(0, "trial", "plain.ini")  # without a GPU, this skips before any Python starts
        check_trainings(ablate)
        check_checkpoint(ablate)
        if options.device == "cpu":
            check_identity(ablate)
            check_what_is_missing(ablate)
            check_refusals()


if __name__ == "__main__":
    main()
