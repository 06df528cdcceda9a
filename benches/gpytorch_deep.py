"""GPyTorch's deep GP, by doubly stochastic variational inference.

Given a folder with train.csv and test.csv, whose response is free of noise, a number of seconds, and `cpu` or `gpu`, it
prints its error after each round of steps as JSON. The time that the error takes to measure is not counted.
"""

import json
import sys
import time
from itertools import count, islice
from pathlib import Path

import gpytorch
import numpy as np
import torch
from gpytorch.distributions import MultivariateNormal
from gpytorch.models.deep_gps import DeepGP, DeepGPLayer
from torch import Tensor

WIDTH = 4
INDUCING = 100
BATCH = 256
RATE = 0.01
"""Adam's. It falls to a tenth over the last third of the time."""
SAMPLES = 3
ROUND = 400
"""The most steps between two measurements."""


class Layer(DeepGPLayer):
    """Hidden layers have a linear mean, and the last a constant one."""

    def __init__(self, inducing: Tensor, outputs: int | None) -> None:
        inputs, batch = inducing.shape[-1], torch.Size([] if outputs is None else [outputs])
        distribution = gpytorch.variational.CholeskyVariationalDistribution(INDUCING, batch_shape=batch)
        points = inducing.expand(*batch, -1, -1).clone()
        super().__init__(gpytorch.variational.VariationalStrategy(self, points, distribution), inputs, outputs)
        self.mean = gpytorch.means.LinearMean(inputs, batch) if outputs else gpytorch.means.ConstantMean()
        kernel = gpytorch.kernels.RBFKernel(batch_shape=batch, ard_num_dims=inputs)
        self.kernel = gpytorch.kernels.ScaleKernel(kernel, batch_shape=batch)
        # Distances grow with the inputs, and so must the lengthscale at the start, or the kernel vanishes.
        kernel.lengthscale = inputs**0.5 / 2
        if outputs:
            self.mean.weights.data /= inputs**0.5
            self.mean.bias.data.zero_()

    def forward(self, x: Tensor) -> MultivariateNormal:
        return MultivariateNormal(self.mean(x), self.kernel(x))


class Model(DeepGP):
    def __init__(self, x: Tensor) -> None:
        super().__init__()
        self.hidden, self.last = Layer(x[:INDUCING], WIDTH), Layer(torch.randn(INDUCING, WIDTH), None)
        self.likelihood = gpytorch.likelihoods.GaussianLikelihood()

    def forward(self, x: Tensor) -> MultivariateNormal:
        return self.last(self.hidden(x))


def read(path: Path) -> tuple[Tensor, Tensor]:
    table = torch.tensor(np.loadtxt(path, delimiter=",", skiprows=1), dtype=torch.float32)
    return table[:, :-1], table[:, -1]


def main(folder: Path, limit: float, kind: str) -> None:
    name = torch.cuda.get_device_name() if kind == "gpu" else "cpu"
    torch.set_default_device("cuda" if kind == "gpu" else "cpu")
    torch.manual_seed(0)
    (x, y), (new, truth) = read(folder / "train.csv"), read(folder / "test.csv")
    model, centre, unit = Model(x), y.mean(), y.std()
    bound = gpytorch.mlls.DeepApproximateMLL(gpytorch.mlls.VariationalELBO(model.likelihood, model, len(y)))
    optimiser, spent, errors = torch.optim.Adam(model.parameters()), 0.0, []
    batches = (rows for _ in count() for rows in torch.randperm(len(y)).split(BATCH))
    while spent < limit:
        optimiser.param_groups[0]["lr"] = RATE * 0.1 ** max(0.0, 3 * spent / limit - 2)
        began = time.perf_counter()
        model.train()
        with gpytorch.settings.num_likelihood_samples(SAMPLES):
            for rows in islice(batches, min(ROUND, len(y) // BATCH + 1)):
                optimiser.zero_grad()
                (-bound(model(x[rows]), (y[rows] - centre) / unit)).backward()
                optimiser.step()
        if kind == "gpu":
            torch.cuda.synchronize()
        spent += time.perf_counter() - began
        model.eval()
        with torch.no_grad(), gpytorch.settings.num_likelihood_samples(32):
            mean = torch.cat([model(part).mean.mean(0) for part in new.split(BATCH)])
        errors.append([spent, float((centre + unit * mean - truth).square().mean().sqrt())])
    print(json.dumps({"version": gpytorch.__version__, "device": name, "errors": errors}))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), sys.argv[3])
