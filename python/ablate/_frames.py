"""Experiments from Python, with their trials as data frames."""

from __future__ import annotations

import io
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Union

from ablate._command import program

if TYPE_CHECKING:
    import pandas

PathLike = Union[str, "os.PathLike[str]"]
SOME_TRIALS_FAILED = 1


class Error(RuntimeError):
    """The program has refused its input, or has failed. The message is its own."""


def load(*folders: PathLike, older: bool = False) -> pandas.DataFrame:
    """The trials in run folders: a row each, with setting, seed, status, metrics and varied keys.

    With `older`, earlier versions of the experiment are included, as NAME@IDENTITY.
    """
    import pandas

    words = ["export", *["--older"] * older, *map(os.path.abspath, folders)]
    ended = subprocess.run([program(), *words], capture_output=True, encoding="utf-8")
    if ended.returncode:
        raise Error(ended.stderr.strip())
    sys.stderr.write(ended.stderr)
    # A setting may well be called "None" or "1e3".
    return pandas.read_csv(
        io.StringIO(ended.stdout),
        dtype={"setting": str, "identity": str},
        keep_default_na=False,
        na_values=[""],
        float_precision="round_trip",
    )


def run(
    experiment: PathLike,
    *flags: str,
    out: PathLike | None = None,
    seeds: int | str | None = None,
    device: str | None = None,
    set: Mapping[str, object] | None = None,
) -> pandas.DataFrame:
    """Runs the experiment's missing trials, prints its tables, and returns what `load` would.

    The arguments are the flags of `ablate run`, and `flags` are any others, such as "--jobs=2".
    Trials that fail are rows with that status. Optimizers in Python run in this interpreter.
    """
    import pandas  # noqa: F401  (if it is missing, that shows before the training)

    folder = out or Path("runs") / Path(experiment).stem
    named = {"out": folder, "seeds": seeds, "device": device}
    words = [f"--{name}={value}" for name, value in named.items() if value is not None]
    words += [f"--set={key}={value}" for key, value in (set or {}).items()]
    last = ""
    with subprocess.Popen(
        [program(), "run", os.fspath(experiment), *words, *flags],
        env={"ABLATE_PYTHON": sys.executable, **os.environ},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        # Through Python's own output, which is what a notebook shows.
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if line.startswith("ablate: ") and not line.startswith("ablate: warning"):
                last = line
    if last or process.returncode not in (0, SOME_TRIALS_FAILED):
        raise Error(last.strip() or f"ablate ended with status {process.returncode}")
    return load(folder)
