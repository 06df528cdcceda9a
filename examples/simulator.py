"""Stands for a costly simulator: reads a table of designs for a can, and writes it back with each one's cost.

A can should hold a third of a litre. Its cost is that of its metal, and of what it holds too much or too little.
"""

import csv
import math
import sys

PRICES = {"aluminium": 1.0, "steel": 1.15}

out = csv.writer(sys.stdout, lineterminator="\n")
out.writerow(["radius", "height", "ribs", "metal", "cost"])
for design in csv.DictReader(sys.stdin):
    radius, height, ribs = float(design["radius"]), float(design["height"]), int(design["ribs"])
    area = 2 * math.pi * radius * (radius + height)
    wall = 1 + (ribs - 3) ** 2 / 40
    misfit = math.log(math.pi * radius**2 * height / 333)
    out.writerow([radius, height, ribs, design["metal"], PRICES[design["metal"]] * area * wall + 900 * misfit**2])
