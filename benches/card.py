"""Everything that a graphics card should be put through, in under twenty minutes, with one file of results.

It needs only Python's own library, and finds the program in $DHGP, so both can be copied to the card's machine. The
peers' parts also need the packages of peers-gpu.txt. The most telling parts come first, and those that find no time are
left out. A part that runs again replaces its result, and keeps the others.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PROGRAM = os.environ.get("DHGP", str(HERE.parent / "target" / "release" / "dhgp"))
PART_SECONDS = 570
ALL_SECONDS = 1170
LEAST_SECONDS = 60

# Each part's command, or None for a peer.
PARTS = {
    "selftest": "selftest",
    "whole-f32": "bench --fit --n 1000000 --plain --chains 16 --gpu-search --draws 20 --arithmetic f32",
    "table-f32": "bench --fit --arithmetic f32",
    "million-f32": "bench --n 1000000 --knots 48,96 --chains 16 --arithmetic f32",
    "gpytorch": None,
    "passes-f32": "bench --arithmetic f32",
    "million-f64": "bench --n 1000000 --knots 48,96 --chains 16 --arithmetic f64 --device gpu",
    "passes-f64": "bench --arithmetic f64",
    "fits-f32": "bench --fit --arithmetic f32",
    "fits-f64": "bench --fit --arithmetic f64 --device gpu",
    "jax": None,
}


def command(part: str, args: argparse.Namespace) -> list[str]:
    chosen = ["--adapter", args.adapter] if args.adapter else []
    if ours := PARTS[part]:
        table = ["--table", str(args.table)] if part == "table-f32" else []
        return [PROGRAM, *ours.split(), *table, "--json", *chosen]
    return [sys.executable, "-B", str(HERE / "peers.py"), "--only", part, "--device", "gpu", *chosen]


def measure(part: str, args: argparse.Namespace, seconds: float) -> dict[str, Any]:
    """The exit status is null if the time ran out."""
    words, began = command(part, args), time.perf_counter()
    try:
        done = subprocess.run(words, capture_output=True, timeout=seconds, check=False)
        status, output, messages = done.returncode, done.stdout, done.stderr
    except subprocess.TimeoutExpired as late:
        status, output, messages = None, late.stdout or b"", late.stderr or b""
    is_json = PARTS[part] and status is not None and output
    return {
        "command": PARTS[part] or f"peers.py --only {part} --device gpu",
        "status": status,
        "seconds": round(time.perf_counter() - began, 1),
        "result": json.loads(output) if is_json else output.decode(errors="replace").splitlines(),
        "messages": messages.decode(errors="replace").splitlines(),
    }


def lacks_float64(results: dict[str, Any]) -> bool:
    selftest = results.get("selftest", {}).get("result")
    return isinstance(selftest, dict) and not selftest["float64"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="may be repeated; all by default")
    parser.add_argument("--table", type=Path, help="a large real table with its response last, for table-f32")
    parser.add_argument("--adapter", help="as in dhgp fit")
    parser.add_argument("--out", type=Path, default=Path("card.json"))
    args = parser.parse_args()
    results = json.loads(args.out.read_text()) if args.out.exists() else {}
    results["devices"] = subprocess.check_output([PROGRAM, "devices"], text=True).splitlines()
    failed, end = [], time.perf_counter() + ALL_SECONDS
    for part in args.part or PARTS:
        left = end - time.perf_counter()
        obstacles = {
            "the card has no float64": part.endswith("f64") and lacks_float64(results),
            "it needs --table": part == "table-f32" and not args.table,
            "there is no time left": left < LEAST_SECONDS,
        }
        if causes := [cause for cause, holds in obstacles.items() if holds]:
            print(f"{part:12} left out: {causes[0]}")
            continue
        result = results[part] = measure(part, args, min(left, PART_SECONDS))
        args.out.write_text(json.dumps(results, indent=1) + "\n")
        outcome = {0: "done", None: "out of time"}.get(
            result["status"], " ".join(["failed:", *result["messages"][-1:]])
        )
        print(f"{part:12} {result['seconds']:5.0f} s  {outcome}", flush=True)
        if result["status"] != 0:
            failed.append(part)
    if failed:
        sys.exit(f"{args.out} has the messages of {', '.join(failed)}")


if __name__ == "__main__":
    main()
