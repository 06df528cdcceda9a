"""Opens an export in ArviZ, and holds its R-hat and bulk ESS against those of `dhgp summary`.

PACKAGES=arviz scripts/python benches/arviz_check.py
"""

import json
import tempfile
import warnings
from pathlib import Path

import arviz
import numpy as np

from arviz_example import run_example
from program import ROOT, dhgp

TOLERANCE = 0.01


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "train.csv").write_bytes((ROOT / "examples" / "pendulum.csv").read_bytes())
        dhgp(folder, "fit train.csv --depth 1 --width 2 --knots 24 --warmup 60 --draws 151 --chains 3 --device cpu")
        dhgp(folder, "export run --out draws.zarr")
        summary = json.loads(dhgp(folder, "summary run --json"))
        run_example(folder)
        with warnings.catch_warnings(action="error", category=RuntimeWarning):
            tree = arviz.from_zarr(folder / "draws.zarr").load()

    posterior, stats = tree["posterior"], tree["sample_stats"]
    for variable in ["noise_sd", "importance", "bandwidth", "link_bandwidth", "depth", "f_probe"]:
        np.testing.assert_equal(posterior[variable].dims[:2], ("chain", "draw"))
    np.testing.assert_equal(list(posterior["input"].values), [each["name"] for each in summary["inputs"]])
    np.testing.assert_equal(stats["lp"].shape, (3, 151))
    np.testing.assert_equal(int(stats["n_steps"].sum()), summary["gradients"])
    np.testing.assert_allclose(float(posterior["noise_sd"].mean()), summary["noise_sd"])

    np.testing.assert_equal(tree.posterior.hidden_layers.values, posterior["depth"].values)
    np.testing.assert_equal(stats["diverging"].values, stats["energy_error"].values > 1000)
    np.testing.assert_equal(int(stats["diverging"].sum()), summary["divergences"])
    # The mean acceptance probability is the share accepted, within four standard errors.
    np.testing.assert_allclose(float(stats["acceptance_rate"].mean()), summary["acceptance"], atol=2 / np.sqrt(453))
    np.testing.assert_array_less(100, len(np.unique(stats["acceptance_rate"].values)))
    # Below this ArviZ warns that the momenta do not explore the energy.
    np.testing.assert_array_less(0.3, arviz.bfmi(tree)["energy"].values)
    for figure, diagnostic in {"rhat": arviz.rhat, "ess": arviz.ess}.items():
        value = float(diagnostic(tree, var_names="noise_sd")["noise_sd"])
        np.testing.assert_allclose(summary["noise_mixing"][figure], value, rtol=TOLERANCE)

    rhat = arviz.rhat(tree, var_names="f_probe")["f_probe"].values
    ess = arviz.ess(tree, var_names="f_probe", method="bulk")["f_probe"].values
    theirs = {
        "rhat_median": np.median(rhat),
        "rhat_max": rhat.max(),
        "ess_median": np.median(ess),
        "ess_min": ess.min(),
    }
    for figure, value in theirs.items():
        print(f"{figure}: {summary['predictions'][figure]:.5f}, and {value:.5f} in ArviZ {arviz.__version__}")
        np.testing.assert_allclose(summary["predictions"][figure], value, rtol=TOLERANCE)


if __name__ == "__main__":
    main()
