"""Runs docs/research.md as it stands, and holds ArviZ's leave-one-out against the summary's.

PACKAGES=arviz scripts/python benches/research_page.py
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import arviz
import numpy as np
import pandas as pd

from program import PROGRAM, ROOT, dhgp

SHELLS = {"python": [sys.executable, "-c"], "sh": ["bash", "-ec"]}


def main() -> None:
    page = (ROOT / "docs" / "research.md").read_text(encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(PROGRAM).parent}:{os.environ['PATH']}", "MPLBACKEND": "agg"}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            subprocess.run([*SHELLS[language], block], cwd=folder, env=environment, check=True)
        np.testing.assert_array_less(0, [(folder / figure).stat().st_size for figure in ["nodes.pdf", "check.pdf"]])

        table, nodes = (pd.read_csv(folder / file) for file in ["table.csv", "nodes.csv"])
        for inner in [table.a + table.b**2, table.c * table.d]:
            # The response folds the first, so its node need not follow it throughout.
            np.testing.assert_array_less(0.5, nodes.filter(regex="^h").corrwith(inner).abs().max())
        for run in ["deep", "shallow"]:
            ours = json.loads(dhgp(folder, f"summary {run} --json"))["validation"]
            theirs = arviz.loo(arviz.from_zarr(folder / f"{run}.zarr").load())
            print(f"{run}: {ours['rows'] * ours['log_density']:.1f}, and in ArviZ {theirs.elpd:.1f} ± {theirs.se:.1f}")
            np.testing.assert_allclose(ours["rows"] * ours["log_density"], theirs.elpd, rtol=0, atol=theirs.se)


if __name__ == "__main__":
    main()
