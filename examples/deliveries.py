"""Fits a raw table from Python, checks its intervals on later rows, and writes report.html."""

from pathlib import Path

import pandas as pd

from dhgp import DHGPRegressor

table = pd.read_csv(Path(__file__).with_name("deliveries.csv"), parse_dates=["date"], dayfirst=True)
table = table.dropna(subset="minutes")
X, y = table.drop(columns="minutes"), table["minutes"]

model = DHGPRegressor(effort="quick", ignore="order", group={"distance": ["km", "miles"]}).fit(X[:500], y[:500])
print(model.importance())

low, high = model.predict_interval(X[500:], level=0.9).T
print(f"{y[500:].between(low, high).mean():.0%} of the new rows lie within their 90% intervals")
model.report("report.html")
