"""Compute the donors' weights for one unit of a study, for the fit and for every placebo."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from mlekit.arrays import Array
from mlekit.convex.convex_fit import convex_fit
from mlekit.convex.faces import MIN_IMPORTANCE_RATIO, scale_by_importance
from mlekit.convex.importances import optimize_importances
from mlekit.convex.result import ConvexFit
from mlekit.convex.sdid import compute_time_weights, compute_unit_penalty
from mlekit.convex.study import Study
from mlekit.optimize.search import Search


class SyntheticMethod(StrEnum):
    SYNTHETIC_CONTROL = "sc"
    DIFFERENCE_IN_DIFFERENCES = "sdid"


class Match(NamedTuple):
    fit: ConvexFit
    gap: Array  # the unit's outcome less its synthetic control's, in every period
    importances: Array | None
    search: Search | None
    is_tie_broken: bool  # the predictors do not determine the weights, so the outcome did
    time_weights: Array | None = None

    def raise_if_interrupted(self) -> None:
        """Propagate an interrupt of cross-validation to a loop over several fits."""
        if self.fit.cv_interrupted:
            raise KeyboardInterrupt


@dataclass(frozen=True)
class MatchingOptions:
    """The options that determine the weights. Placebos must use the same ones as the fit."""

    lam: Any
    folds: int | None
    importances: Array | None  # of the predictors that the user gave, if not to be searched for
    seed: int
    method: SyntheticMethod = SyntheticMethod.SYNTHETIC_CONTROL

    @property
    def is_sdid(self) -> bool:
        return self.method is SyntheticMethod.DIFFERENCE_IN_DIFFERENCES

    @property
    def title(self) -> str:
        return "Synthetic difference-in-differences" if self.is_sdid else "Synthetic control"

    def compute_refitted_gap(self, study: Study, units: Any, donors: Array) -> Array:
        """Return the gap of `match_unit`, for one of many refits."""
        match = self.match_unit(study, units, donors)
        match.raise_if_interrupted()
        return match.gap

    def match_unit(self, study: Study, units: Any, donors: Array) -> Match:
        """Fit the mean of the columns `units` of the study's tables from the columns `donors`."""
        outcomes = study.outcomes.to_numpy()
        gaps = outcomes[:, donors] - outcomes[:, units].mean(axis=1, keepdims=True)
        if self.is_sdid:
            return _match_sdid(study, outcomes[:, donors], gaps)
        D, importances, search = gaps[: study.pre_period_count], None, None
        if study.predictors is not None:
            mismatch = _standardize_mismatch(study.predictors.to_numpy(), units[0], donors)
            if self.importances is None:
                importances, search = optimize_importances(mismatch, D, self.lam, self.seed)
            else:
                importances = self.importances[
                    [predictor.input_index for predictor in study.predictor_specs]
                ]
                importances = importances / (importances.sum() or 1)
            D = scale_by_importance(mismatch, importances)
        fit = convex_fit(D, np.zeros(len(D)), self.lam, folds=self.folds)
        if is_tie_broken := importances is not None and not fit.unique:
            fit = _resolve_ties_by_outcome(
                mismatch[importances > 0], gaps[: study.pre_period_count], fit.weights
            )
        fit = replace(fit, faint_rows=())  # the importances scale the rows deliberately
        return Match(fit, _compute_gap(gaps, fit.weights), importances, search, is_tie_broken)


def _match_sdid(study: Study, donor_outcomes: Array, gaps: Array) -> Match:
    """Fit the unit and time weights. The gap is net of its time-weighted earlier mean."""
    pre_period_count = study.pre_period_count
    if pre_period_count < 2:
        raise ValueError(
            f'start={study.start} leaves one earlier period, and method="sdid" needs two. Add '
            'earlier periods to data, or pass method="sc".'
        )
    D = gaps[:pre_period_count] - gaps[:pre_period_count].mean(axis=0)
    penalty = compute_unit_penalty(donor_outcomes, pre_period_count, study.treated_count)
    fit = replace(convex_fit(D, np.zeros(len(D)), penalty), faint_rows=())
    time_weights = compute_time_weights(donor_outcomes, pre_period_count)
    gap = _compute_gap(gaps - time_weights @ gaps[:pre_period_count], fit.weights)
    return Match(fit, gap, None, None, False, time_weights)


def _compute_gap(gaps: Array, weights: Array) -> Array:
    gap = -gaps @ weights
    # A perfect fit must give a zero, or ratios of MSPE would rank rounding errors.
    gap[np.abs(gap) <= 1e-10 * (np.abs(gaps) @ weights).max()] = 0
    return gap


def _resolve_ties_by_outcome(mismatch: Array, gaps: Array, w: Array) -> ConvexFit:
    """Minimise the pre-treatment MSPE among weights with the same `mismatch @ w`."""
    scaled_gaps = np.sqrt(MIN_IMPORTANCE_RATIO) * gaps / (np.linalg.norm(gaps, axis=0).mean() or 1)
    return convex_fit(np.vstack([mismatch, scaled_gaps]), [*mismatch @ w, *np.zeros(len(gaps))])


def _standardize_mismatch(predictors: Array, unit: int, donors: Array) -> Array:
    """Return the donors' predictors minus the unit's, divided by their standard deviations."""
    values = predictors[:, [unit, *donors]]
    standard_deviations = values.std(axis=1, ddof=1, keepdims=True)
    varies = standard_deviations > 1e-13 * np.abs(values).max(axis=1, keepdims=True)
    return (values[:, 1:] - values[:, :1]) / np.where(varies, standard_deviations, np.inf)
