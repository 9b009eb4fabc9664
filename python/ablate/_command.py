"""The `ablate` program, which the package carries with its plugins and recipes."""

from __future__ import annotations

import os
import shutil
import signal
import sys
from pathlib import Path

OWN = Path(__file__).with_name("home") / "ablate"


def program() -> str:
    """The package's own, or else the one on the path, as when it is imported from a checkout."""
    found = str(OWN) if OWN.exists() else shutil.which("ablate")
    if not found:
        raise FileNotFoundError(f"there is no {OWN}, and no ablate on the path")
    return found


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(OWN, [str(OWN), *sys.argv[1:]])
