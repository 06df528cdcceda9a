"""The Python example of docs/export.md, as it stands there."""

import subprocess
import sys
from pathlib import Path

from program import ROOT


def run_example(folder: Path) -> None:
    """Runs it on the draws.zarr in a folder, and fails unless it prints the figures."""
    example = (ROOT / "docs" / "export.md").read_text(encoding="utf-8").split("```python")[1].split("```")[0]
    done = subprocess.run([sys.executable, "-c", example], cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != 0 or "noise_sd" not in done.stdout:
        raise RuntimeError(f"the example of docs/export.md failed: {done.stdout}{done.stderr}")
