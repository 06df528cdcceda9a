"""The collapsed log density of docs/model.md and its gradient in JAX, in float64.

Given a file from `dhgp bench --write-problem`, a number of chains, and `cpu` or `gpu`, it prints its speed as JSON, and
how far its gradient is from dhgp's.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

jax.config.update("jax_enable_x64", True)

Array = Any
SECONDS = 5.0


def scaled_exponential_integral(u: Array) -> Array:
    """eᵘ E₁(u): a series below 2 and a continued fraction above. JAX's own E₁ loops, and is far slower."""
    small, large = jnp.minimum(u, 2.0), jnp.maximum(u, 2.0)
    orders = np.arange(1, 26)
    coefficients = -((-1.0) ** orders) / (orders * np.cumprod(orders.astype(float)))
    series = -np.euler_gamma - jnp.log(small) + small * jnp.polyval(coefficients[::-1], small)
    fraction = jnp.zeros_like(u)
    for k in range(30, 0, -1):
        fraction = k * k / (large + 2 * k + 1 - fraction)
    return jnp.where(u < 2.0, jnp.exp(small) * series, 1 / (large + 1 - fraction))


def gram(x: Array, z: Array, bandwidths: Array) -> Array:
    """By the expanded square, which makes it a matrix product."""
    x, z = x * bandwidths, z * bandwidths
    return jnp.exp(2 * x @ z.T - (x * x).sum(1)[:, None] - (z * z).sum(1))


def log_density(problem: dict[str, Any], values: Array, x: Array, y: Array) -> Array:
    model, shape = problem["model"], problem["shape"]
    d, (width,), hidden, last = shape["inputs"], shape["widths"], shape["hidden_knots"], shape["last_knots"]
    knots = jnp.asarray(model["knots"]).reshape(-1, d)

    def factor(z: Array, bandwidths: Array) -> Array:
        spread = (bandwidths**2).sum()
        jitter = model["jitter"]["floor"] + model["jitter"]["full"] * spread / (1 + spread)
        return jnp.linalg.cholesky(gram(z, z, bandwidths) + jitter * jnp.eye(len(z)))

    def horseshoe(log_bandwidths: Array, tau: float) -> Array:
        return (log_bandwidths + jnp.log(scaled_exponential_integral(jnp.exp(2 * log_bandwidths) / (2 * tau**2)))).sum()

    log_sd, nodes = values[0], values[1 : 1 + width * (d + hidden)].reshape(width, d + hidden)
    links = values[1 + nodes.size :][:width]
    prior = horseshoe(nodes[:, :d], model["tau"][0]) + horseshoe(links, model["tau"][1])
    prior += -0.5 * (nodes[:, d:] ** 2).sum() - jnp.log(jnp.cosh(log_sd))

    points, outputs = jnp.concatenate([knots[:last], x]), []
    for node in nodes:
        bandwidths = jnp.exp(node[:d])
        weights = solve_triangular(factor(knots[:hidden], bandwidths).T, node[d:], lower=False)
        outputs.append(jnp.clip(gram(points, knots[:hidden], bandwidths) @ weights, -1, 1))
    centres, rows = jnp.split(jnp.stack(outputs, 1), [last])

    # In float64 the sums may come before the whitening, which saves a product over the rows.
    variance, lower = jnp.exp(2 * log_sd) / model["alpha"], factor(centres, jnp.exp(links))
    kernel, whitener = gram(rows, centres, jnp.exp(links)), solve_triangular(lower, jnp.eye(last), lower=True)
    root = jnp.linalg.cholesky(jnp.eye(last) + whitener @ (kernel.T @ kernel) @ whitener.T / variance)
    scores = solve_triangular(root, whitener @ (y @ kernel), lower=True) / variance
    fit = -model["alpha"] * len(y) * log_sd - 0.5 * y @ y / variance + 0.5 * scores @ scores
    return prior + fit - jnp.log(jnp.diag(root)).sum()


def seconds(work: Callable[[], Array]) -> float:
    """The median time, after a first call that compiles."""
    jax.block_until_ready(work())
    times: list[float] = []
    while sum(times) < SECONDS:
        began = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - began)
    return float(np.median(times))


def main(path: str, chains: int, kind: str) -> None:
    device = jax.devices(kind)[0]
    jax.config.update("jax_default_device", device)
    problem = json.loads(Path(path).read_text())
    y, values = jnp.asarray(problem["y"]), jnp.asarray(problem["state"])
    x = jnp.asarray(np.reshape(problem["x"], (len(y), -1)))
    single = jax.jit(jax.grad(lambda values, x, y: log_density(problem, values, x, y)))
    batched, states = jax.jit(jax.vmap(single, (0, None, None))), jnp.stack([values] * chains)
    with ThreadPoolExecutor(min(chains, os.cpu_count() or 1)) as pool:
        ways: dict[str, Callable[[], Array]] = {
            "one chain after another": lambda: [single(values, x, y) for _ in range(chains)],
            "chains on threads": lambda: list(pool.map(lambda _: np.asarray(single(values, x, y)), range(chains))),
        }
        # On two cores it hangs, in JAX 0.10.2.
        if kind == "gpu":
            ways["chains under vmap"] = lambda: batched(states, x, y)
        rates = {way: chains / seconds(work) for way, work in ways.items()}
    gap = np.linalg.norm(single(values, x, y) - np.asarray(problem["gradient"])) / np.linalg.norm(problem["gradient"])
    names = {"version": jax.__version__, "device": device.device_kind}
    print(json.dumps({**names, "gradients_per_second": rates, "gradient_error": float(gap)}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
