"""The peer that most users would try first: an exact squared-exponential GP with one lengthscale for each input."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from program import Floats

MOST_ROWS = 3000


def gram(logs: Floats, a: Floats, b: Floats) -> Floats:
    """`logs` holds the log variances of f and of the noise, then the log bandwidths."""
    return np.asarray(np.exp(logs[0] - cdist(a * np.exp(logs[2:]), b * np.exp(logs[2:]), "sqeuclidean")))


def loss(logs: Floats, x: Floats, y: Floats) -> tuple[float, Floats]:
    """Minus the log marginal likelihood, and its gradient."""
    signal = gram(logs, x, x)
    factor = cho_factor(signal + np.exp(logs[1]) * np.eye(len(y)))
    inverse = cho_solve(factor, np.eye(len(y)))
    weights = inverse @ y
    adjoint = (inverse - np.outer(weights, weights)) / 2
    weighted = adjoint * signal
    squares = 2 * (weighted.sum(1) @ x**2 - np.sum(x * (weighted @ x), axis=0))
    gradient = np.array([weighted.sum(), np.exp(logs[1]) * np.trace(adjoint), *(-2 * np.exp(2 * logs[2:]) * squares)])
    return float(y @ weights / 2 + np.log(np.diag(factor[0])).sum()), gradient


def predict(x: Floats, y: Floats, new: Floats) -> Floats:
    """The mean at the new rows, under the hyperparameters of greatest marginal likelihood."""
    x, y, d = x[:MOST_ROWS], y[:MOST_ROWS], x.shape[1]
    x, new, scores = (x - x.mean(0)) / x.std(0), (new - x.mean(0)) / x.std(0), (y - y.mean()) / y.std()
    start, bounds = np.array([0, -2.0, *[-np.log(2 * d) / 2] * d]), [(-5, 7), (-16, 1), *[(-9, 4)] * d]
    logs = minimize(loss, start, (x, scores), "L-BFGS-B", jac=True, bounds=bounds, options={"maxiter": 150}).x
    weights = cho_solve(cho_factor(gram(logs, x, x) + np.exp(logs[1]) * np.eye(len(y))), scores)
    return np.asarray(y.mean() + y.std() * gram(logs, new, x) @ weights)
