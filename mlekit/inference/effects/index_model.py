"""Predictions and average marginal effects of a single-index model, E[y | x] = m(xᵀβ)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data.assembly import Design
from mlekit.display.annotated_frame import attach_notes
from mlekit.errors import format_list
from mlekit.inference.effects.counterfactuals import (
    DesignDerivative,
    build_counterfactuals,
    select_effect_variables,
)
from mlekit.inference.effects.offset import evaluate_offset
from mlekit.inference.estimates import Estimates
from mlekit.inference.student import Dof, combine_dof, label_dof
from mlekit.inference.wald import compute_delta_std_errors, compute_wald_interval

type Mean = Callable[[Array], tuple[Array, Array, Array]]  # m and its first two derivatives


def evaluate_identity_mean(index: Array) -> tuple[Array, Array, Array]:
    return index, np.ones_like(index), np.zeros_like(index)


def compute_index_effects(
    fit: Estimates, design: Design, mean: Mean, cov: str, V: Array, at: Any, level: float | None
) -> pd.DataFrame:
    """Return each variable's average marginal effect. `V` is the covariance without NaN.

    With η = xᵀβ, the effect is the average of m′(η) ∂η/∂x for a continuous variable, and of
    m(η₁) − m(η₀) for a change of level. Each row of G is the gradient of one effect in β.
    """
    offset, offset_derivatives, at = evaluate_offset(design, at)
    k, variables = len(design.names), select_effect_variables(design, at)
    X = (
        design.X
        if variables.evaluation_frame is variables.frame
        else variables.evaluation_frame.build_matrix({}, len(design.y))
    )
    offset = np.zeros(1) if offset is None else offset
    w = np.ones(len(X)) if design.sampling.totals is None else design.sampling.totals
    w = w / w.sum()
    _, first_derivative, second_derivative = (
        w * part for part in mean(X @ fit.values[:k] + offset)
    )
    has_no_variance = np.isnan(fit.covariance.diagonal())  # such as an estimate on its bound
    labels, effects, gradients, lacks_variance = [], [], [], []
    for counterfactual in build_counterfactuals(variables):
        beta, gradient = fit.values[counterfactual.columns], np.zeros(len(fit.values))
        if isinstance(counterfactual, DesignDerivative):
            X_change = counterfactual.dX
            index_change = X_change @ beta + offset_derivatives.get(counterfactual.label, 0)
            effects.append(first_derivative @ index_change)
            gradient[:k] = (second_derivative * index_change) @ X
            gradient[counterfactual.columns] += first_derivative @ counterfactual.dX
        else:
            X_change = counterfactual.X_level - counterfactual.X_base
            before, slope_before, _ = mean(counterfactual.X_base @ beta + offset)
            after, slope_after, _ = mean(counterfactual.X_level @ beta + offset)
            effects.append(w @ (after - before))
            gradient[counterfactual.columns] = (
                w * slope_after @ counterfactual.X_level - w * slope_before @ counterfactual.X_base
            )
        lacks_variance.append(X_change[:, has_no_variance[counterfactual.columns]].any())
        labels.append(counterfactual.label)
        gradients.append(gradient)
    G = np.reshape(gradients, (len(labels), len(fit.values)))
    errors = np.where(lacks_variance, np.nan, compute_delta_std_errors(G, V))
    dof = combine_dof(fit.dof, G, fit.covariance)
    frame = build_effects_frame(
        fit, cov, labels, np.array(effects), errors, dof, level, variables.notes
    )
    frame.attrs["levels"] = design.levels  # for `compare`
    return frame


def build_effects_frame(
    fit: Any,
    cov: str,
    labels: list[str],
    effects: Array,
    errors: Array,
    dof: Dof,
    level: float | None,
    notes: Sequence[str],
) -> pd.DataFrame:
    """Return a frame of `effect` and `std_error`, with `lower` and `upper` if `level` is given."""
    frame = pd.DataFrame({"effect": effects, "std_error": errors}, index=labels, dtype=float)
    if level is not None:
        frame = frame.assign(**compute_wald_interval(effects, errors, level, dof))
    if len(undefined := frame.index[frame["effect"].isna()]):
        notes = [*notes, f"The model has no derivative by {format_list(undefined)} in some rows."]
    frame = attach_notes(frame, notes)
    frame.attrs |= {"nobs": fit.nobs, "dof": label_dof(dof, labels), "cov": cov}  # for `compare`
    return frame


def compute_index_predictions(
    fit: Estimates, X: Array, offset: Any, mean: Mean, level: float, rows: pd.Index
) -> pd.DataFrame:
    """Return m(xᵀβ), its standard error, and the index's confidence interval mapped through m."""
    k = X.shape[1]
    index = X @ fit.values[:k] + offset
    G = np.pad(X, [(0, 0), (0, len(fit.values) - k)])
    errors = compute_delta_std_errors(G, fit.covariance, fit.covariance_factors)
    prediction, slope, _ = mean(index)
    interval = compute_wald_interval(index, errors, level, combine_dof(fit.dof, G, fit.covariance))
    limits = {side: mean(end)[0] for side, end in interval.items()}
    return pd.DataFrame({"prediction": prediction, "std_error": slope * errors} | limits, rows)


def build_matrix_at(design: Design, new: Any, at: Any) -> Array:
    """Return the design matrix of `new`, or of the fit's data with the variables in `at` set."""
    if at is None:
        return design.build_matrix(new)
    if new is not None:
        raise ValueError("at= sets columns of the fit's own data. For new data, set them there.")
    at = evaluate_offset(design, at)[2]
    return select_effect_variables(design, at).evaluation_frame.build_matrix({}, len(design.y))
