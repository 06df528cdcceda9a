"""Runs the dhgp program, and reads the run folders that it writes (docs/run-folder.md)."""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = os.environ.get("DHGP", str(ROOT / "target" / "release" / "dhgp"))


def dhgp(folder: Path, arguments: str) -> str:
    """The program's standard output."""
    done = subprocess.run([PROGRAM, *shlex.split(arguments)], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"dhgp {arguments} exited with {done.returncode}: {done.stderr}")
    return done.stdout


def columns(csv: str) -> dict[str, Floats]:
    header, *lines = csv.splitlines()
    return dict(zip(header.split(","), np.loadtxt(lines, delimiter=",", ndmin=2).T, strict=True))


def write_table(path: Path, x: Floats, y: Floats) -> None:
    header = ",".join([*(f"x{j + 1}" for j in range(x.shape[1])), "y"])
    np.savetxt(path, np.column_stack([x, y]), fmt="%.8g", delimiter=",", header=header, comments="")


@dataclass(frozen=True)
class Draws:
    """A run's draws on the model's scale, iteration after iteration with the chains innermost."""

    noise_sd: Floats
    widths: list[list[int]]
    first_bandwidths: Floats
    """Those of the first node, by draw and input."""
    probe_rows: Floats
    probes: Floats
    """f, by draw and probe row."""


def parameters(shape: dict[str, Any]) -> int:
    fan_ins = [shape["inputs"], *shape["widths"]]
    hidden = sum(width * (fan_in + shape["hidden_knots"]) for width, fan_in in zip(fan_ins[1:], fan_ins, strict=False))
    return int(1 + hidden + fan_ins[-1] + shape["last_knots"])


def read_draws(run: Path) -> Draws:
    manifest = json.loads((run / "run.json").read_text())
    shapes = [manifest["shapes"][index] for index in np.fromfile(run / "shapes.u32", "<u4")]
    values, d = np.fromfile(run / "states.f64", "<f8"), shapes[0]["inputs"]
    starts = np.cumsum([0, *(parameters(shape) for shape in shapes[:-1])])
    return Draws(
        noise_sd=np.exp(values[starts]),
        widths=[shape["widths"] for shape in shapes],
        first_bandwidths=np.exp(values[starts[:, None] + 1 + np.arange(d)]),
        probe_rows=np.reshape(manifest["probe_rows"], (-1, d)),
        probes=np.fromfile(run / "probes.f64", "<f8").reshape(len(shapes), -1),
    )
