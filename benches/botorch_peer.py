"""BoTorch's next batch: log expected improvement under its default GP or under SAAS, or its noisy form."""

import numpy as np
import torch
from botorch.acquisition import qLogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.objective import GenericMCObjective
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


def noisy_batch(x: Floats, y: Floats, count: int, seed: int, is_mixture: bool) -> Floats:
    """`y` has the loss, and perhaps a cost that must not exceed 0."""
    torch.manual_seed(seed)
    inputs, d = torch.tensor(x), x.shape[1]
    model = SingleTaskGP(inputs, torch.tensor(y))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    criterion = qLogNoisyExpectedImprovement(
        model,
        inputs,
        objective=GenericMCObjective(lambda samples, X=None: -samples[..., 0]),  # noqa: N803
        constraints=[lambda samples: samples[..., 1]] if y.shape[1] > 1 else None,
    )
    cube = torch.tensor([[0.0] * d, [1.0] * d], dtype=torch.float64)
    sums = [(torch.arange(d), torch.ones(d, dtype=torch.float64), 1.0)] if is_mixture else None
    rows, _ = optimize_acqf(criterion, cube, count, num_restarts=10, raw_samples=512, equality_constraints=sums)
    return np.asarray(rows.detach().numpy())
