"""Tests the paper's claims on simulated data. Draws the plots in docs/study/ and prints their numbers."""

import argparse
import json
import sys
from concurrent.futures import ProcessPoolExecutor

from findings import REPORTS
from program import ROOT
from trials import CLAIMS, Measures, Trial

RESULTS = ROOT / "target" / "study.jsonl"


def measure_all(trials: list[Trial], resume: bool) -> dict[Trial, Measures]:
    """One fit on each core. Each result is saved as it comes."""
    saved = [json.loads(line) for line in RESULTS.read_text().splitlines()] if resume and RESULTS.exists() else []
    results = {Trial(**trial): measures for trial, measures in saved}
    missing = [trial for trial in trials if trial not in results]
    with ProcessPoolExecutor() as pool, RESULTS.open("a" if resume else "w") as log:
        for count, (trial, measures) in enumerate(zip(missing, pool.map(Trial.measure, missing), strict=True), 1):
            results[trial] = measures
            print(json.dumps([vars(trial), measures]), file=log, flush=True)
            print(f"{count}/{len(missing)} {trial}: error {measures['error']:.4f}", file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CLAIMS, action="append", help="a claim to test; all of them by default")
    parser.add_argument("--resume", action="store_true", help="keep the fits that an earlier call finished")
    args = parser.parse_args()
    claims = args.only or list(CLAIMS)
    results = measure_all([trial for claim in claims for trial in CLAIMS[claim]], args.resume)
    for claim in claims:
        own = {trial: results[trial] for trial in CLAIMS[claim]}
        for report in REPORTS[claim]:
            print(report(own), end="\n\n")
        unmixed = sum(measures["rhat"] > 1.05 for measures in own.values())
        minutes = sum(measures["seconds"] for measures in own.values()) / 60
        print(f"{claim}: {len(own)} fits in {minutes:.0f} minutes, {unmixed} with a median R-hat above 1.05\n")


if __name__ == "__main__":
    main()
