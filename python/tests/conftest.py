import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from dhgp import DHGPRegressor

# A fit in a fraction of a second.
TINY = {"effort": "quick", "depth": 0, "knots": 16, "warmup": 10, "draws": 8, "device": "cpu"}
TINY_FLAGS = [f"--{name}={value}" for name, value in TINY.items()]


def command(*words, status=0):
    done = subprocess.run([sys.executable, "-m", "dhgp", *map(str, words)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout if status == 0 else done.stderr


def script(source):
    """Runs Python in a process of its own, and returns its output."""
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="session")
def raw():
    """A frame with gaps, a date, a category, a boolean and an idle input, and its response."""
    rng = np.random.default_rng(0)
    n = 160
    X = pd.DataFrame(
        {
            "dose": rng.uniform(0, 2, n),
            "idle": rng.normal(size=n),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 400, n), "D"),
            "soil": pd.Categorical(rng.choice(["clay", "loam", "sand"], n)),
            "watered": rng.random(n) < 0.5,
        }
    )
    y = (3 * np.sin(X["dose"]) + (X["soil"] == "loam") + rng.normal(0, 0.1, n)).rename("yield")
    X.loc[::9, "idle"] = np.nan
    X.loc[::13, "day"] = pd.NaT
    return X, y


@pytest.fixture(scope="session")
def model(raw):
    return DHGPRegressor(**TINY | {"knots": 32, "warmup": 40, "draws": 30}).fit(*raw)
