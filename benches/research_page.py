"""Runs docs/research.md as it stands, and holds ArviZ's leave-one-out against the summary's.

PACKAGES=arviz scripts/python benches/research_page.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from itertools import combinations_with_replacement
from pathlib import Path

import arviz
import numpy as np
import pandas as pd

from program import PROGRAM, ROOT, dhgp

SHELLS = {"python": [sys.executable, "-c"], "sh": ["bash", "-ec"]}


def determined(term: pd.Series, nodes: pd.DataFrame) -> float:
    """The term's correlation with its best cubic in the nodes."""
    factors = [np.ones(len(nodes)), *nodes.to_numpy().T]
    cubics = np.column_stack([a * b * c for a, b, c in combinations_with_replacement(factors, 3)])
    return float(np.corrcoef(term, cubics @ np.linalg.lstsq(cubics, term)[0])[0, 1])


def main() -> None:
    page = (ROOT / "docs" / "research.md").read_text(encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}", "MPLBACKEND": "agg"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            subprocess.run([*SHELLS[language], block], cwd=folder, env=environment, check=True)
        np.testing.assert_array_less(0, [(folder / figure).stat().st_size for figure in ["nodes.pdf", "check.pdf"]])

        table, nodes = (pd.read_csv(folder / file) for file in ["table.csv", "nodes.csv"])
        for term in [np.sin(2 * (table.a + table.b**2)), np.sin(3 * table.c * table.d)]:
            # Two nodes may carry one inner function between them.
            np.testing.assert_array_less(0.9, determined(term, nodes.filter(regex="^h")))
        # The noise is 0.1, and a fit that lacks a part of the composition has 0.17 or more.
        np.testing.assert_array_less(json.loads(dhgp(folder, "summary deep --json"))["validation"]["rmse"], 0.13)
        for run in ["deep", "shallow"]:
            ours = json.loads(dhgp(folder, f"summary {run} --json"))["validation"]
            theirs = arviz.loo(arviz.from_zarr(folder / f"{run}.zarr").load())
            print(f"{run}: {ours['rows'] * ours['log_density']:.1f}, and in ArviZ {theirs.elpd:.1f} ± {theirs.se:.1f}")
            np.testing.assert_allclose(ours["rows"] * ours["log_density"], theirs.elpd, rtol=0, atol=theirs.se)


if __name__ == "__main__":
    main()
