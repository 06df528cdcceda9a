"""Runs the example of docs/export.md with the ArviZ that Python 3.11 gets, and the oldest zarr-python that it names.

PACKAGES=arviz-oldest scripts/python benches/arviz_oldest.py
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import xarray

from arviz_example import run_example
from program import ROOT, dhgp


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "finished", folder / "run")
        dhgp(folder, "export run --out draws.zarr")
        summary = json.loads(dhgp(folder, "summary run --json"))
        run_example(folder)
        tree = xarray.open_datatree(folder / "draws.zarr", engine="zarr", consolidated=True).load()

    posterior = tree["posterior"]
    np.testing.assert_equal(list(posterior["input"].values), [each["name"] for each in summary["inputs"]])
    np.testing.assert_allclose(float(posterior["noise_sd"].mean()), summary["noise_sd"])
    np.testing.assert_equal(tree["sample_stats"]["lp"].shape, (summary["chains"], summary["draws"]))


if __name__ == "__main__":
    main()
