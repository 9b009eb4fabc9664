"""What a release printed as JSON and CSV is all still printed. Fields and columns may be added."""

import csv
import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
RELEASE = HERE / "abi-1.1"
FOR_PEOPLE = {"notes", "axes_notes"}


def plain(value: object) -> object:
    """A path without its folder, and a CSV cell's number as a number."""
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return Path(value).name if value.startswith("/") else value


def losses(then: object, now: object, place: str) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - FOR_PEOPLE:
            yield from losses(then[key], now.get(key, "(missing)"), f"{place}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, (old, new) in enumerate(zip(then, now, strict=True)):
            yield from losses(old, new, f"{place}[{index}]")
    else:
        old, new = plain(then), plain(now)
        if isinstance(old, float) and isinstance(new, float):
            same = math.isclose(old, new, rel_tol=1e-9, abs_tol=1e-12)
        else:
            same = old == new
        if not same:
            yield f"{place} was {then!r}, and is {now!r}"


def parse(name: str, text: str) -> object:
    return json.loads(text) if name.endswith(".json") else list(csv.DictReader(text.splitlines()))


def check(ablate: str, scratch: Path) -> Iterator[str]:
    for name in ("factorial", "retuned"):
        folder = str(shutil.copytree(RELEASE / name, scratch / name))
        commands = {
            f"{name}.table.json": ["table", folder, "--format", "json"],
            f"{name}.table.csv": ["table", folder, "--format", "csv"],
            f"{name}.export.csv": ["export", folder],
            f"{name}.check.json": ["check", f"{HERE}/inputs/{name}.ini", "--format", "json"],
        }
        for kept, words in commands.items():
            now = subprocess.check_output([ablate, *words], text=True)
            yield from losses(parse(kept, (RELEASE / kept).read_text()), parse(kept, now), kept)

    trial = [ablate, "trial", str(HERE / "inputs/mlp.ini"), "--device", "cpu", "--format", "json"]
    row = json.loads(subprocess.check_output(trial))["rows"][0]
    for field in json.loads((RELEASE / "mlp.json").read_text())["rows"][0].keys() - row.keys():
        yield f"a trial no longer prints {field}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        lost = list(check(sys.argv[1], Path(temporary)))
    sys.exit("\n".join(lost) or None)
