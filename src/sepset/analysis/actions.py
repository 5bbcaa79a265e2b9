"""The action of least expected loss, for one posterior or for each row of a table."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sepset.analysis.losses import loss_table
from sepset.analysis.rules import first_best
from sepset.inference.gaussian.results import Density
from sepset.inference.queries import marginals
from sepset.inference.results import Distribution
from sepset.model.factor import Factor
from sepset.model.frozen import by_label, float_array
from sepset.model.labels import Label, as_number, label_array
from sepset.model.networks import Network
from sepset.model.nodes import checked_rows
from sepset.model.variable import Continuous, Name, Variable
from sepset.runtime.arrays import Floats
from sepset.runtime.errors import DataError, ModelError


class Choice(NamedTuple):
    """`risk` is the expected loss. A case that is `rejected` has no action, and the cost of rejecting as its risk."""

    action: Label
    risk: float
    rejected: bool
    risks: dict[Label, float]  # of each action in a loss table


def best_action(
    posterior: Any, loss: Any = None, *, quantile: float | None = None, reject: float | None = None
) -> Choice:
    """`posterior` is a variable's entry in `marginals`, a mapping from states to probabilities, or an array of draws.

    `loss` is a table, "squared" or "absolute"; `quantile` asks for that quantile's loss. `reject` is the cost of no
    action.
    """
    weights = _slopes(loss, quantile)
    posterior = _of_one_variable(posterior)
    try:
        posterior = by_label(posterior) if weights == () else posterior
        if isinstance(posterior, Mapping):
            variable = posterior.variable if isinstance(posterior, Distribution) else Variable("state", list(posterior))
            shares = checked_rows(float_array(list(posterior.values()), "the probabilities"), variable, ())
        elif not isinstance(posterior, Density):
            points = float_array(np.asarray(posterior), "the draws")
            if points.size > 1 and points.min() >= 0 and points.max() < 1 and abs(points.sum() - 1) < 1e-6:
                raise DataError("these numbers look like probabilities, not draws; give a mapping from the states")
    except ModelError as error:
        raise DataError(str(error)) from None
    if isinstance(posterior, Mapping):
        actions, risks, table = _for_states(variable, shares[None], loss, weights)
        each = dict(zip(table[0], table[1][0].tolist(), strict=True)) if table else {}
    elif isinstance(posterior, Density):
        (actions, risks), each = _for_density(posterior, weights), {}
    elif points.ndim == 1 and points.size and np.isfinite(points).all():
        (actions, risks), each = _for_points(points, np.full((1, len(points)), 1 / len(points)), weights), {}
    else:
        raise DataError("a posterior is an entry of marginals, a mapping from states, or one variable's finite draws")
    if not (weights or isinstance(posterior, Mapping) or (loss is None and isinstance(posterior, Density))):
        raise DataError("for a continuous posterior the loss is 'squared', 'absolute' or a quantile's")
    risk, cost = float(risks[0]), _checked_cost(reject)
    return Choice(None, cost, True, each) if risk > cost else Choice(actions.tolist()[0], risk, False, each)


def _of_one_variable(posterior: Any) -> Any:
    if isinstance(posterior, Factor) and len(posterior.scope) == 1:
        return dict(zip(posterior.scope[0].states, posterior.values.tolist(), strict=True))
    if isinstance(posterior, Mapping) and any(isinstance(own, Mapping | Density) for own in posterior.values()):
        raise DataError("the posterior must be one variable's, as in marginals(model, evidence)[target]")
    return posterior


def best_actions(
    model: Any,
    frame: Any,
    loss: Any = None,
    *,
    target: Name | None = None,
    quantile: float | None = None,
    reject: float | None = None,
    **options: Any,
) -> Any:
    """A frame with each row's `action`, `risk` and `rejected`: from a network and its `target`, with the `options` of
    `predict`; or from `predict_proba`."""
    from sepset.data.kinds import wrapped
    from sepset.data.tables import as_file

    weights, cost = _slopes(loss, quantile), _checked_cost(reject)
    if isinstance(model, Network) == (target is None) or not (target is not None or hasattr(model, "predict_proba")):
        raise DataError("best_actions takes a network with a target, or a fitted classifier without one")
    if target is None:
        shares = np.asarray(model.predict_proba(frame, **options), np.float64)
        if not (usable := np.isfinite(shares).all(axis=1)).all():
            raise DataError(f"the classifier gives no probabilities for row {usable.argmin()}")
        classes = getattr(model, "classes_", range(shares.shape[1]))
        actions, risks, _ = _for_states(Variable("class", list(classes)), shares, loss, weights)
    elif (file := as_file(frame)) is not None:
        import pandas as pd

        options |= {"target": target, "quantile": quantile, "reject": reject}
        return pd.concat([best_actions(model, piece, loss, **options) for piece in file.frames(model.index)])
    else:
        actions, risks = _for_rows(model, frame, model.variable(target), loss, weights, options)
    rejected = risks > cost
    if (idle := rejected | np.isnan(risks)).any():
        actions = np.where(idle, math.nan if weights else None, actions)
    columns = {"action": actions, "risk": np.minimum(risks, cost), "rejected": rejected}
    if len(getattr(frame, "columns", ())):
        return wrapped(frame).columns(columns)
    import pandas as pd

    return pd.DataFrame(columns)


_Slopes = tuple[
    float, ...
]  # the loss for each unit too low and too high; one number if it is squared; none for a table


def _slopes(loss: Any, quantile: float | None) -> _Slopes:
    if quantile is not None:
        if loss is not None or not (isinstance(quantile, numbers.Real) and 0 < quantile < 1):
            raise DataError(f"quantile must be between 0 and 1, and stands in place of loss, not {quantile!r}")
        return quantile, 1 - quantile
    if isinstance(loss, str) and loss not in ("squared", "absolute"):
        raise DataError(f"loss must be a table, 'squared' or 'absolute', not {loss!r}")
    return {"squared": (1.0,), "absolute": (1.0, 1.0)}[loss] if isinstance(loss, str) else ()


def _checked_cost(reject: float | None) -> float:
    if reject is not None and not (isinstance(reject, numbers.Real) and math.isfinite(reject)):
        raise DataError(f"reject must be the cost of taking no action, not {reject!r}")
    return math.inf if reject is None else float(reject)


def _for_rows(
    model: Network, frame: Any, variable: Variable, loss: Any, weights: _Slopes, options: dict[str, Any]
) -> tuple[Any, Floats]:
    from sepset.data.frames import CodedFrame
    from sepset.data.kinds import wrapped
    from sepset.inference.rows import predict

    if not variable.states and not weights and loss is not None:
        loss_table(loss, variable)
    found = wrapped(predict(model, frame, [variable.name], **options))
    columns = np.array([found.floats(at) for at in range(len(found.names))])
    if variable.states:
        return _for_states(variable, columns.T, loss, weights)[:2]
    if len(weights) < 2:
        return columns[0], columns[1] ** 2
    if len(model.continuous) == len(model.variables):  # then each posterior is the standard Gaussian, moved and scaled
        action, risk = _for_density(Density(Continuous(0), np.ones(1), np.zeros(1), np.ones(1)), weights)
        return columns[0] + action * columns[1], risk * columns[1]
    coded = CodedFrame(model, frame, options.get("on_unknown", "error"), model.positions([variable.name]))
    results = np.full((2, len(frame)), math.nan)
    for row in np.flatnonzero(~np.isnan(columns[0])).tolist():
        known = {model.variables[at]: own[row] for at, own in coded.values.items() if not math.isnan(own[row])}
        density: Any = marginals(model, coded.evidence(row) | known, [variable.name])[variable.name]
        results[:, row : row + 1] = _for_density(density, weights)
    return results[0], results[1]


def _for_states(variable: Variable, shares: Floats, loss: Any, weights: _Slopes) -> tuple[Any, Floats, Any]:
    """For each row of probabilities. The third result has a table's actions, and all their risks."""
    if weights:
        if None in (points := [as_number(state) for state in variable.states]):
            raise DataError(f"this loss needs numbers, and the states of {variable.name!r} are not; give a loss table")
        return *_for_points(np.array(points, np.float64), shares, weights), None
    actions, losses = loss_table(loss, variable)
    best = first_best(-(risks := shares @ losses.T))
    return label_array(actions).take(best), risks[np.arange(len(best)), best], (actions, risks)


def _for_points(points: Floats, shares: Floats, weights: _Slopes) -> tuple[Floats, Floats]:
    if len(weights) < 2:
        means = shares @ points
        return means, (shares * (points - means[:, None]) ** 2).sum(axis=1)
    (low, high), order = weights, np.argsort(points)
    actions = points[order][(shares[:, order].cumsum(axis=1) >= low / (low + high) - 1e-12).argmax(axis=1)]
    misses = points - actions[:, None]
    return actions, (shares * np.maximum(low * misses, -high * misses)).sum(axis=1)


def _for_density(density: Density, weights: _Slopes) -> tuple[Floats, Floats]:
    if len(weights) < 2 or not density.variances.all():
        return np.array([density.mean]), np.array([density.variance])
    from scipy import special

    (low, high), spreads = weights, np.sqrt(density.variances)
    action = float(density.quantile(low / (low + high)))
    scores = (action - density.means) / spreads
    too_high = spreads * (scores * special.ndtr(scores) + np.exp(-(scores**2) / 2) / math.sqrt(2 * math.pi))
    return np.array([action]), np.array([(low + high) * (density.weights @ too_high) + low * (density.mean - action)])
