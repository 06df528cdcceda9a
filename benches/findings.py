"""Turns the study's results into plots and Markdown tables."""

from collections.abc import Callable, Iterable, Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from functions import FUNCTIONS
from program import ROOT, Floats
from trials import ALPHAS, DEEP, EXPONENTIAL, FIXED, INPUTS, ORACLE, VANISHING, Measures, Trial

Results = dict[Trial, Measures]

PLOTS = ROOT / "docs" / "study"
COLOURS = {VANISHING: "#0072b2", FIXED: "#56b4e9", EXPONENTIAL: "#d55e00", ORACLE: "#555555", DEEP: "#009e73"}


def series(results: Results, along: str, measure: str, **where: str) -> tuple[Floats, Floats]:
    """The values of the trials' field `along`, and the measure by value and seed."""
    chosen = [trial for trial in results if all(getattr(trial, field) == value for field, value in where.items())]
    places = sorted({getattr(trial, along) for trial in chosen})
    values = [[results[trial][measure] for trial in chosen if getattr(trial, along) == place] for place in places]
    return np.array(places, dtype=float), np.array(values)


def draw(axes: Axes, points: tuple[Floats, Floats], label: str, colour: str, style: str = "-") -> None:
    """A dot for each seed, and a line through their means."""
    places, values = points
    axes.plot(np.repeat(places, values.shape[1]), values.ravel(), ".", color=colour, alpha=0.35, markersize=4)
    axes.plot(places, values.mean(axis=1), style, color=colour, label=label)
    axes.set_xticks(places, [f"{place:g}" for place in places])
    axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def slope(points: tuple[Floats, Floats]) -> str:
    """Of the logarithms: the mean over the seeds, and its standard error."""
    slopes = np.polyfit(np.log(points[0]), np.log(points[1]), 1)[0]
    return f"{slopes.mean():.2f} ± {slopes.std(ddof=1) / np.sqrt(len(slopes)):.2f}".replace("-", "−")


def means(points: tuple[Floats, Floats], digits: str = ".3f") -> list[str]:
    return [format(mean, digits) for mean in points[1].mean(axis=1)]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows])


def panels(count: int, across: str, up: str, scale: str = "log") -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(min(3.6 * count + 1.6, 11), 3.6), layout="constrained")
    all_axes = [figure.add_subplot(1, count, index + 1, xlabel=across, ylabel=up) for index in range(count)]
    for axes in all_axes:
        axes.set(xscale=scale, yscale=scale)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, all_axes


def save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.legend(frameon=False, fontsize=8)
        low, high = axes.get_ylim()
        if axes.get_yscale() == "log" and high < 100 * low:
            ticks = [tick for power in range(-4, 2) for step in (1, 2, 5) if low < (tick := step * 10.0**power) < high]
            axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.tick_params(axis="y", which="minor", labelleft=False)
    PLOTS.mkdir(exist_ok=True)
    # Text stays text, and the same results give the same bytes.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "dhgp"}):
        figure.savefig(PLOTS / f"{name}.svg", metadata={"Date": None, "Creator": None})


def against_rows(results: Results) -> str:
    figure, all_axes = panels(3, "rows n", "L² error of the posterior mean")
    rows = []
    for axes, name in zip(all_axes, ["rough", "smooth", "surface"], strict=True):
        function = FUNCTIONS[name]
        row = [function.label, f"−{-function.rate:.2f}"]
        for model in [VANISHING, ORACLE]:
            errors = series(results, "n", "error", function=name, model=model)
            draw(axes, errors, model, COLOURS[model])
            row += [slope(errors), means(errors)[-1]]
        n, values = series(results, "n", "error", function=name, model=VANISHING)
        theory = n**function.rate * np.exp(np.mean(np.log(values.mean(axis=1) / n**function.rate)))
        axes.plot(n, theory, "k:", label=f"the theory's slope, {row[1]}")
        axes.set_title(function.label)
        rows.append(row)
    save(figure, "rows")
    return table(
        ["Function", "Theory", "Horseshoe", "Error at the largest n", "Oracle", "Error at the largest n"], rows
    )


def bandwidths_against_rows(results: Results) -> str:
    figure, (axes,) = panels(1, "rows n", "bandwidth (posterior median)")
    function, rows = FUNCTIONS["rough"], []
    for measure, style in [("active", "-"), ("largest inactive", "--"), ("inactive", "-.")]:
        points = series(results, "n", measure, function="rough", model=VANISHING)
        draw(axes, points, measure, COLOURS[VANISHING], style)
        rows.append([measure, means(points, ".2g")[0], means(points, ".2g")[-1], slope(points)])
    n = points[0]
    axes.plot(n, n ** (1 / (2 * function.smoothness + 1)), ":", color=COLOURS[ORACLE], label="the oracle's two")
    axes.plot(n, n**-0.5, ":", color=COLOURS[ORACLE])
    axes.set(title=f"{function.label}, d = 10, {VANISHING}", ylim=(1e-6, 30))
    save(figure, "inactive-rows")
    return table(["Bandwidth", f"n = {n[0]:g}", f"n = {n[-1]:g}", "Slope in n"], rows)


def by_prior(results: Results, measure: str, up: str, name: str, digits: str) -> str:
    figure, (axes,) = panels(1, "inputs d", up)
    rows = []
    for model in [VANISHING, FIXED, EXPONENTIAL, ORACLE]:
        points = series(results, "d", measure, model=model)
        draw(axes, points, model, COLOURS[model])
        rows.append([model, *means(points, digits)])
    axes.set_title(f"{FUNCTIONS['surface'].label}, n = {next(iter(results)).n}")
    save(figure, name)
    return table(["Prior", *(f"d = {d}" for d in INPUTS)], rows)


def against_inputs(results: Results) -> str:
    return by_prior(results, "error", "L² error of the posterior mean", "inputs", ".3f")


def bandwidths_against_inputs(results: Results) -> str:
    return by_prior(results, "largest inactive", "largest inactive bandwidth", "inactive-inputs", ".2g")


def against_depth(results: Results) -> str:
    figure, (axes,) = panels(1, "rows n", "L² error of the posterior mean")
    rows = []
    for label, model in [("depth 0", VANISHING), ("depth 1", DEEP)]:
        errors = series(results, "n", "error", model=model)
        draw(axes, errors, label, COLOURS[model])
        rows.append([label, *means(errors), slope(errors)])
    axes.set_title(FUNCTIONS["composition"].label)
    save(figure, "depth")
    return table(["Model", *(f"n = {n:g}" for n in errors[0]), "Slope"], rows)


def against_alpha(results: Results) -> str:
    figure, all_axes = panels(2, "α", "coverage of f by 95% intervals", "linear")
    rows = []
    for axes, name in zip(all_axes, ["rough", "smooth"], strict=True):
        label = FUNCTIONS[name].label
        draw(axes, series(results, "alpha", "coverage", function=name), "mean over data sets", COLOURS[VANISHING])
        axes.axhline(0.95, color="k", linestyle=":")
        axes.set(title=label, ylim=(0.5, 1.01))
        for measure in ["coverage", "length", "error"]:
            rows.append([label, measure, *means(series(results, "alpha", measure, function=name))])
    save(figure, "coverage")
    return table(["Function", "Measure", *(f"α = {alpha:g}" for alpha in ALPHAS)], rows)


REPORTS: dict[str, list[Callable[[Results], str]]] = {
    "rows": [against_rows, bandwidths_against_rows],
    "inputs": [against_inputs, bandwidths_against_inputs],
    "depth": [against_depth],
    "coverage": [against_alpha],
}
