"""BoTorch's next batch: log expected improvement under its default GP, or under SAAS."""

import numpy as np
import torch
from botorch.acquisition import qLogExpectedImprovement
from botorch.fit import fit_fully_bayesian_model_nuts, fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.fully_bayesian import SaasFullyBayesianSingleTaskGP
from botorch.models.transforms import Standardize
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood

from program import Floats


def batch(x: Floats, y: Floats, count: int, seed: int, saas: bool) -> Floats:
    torch.manual_seed(seed)
    inputs, gains = torch.tensor(x), torch.tensor(-y[:, None])
    if saas:
        model = SaasFullyBayesianSingleTaskGP(inputs, gains, outcome_transform=Standardize(1))
        fit_fully_bayesian_model_nuts(model, warmup_steps=256, num_samples=128, thinning=16, disable_progbar=True)
    else:
        model = SingleTaskGP(inputs, gains)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    cube = torch.tensor([[0.0] * x.shape[1], [1.0] * x.shape[1]], dtype=torch.float64)
    rows, _ = optimize_acqf(qLogExpectedImprovement(model, gains.max()), cube, count, num_restarts=10, raw_samples=512)
    return np.asarray(rows.detach().numpy())
