#!/usr/bin/env bash
# Finds the cheapest can in 32 runs of simulator.py. It writes to the current folder.
set -euo pipefail
here=$(dirname "$0")

python3 "$here/simulator.py" <"$here/designs.csv" | tee all.csv >first.csv
dhgp fit first.csv --noise 0 --effort quick --out round0 >/dev/null
for round in 1 2 3 4 5 6; do
  dhgp suggest "round$((round - 1))" --goal min --count 4 --bounds radius=2.5..5,height=5..14,ribs=0..6 |
    python3 "$here/simulator.py" >more.csv
  dhgp update "round$((round - 1))" more.csv --out "round$round" >/dev/null
  tail -n +2 more.csv >>all.csv
done
tail -n +2 all.csv | sort -t, -k5 -g | sed -n 1p
