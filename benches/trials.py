"""The fits that the study makes, and what is measured on each.

All keep to the paper's setting: uniform inputs on [-1, 1]^d, |f| < 1, no rescaling, and a known σ.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from functions import FUNCTIONS
from program import columns, dhgp, read_draws, write_table

TEST_ROWS = 1000
SEEDS = 5
ROWS = [100, 200, 400, 800, 1600, 3200]
INPUTS = [10, 30, 100, 300, 1000]
ALPHAS = [0.1, 0.25, 0.5, 0.75, 0.9, 1.0]
MODELS = {
    "horseshoe, vanishing τ": "--depth 0 --tau vanishing",
    "horseshoe, τ = 1": "--depth 0 --tau 1",
    "exponential, τ = 1": "--depth 0 --prior exponential --tau 1",
    "oracle": "--depth 0 --prior oracle",
    "deep": "--depth 1 --width 2 --tau vanishing",
}
VANISHING, FIXED, EXPONENTIAL, ORACLE, DEEP = MODELS

Measures = dict[str, float]


@dataclass(frozen=True)
class Trial:
    function: str
    model: str
    n: int
    d: int
    noise: float
    knots: str
    seed: int
    alpha: float = 0.9

    def flags(self) -> str:
        function = FUNCTIONS[self.function]
        flags = f"{MODELS[self.model]} --knots {self.knots} --alpha {self.alpha} --noise {self.noise} --scale none"
        if self.model == ORACLE:
            active = ",".join(f"x{j + 1}" for j in range(function.active))
            flags += f" --active {active} --smoothness {function.smoothness}"
        length = "--warmup 300 --draws 200" if self.model == DEEP else "--warmup 100 --draws 150"
        seeds = f"--seed {self.seed} --model-seed {self.seed}"
        return f"--plain {flags} {length} --chains 2 {seeds} --threads 1 --device cpu"

    def measure(self) -> Measures:
        """Trials that differ only in the model see the same data, and those that differ in d the same active inputs."""
        function = FUNCTIONS[self.function]
        rng = np.random.default_rng([self.seed, self.n])
        noise = self.noise * rng.standard_normal(self.n)
        x, new = np.split(rng.uniform(-1, 1, (self.d, self.n + TEST_ROWS)).T, [self.n])
        truth = function.values(new)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_table(folder / "train.csv", x, function.values(x) + noise)
            write_table(folder / "test.csv", new, truth)
            dhgp(folder, f"fit train.csv --out run {self.flags()}")
            got = columns(dhgp(folder, "predict run test.csv"))
            summary = json.loads(dhgp(folder, "summary run --json"))
            active, inactive = np.split(read_draws(folder / "run").first_bandwidths, [function.active], axis=1)
        squares = (got["mean"] - truth) ** 2
        measures = {
            "error": np.sqrt(squares.mean()),
            "radius": np.sqrt((squares + got["sd"] ** 2).mean()),
            "coverage": ((got["lower"] <= truth) & (truth <= got["upper"])).mean(),
            "length": (got["upper"] - got["lower"]).mean(),
            "active": np.median(active),
            "inactive": np.median(inactive),
            "largest inactive": np.median(inactive.max(axis=1)),
            "rhat": summary["predictions"]["rhat_median"],
            "seconds": summary["seconds"],
        }
        return {name: float(value) for name, value in measures.items()}


CLAIMS = {
    "rows": [
        Trial(function, model, n, 10, 0.25, knots, seed)
        for function, knots in [("rough", "128"), ("smooth", "64"), ("surface", "160")]
        for model in [VANISHING, ORACLE]
        for n in ROWS
        for seed in range(SEEDS)
    ],
    "inputs": [
        Trial("surface", model, 128, d, 0.1, "all", seed)
        for model in [VANISHING, FIXED, EXPONENTIAL, ORACLE]
        for d in INPUTS
        for seed in range(3)
    ],
    "depth": [
        Trial("composition", model, n, 10, 0.1, knots, seed)
        for model, knots in [(VANISHING, "all"), (DEEP, "64,48")]
        for n in [50, 100, 200, 400]
        for seed in range(4)
    ],
    "coverage": [
        Trial(function, VANISHING, 400, 10, 0.25, "64", seed, alpha)
        for function in ["rough", "smooth"]
        for alpha in ALPHAS
        for seed in range(4 * SEEDS)
    ],
}
