"""Charts of answers and fits: tornadoes, posteriors along a sequence, mixtures, and EM's progress."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from sepset.analysis.sensitivity import Sensitivity
from sepset.plot.boxes import shortened
from sepset.plot.picture import BLUE, INK, ORANGE, Picture
from sepset.runtime.errors import DataError, listing

_MOST_POINTS, _MOST_NAMED = 5000, 30


def tornado(sensitivity: Sensitivity, n: int = 10, spread: float = 0.1) -> Picture:
    """How far the posterior moves as each parameter does, by up to `spread` times its value."""
    curves, now = sensitivity.largest(n, spread), sensitivity.probability
    if not curves:
        raise DataError(f"no parameter moves P({sensitivity.question})")
    picture, axes = _chart(8, 1.2 + 0.3 * len(curves))
    for way, colour in ((-spread, ORANGE), (spread, BLUE)):
        ends = np.array([curve(min(curve.parameter.value * (1 + way), 1 - 1e-9)) for curve in curves])
        axes.barh(range(len(curves)), ends - now, left=now, color=colour, label=f"parameter {100 * way:+g}%")
    axes.set_yticks(range(len(curves)), [shortened(curve.parameter, 60) for curve in curves])
    axes.axvline(now, color=INK, linewidth=1)
    axes.use_sticky_edges = False
    axes.set(xlabel=f"P({shortened(sensitivity.question, 60)})", ylim=(len(curves) - 0.4, -0.6))
    picture.legend(loc="outside upper right", ncols=2, frameon=False)
    return picture.literal()


def sequence(posteriors: Any, states: Sequence[Any] | None = None) -> Picture:
    """Rows of probabilities, one for each step, as `predict_proba`, `filtered` or `smoothed` give them."""
    shares = np.asarray(posteriors, np.float64)
    if shares.ndim != 2 or not (shares.size and shares.min() >= 0 and shares.max() <= 1 + 1e-9):
        raise DataError("posteriors must be probabilities, with a row for each step and a column for each state")
    names = list(getattr(posteriors, "columns", range(shares.shape[1])) if states is None else states)
    if len(names) != shares.shape[1]:
        raise DataError(f"there are {len(names):,} states for {shares.shape[1]:,} columns")
    starts = np.arange(0, len(shares), -(-len(shares) // _MOST_POINTS))  # more steps than dots are averaged
    means = np.add.reduceat(shares, starts) / np.diff(starts, append=len(shares))[:, None]
    picture, axes = _chart(8, 1.3 + 0.25 * min(len(names), _MOST_NAMED))
    extent = -0.5, len(shares) - 0.5, shares.shape[1] - 0.5, -0.5
    image = axes.imshow(means.T, "Blues", aspect="auto", interpolation="nearest", vmin=0, vmax=1, extent=extent)
    if len(names) <= _MOST_NAMED:
        axes.set_yticks(range(shares.shape[1]), [shortened(name, 30) for name in names])
    axes.set_xlabel("step")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    picture.colorbar(image, label="probability")
    return picture.literal()


def mixture(model: Any, X: Any, columns: Sequence[Any] | None = None) -> Picture:
    """One or two columns of numbers, by default the first, with each row in the colour of its likeliest component.

    An ellipse lies two standard deviations from a component's mean in these rows.
    """
    import pandas as pd

    from sepset.data.kinds import wrapped

    frame = wrapped(X).as_pandas() if hasattr(X, "columns") else pd.DataFrame(np.asarray(X))
    numeric = list(frame.select_dtypes("number").columns)
    names = numeric[:2] if columns is None else [columns] if isinstance(columns, str | int) else list(columns)
    if len(names) not in (1, 2) or not set(names) <= set(numeric):
        raise DataError(f"columns must be one or two that hold numbers; those are {listing(numeric) or 'none'}")
    points = frame[names].to_numpy(np.float64, na_value=np.nan)
    seen = ~np.isnan(points).any(axis=1)
    points, shares = points[seen], np.asarray(model.predict_proba(X))[seen]
    (picture, axes), count = _chart(6.5, 4.5), shares.shape[1]
    colours, labels = (
        [f"C{at}" for at in range(count)],
        [f"{at}: {own:.0%}" for at, own in enumerate(shares.mean(axis=0))],
    )
    if len(names) == 1:
        axes.hist(np.tile(points, count), 40, weights=shares, stacked=True, color=colours, label=labels)
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 100)).view(np.float64).reshape(-1, 2)
    shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    for at, weights in enumerate(shares.T if len(names) == 2 else ()):
        axes.scatter(
            *points[shown][shares[shown].argmax(axis=1) == at].T,
            10,
            colours[at],
            alpha=0.6,
            linewidths=0,
            label=labels[at],
        )
        if weights.sum() > 2:
            variances, turns = np.linalg.eigh(np.cov(points.T, aweights=weights, ddof=0))
            axes.plot(
                *(np.average(points, 0, weights) + 2 * circle * abs(variances) ** 0.5 @ turns.T).T, color=colours[at]
            )
    axes.set(xlabel=shortened(names[0], 60), ylabel=shortened([*names, "rows"][1], 60))
    picture.legend(loc="outside right upper", title="component", frameon=False)
    return picture.literal()


def trace(model: Any) -> Picture:
    """The objective after each step, for an estimator or a network that was fitted in steps."""
    values = getattr(model, "trace_", getattr(getattr(model, "report", None), "trace", ()))
    if not len(values):
        raise DataError("this model has no trace: it was not fitted in steps, or has been saved since")
    picture, axes = _chart(6, 3.5)
    axes.plot(range(1, len(values) + 1), values, ".-", color=BLUE)
    axes.set(xlabel="step", ylabel="objective")
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return picture


def _chart(width: float, height: float) -> tuple[Picture, Any]:
    picture = Picture((width, height), layout="constrained")
    axes = picture.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    return picture, axes
