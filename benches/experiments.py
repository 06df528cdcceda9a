"""Experiments with noise, and the search for their optimum by dhgp, by BoTorch's qLogNEI and at random."""

import io
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from program import Floats, columns, dhgp
from simulations import BATCH, SEARCHES, branin, hartmann, hypercube, within


@dataclass(frozen=True)
class Experiment:
    """Its inputs lie in the unit cube."""

    loss: Callable[[Floats], Floats]
    inputs: int
    minimum: float
    noise: float
    first_runs: int
    runs: int
    cost: Callable[[Floats], Floats] | None = None
    """A second response, measured with the same noise, which must not exceed 0."""
    is_mixture: bool = False

    def spread(self, rows: int, seed: int) -> Floats:
        u = hypercube(rows, self.inputs, seed)
        return np.log(u) / np.log(u).sum(1, keepdims=True) if self.is_mixture else u

    def truth(self, x: Floats) -> Floats:
        return np.column_stack([self.loss(x), *([self.cost(x)] if self.cost else [])])


def beyond_disk(u: Floats) -> Floats:
    """It leaves one of Branin's three minima (Gelbart, Snoek and Adams, 2014)."""
    a, b = within(u, (-5, 10), (0, 15))
    return np.asarray((a - 2.5) ** 2 + (b - 7.5) ** 2 - 50)


def blend(u: Floats) -> Floats:
    """Five parts, of which the best blend has four."""
    off = u - [0.4, 0.3, 0.2, 0.1, 0.0]
    return np.asarray(30 * (1 - np.exp(-(off**2) @ [4, 3, 5, 2, 1] - 2 * (off[:, 0] - off[:, 2]) ** 2)) + 5 * u[:, 4])


EXPERIMENTS = {
    "branin": Experiment(branin, 2, SEARCHES["branin"].minimum, 2.0, 8, 40),
    "hartmann": Experiment(hartmann, 6, SEARCHES["hartmann"].minimum, 0.1, 12, 60),
    "idle": Experiment(lambda u: branin(u[:, :2]), 20, SEARCHES["branin"].minimum, 2.0, 16, 48),
    "disk": Experiment(branin, 2, SEARCHES["branin"].minimum, 2.0, 8, 32, cost=beyond_disk),
    "mixture": Experiment(blend, 5, 0.0, 1.0, 12, 36, is_mixture=True),
}


def suggested(folder: Path, table: str, request: str, flags: str) -> str:
    """The next batch for a growing table. Its first call fits it, and the later ones update that run."""
    step = len(list(folder.glob("run*")))
    (folder / "all.csv").write_text(table)
    command = f"update run{step - 1} all.csv" if step else f"fit all.csv --device cpu {flags}"
    dhgp(folder, f"{command} --out run{step} --threads 1")
    return dhgp(folder, f"suggest run{step} --count {BATCH} --threads 1 {request}")


def our_batch(folder: Path, experiment: Experiment, x: Floats, y: Floats, flags: str) -> Floats:
    names, targets = [f"x{j + 1}" for j in range(x.shape[1])], ["y", "cost"][: y.shape[1]]
    table = io.StringIO()
    np.savetxt(table, np.hstack([x, y]), fmt="%.8g", delimiter=",", header=",".join(names + targets), comments="")
    request = "--goal min --target y --bounds " + ",".join(f"{name}=0.0..1.0" for name in names)
    request += " --subject-to cost<=0" * bool(experiment.cost)
    request += f" --subject-to {'+'.join(names)}=1" * experiment.is_mixture
    found = columns(suggested(folder, table.getvalue(), request, f"--target {','.join(targets)} {flags}"))
    return np.column_stack([found[name] for name in names])


def regret(seed: int, name: str, method: str, flags: str) -> float:
    """That of the best row that was run, by its true loss, among those that truly satisfy any constraint."""
    if name == "reaction":
        return reaction_regret(seed, flags)
    experiment, rng = EXPERIMENTS[name], np.random.default_rng(seed)

    def measured(x: Floats) -> Floats:
        return np.asarray(rng.normal(experiment.truth(x), experiment.noise))

    x = experiment.spread(experiment.runs if method == "random" else experiment.first_runs, seed)
    y = measured(x)
    with tempfile.TemporaryDirectory() as folder:
        while len(x) < experiment.runs:
            if method == "dhgp":
                new = our_batch(Path(folder), experiment, x, y, flags)
            else:
                import botorch_peer

                new = botorch_peer.noisy_batch(x, y, BATCH, seed, experiment.is_mixture)
            x, y = np.vstack([x, new]), np.vstack([y, measured(new)])
    truth = experiment.truth(x)
    return float(truth[(truth[:, 1:] <= 0).all(1), 0].min(initial=np.inf) - experiment.minimum)


def reaction_yield(row: list[str]) -> float:
    best, temperature = {"A": (86, 72), "B": (80, 95), "C": (72, 60)}[row[0]]
    heat, equivalents, concentration = map(float, row[1:])
    return best - ((heat - temperature) / 12) ** 2 - 1.5 * (equivalents - 3) ** 2 - 8 * (concentration + 1.5) ** 2


def reaction_regret(seed: int, flags: str) -> float:
    """Three catalysts, two numbers and a whole one: 12 random runs and six batches, with noise of sd 1."""
    rng = np.random.default_rng(seed)
    rows = [[own, *map(str, (rng.uniform(30, 120), rng.integers(1, 7), rng.uniform(-3, 0)))] for own in "ABC" * 4]
    table, request = ["catalyst,temp,equiv,lconc,y"], "--goal max --bounds temp=30.0..120.0,equiv=1..6,lconc=-3.0..0.0"
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(6):
            table += [f"{','.join(row)},{rng.normal(reaction_yield(row)):.3f}" for row in rows[len(table) - 1 :]]
            lines = suggested(Path(folder), "\n".join(table), request, flags).splitlines()[1:]
            rows += [line.split(",")[:4] for line in lines]
    return 86 - max(map(reaction_yield, rows))
