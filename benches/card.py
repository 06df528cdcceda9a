"""Everything that a graphics card should be put through, in parts of under ten minutes, with one file of results.

It needs only Python's own library, and finds the program in $DHGP, so both can be copied to the card's machine. The
peers' parts also need the packages of peers-gpu.txt. A part that runs again replaces its result, and keeps the others.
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
LIMIT_SECONDS = 570

OURS = {
    "selftest": "selftest",
    "passes-f32": "bench --arithmetic f32",
    "passes-f64": "bench --arithmetic f64",
    "million-f32": "bench --n 1000000 --knots 48,96 --chains 16 --arithmetic f32",
    "million-f64": "bench --n 1000000 --knots 48,96 --chains 16 --arithmetic f64 --device gpu",
    "fits-f32": "bench --fit --arithmetic f32",
    "fits-f64": "bench --fit --arithmetic f64 --device gpu",
}
PEERS = ["jax", "gpytorch"]


def command(part: str, adapter: str | None) -> list[str]:
    chosen = ["--adapter", adapter] if adapter else []
    if part in OURS:
        return [PROGRAM, *OURS[part].split(), "--json", *chosen]
    return [sys.executable, "-B", str(HERE / "peers.py"), "--only", part, "--device", "gpu", *chosen]


def measure(part: str, adapter: str | None) -> dict[str, Any]:
    """The exit status is null if the time ran out."""
    words, began = command(part, adapter), time.perf_counter()
    try:
        done = subprocess.run(words, capture_output=True, timeout=LIMIT_SECONDS, check=False)
        status, output, messages = done.returncode, done.stdout, done.stderr
    except subprocess.TimeoutExpired as late:
        status, output, messages = None, late.stdout or b"", late.stderr or b""
    is_json = part in OURS and status is not None and output
    return {
        "command": OURS.get(part, f"peers.py --only {part} --device gpu"),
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
    parser.add_argument("--part", action="append", choices=[*OURS, *PEERS], help="may be repeated; all by default")
    parser.add_argument("--adapter", help="as in dhgp fit")
    parser.add_argument("--out", type=Path, default=Path("card.json"))
    args = parser.parse_args()
    results = json.loads(args.out.read_text()) if args.out.exists() else {}
    results["devices"] = subprocess.check_output([PROGRAM, "devices"], text=True).splitlines()
    failed = []
    for part in args.part or [*OURS, *PEERS]:
        if part.endswith("f64") and lacks_float64(results):
            print(f"{part:12} left out: the card has no float64")
            continue
        result = results[part] = measure(part, args.adapter)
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
