"""The program's side of `serve = true`: one process runs trial after trial."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

_READY = "\nablate: ready\n"


def _plain(value: object) -> object:
    """Tensors and NumPy's numbers become Python's. What else JSON lacks is no metric."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def serve(train: Callable[[dict[str, Any]], Mapping[str, Any]]) -> None:
    """Calls `train` for each trial that ablate hands to this process, until there is no more.

    `train` gets the keys of `[command]`, with `seed` and the trial's own folder `out`, and returns
    the metrics. An exception ends the process, and costs that trial alone.
    """
    if not os.environ.pop("ABLATE_SERVE", ""):
        raise SystemExit("ablate.serve needs 'ablate run', with 'serve = true' under [command]")
    # Private copies, so that nothing in a trial can read the next one or redirect its result.
    with open(os.dup(0), "rb") as trials, open(os.dup(1), "wb") as results:
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)

        def report(result: str) -> None:
            sys.stdout.flush()
            sys.stderr.flush()
            results.write(f"\n{result}{_READY}".encode())
            results.flush()

        report("")
        for line in trials:
            request = json.loads(line)
            os.environ["ABLATE_OUT"] = request["out"]
            metrics: object = train(request["keys"])
            if not isinstance(metrics, Mapping):
                raise TypeError(f"the trial returned {metrics!r:.80}, not a dict of metrics")
            report(json.dumps(dict(metrics), default=_plain))
