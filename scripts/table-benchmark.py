#!/usr/bin/env python3
"""Times `ablate table` on 100,000 made-up trials of airbench, from a run folder and from a CSV.

Usage: scripts/table-benchmark.py [PROGRAM]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
TRIALS = 100_000
GRIDS = [(5, 2), (40, 25), (100, 100)]  # rates by epochs


def make_plan(program: str, folder: Path, rates: int, epochs: int) -> dict[str, Any]:
    """The plan of a real sweep, in the form in which a run stores it."""
    experiment = folder / "sweep.ini"
    experiment.write_text(
        f"[experiment]\nextends = {ROOT}/experiments/recipes/airbench94.ini\n"
        f"seeds = {TRIALS // (rates * epochs)}\n[sweep]\n"
        f"optimizer.filters.lr = 0.01..{rates / 100} step 0.01\ntrain.epochs = 1..{epochs} step 1\n"
    )
    plan: dict[str, Any] = json.loads(
        subprocess.check_output([program, "check", experiment, "--format", "json"])
    )
    first = plan["settings"][0]
    common = {key: value for key, value in first["config"].items() if key not in first["changes"]}
    for setting in plan["settings"]:
        setting["config"] = setting["changes"]
        setting["identity"] = f"{random.getrandbits(128):032x}"
    return {"format_version": 1, "stored_at": time.time(), "common": {"config": common}, **plan}


def make_record(setting: dict[str, Any], seed: int) -> dict[str, Any]:
    accuracy = round(random.gauss(94, 0.125), 2)
    record = {"format_version": 1, "setting": setting["name"], "identity": setting["identity"]}
    record |= {"seed": seed, "status": "ok", "accuracy": accuracy, "error": 100 - accuracy}
    for name in ["loss", "train_loss", "train_s", "targets_per_s", "wall_s", "since_start_s"]:
        record[name] = random.gauss(0.6, 0.01)
    record |= {"steps": 200, "peak_memory_mib": 2871.5, "device": "NVIDIA H100 80GB HBM3"}
    record |= {"host": "node-17", "ended_at": time.time(), "backend": "cuda", "kernels": "hopper"}
    return record | {"device_id": "cuda:0", "log": "logs/20260131T120000Z-node-1a2b3c4d/0.log"}


def write_run(run: Path, plan: dict[str, Any]) -> None:
    (run / "plans").mkdir(parents=True)
    (run / "trials").mkdir()
    (run / "plans/plan.json").write_text(json.dumps(plan, indent=1))
    with (run / "trials/trials.jsonl").open("w") as lines:
        for seed in plan["seeds"]:
            for setting in plan["settings"]:
                print(json.dumps(make_record(setting, seed), separators=(",", ":")), file=lines)


def measure(label: str, command: list[str], output: Path) -> None:
    """Through GNU time, because a child of this process would inherit its peak memory."""
    with output.open("w") as out:
        timed = ["/usr/bin/time", "-f", "%e %U %S %M", *command]
        report = subprocess.run(timed, stdout=out, stderr=subprocess.PIPE, check=True).stderr
    wall, user, system, kilobytes = map(float, report.split()[-4:])
    print(f"{label:44} {wall:5.2f} s, {user + system:5.2f} s of CPU, {kilobytes / 1000:4.0f} MB")


def main() -> None:
    program = sys.argv[1] if len(sys.argv) > 1 else os.fspath(ROOT / "build/ablate")
    random.seed(0)
    for rates, epochs in GRIDS:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            run, csv, out = folder / "run", folder / "trials.csv", folder / "out"
            write_run(run, make_plan(program, folder, rates, epochs))
            size = f"{rates * epochs} settings"
            measure(f"{size}: table", [program, "table", str(run)], out)
            measure(f"{size}: table as JSON", [program, "table", str(run), "--format=json"], out)
            measure(f"{size}: export", [program, "export", str(run)], csv)
            measure(f"{size}: table of the export", [program, "table", str(csv)], out)


if __name__ == "__main__":
    main()
