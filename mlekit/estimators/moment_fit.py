"""The result of GMM: a Fit with a J test."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlekit.arrays import Array
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, build_equality_space
from mlekit.display.notes import Note, NoteCode
from mlekit.display.table import format_pvalue
from mlekit.estimators.custom_fit import CustomFit
from mlekit.estimators.weighting import Weighting, get_criterion
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.inference.wald import build_chi2_frame
from mlekit.progress import track_progress
from mlekit.warning_control import suppress_warnings

J_TEST_NOTE_LEVEL = 0.01  # the p-value of J under which the table has a note
ANDERSON_RUBIN_LEVEL = 0.05
WEAK_IDENTIFICATION_DISTANCE = 6  # standard errors; strong moments reject there with about 36


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class MomentFit(CustomFit):
    """A Fit from moments. In `search` and the plots, Q = −½ gᵀW g stands for ℓ."""

    title: str = "Generalised method of moments"
    weighting: Weighting
    j: tuple[float, int]  # the statistic and its degrees of freedom

    @property
    def moments(self) -> pd.DataFrame:
        """Each moment's mean `value` at the estimates, and the `std_error` of its sample mean."""
        function, n = get_criterion(self._get_verified_problem()).moments, self.nobs or 1
        std_errors = np.sqrt(function.compute_covariance(self.values).diagonal())
        columns = {"value": function.evaluate_sum(self.values) / n, "std_error": std_errors / n}
        return pd.DataFrame(columns, list(function.labels))

    @property
    def sensitivity(self) -> pd.DataFrame:
        """Λ = −(GᵀW G)⁻¹ GᵀW: how each estimate (a row) moves with each moment's target.

        The moments are taken to be target less model (Andrews, Gentzkow and Shapiro 2017).
        """
        criterion, B = (
            get_criterion(self._get_verified_problem()),
            self.covariance_estimate.bread_factor,
        )
        R = criterion.get_weight_factor(self.values)
        G = criterion.moments.differentiate_along(self.values, B, self.optimum.noise)
        sensitivity = -B @ (R @ G).T @ R * (self.nobs or 1)
        return pd.DataFrame(sensitivity, self._index, list(criterion.moments.labels))

    def j_test(self) -> pd.DataFrame:
        """Return Hansen's test that all the moments are zero: `statistic`, `df` and `pvalue`."""
        constraints = self.problem.feasible_set.all_constraints
        is_binding = self.covariance_estimate.active_set.is_active & ~constraints.equality
        texts = [constraints.format_row(i) for i in np.flatnonzero(is_binding).tolist()]
        notes = [Note(NoteCode.ACTIVE_INEQUALITY, {"constraints": texts})] if texts else []
        return build_chi2_frame("J", *self.j, notes)

    def test(self, restrictions: Any) -> pd.DataFrame:
        """Test equalities by the Wald, distance and score tests.

        The distance statistic is the increase in J under `restrictions`, with the weights fixed.
        """
        tests = super().test(restrictions).rename(index={"lr": "distance"})
        if not self.problem.criterion.is_efficient:
            tests.loc["distance", "statistic"] = math.nan
        return tests

    def _compute_statistics(self) -> FitStatistics:
        statistic, df = self.j
        return replace(super()._compute_statistics(), j=statistic if df else None, j_df=df)

    def _describe_fit(self) -> dict[str, str]:
        (statistic, df), moment_count = self.j, len(get_criterion(self.problem).moments.labels)
        if not df:
            return {"Moments": f"{moment_count}, exactly identified"}
        p = format_pvalue(special.chdtrc(df, statistic))
        test = f"{statistic:z.3f} on {df} df, p {'' if '<' in p else '= '}{p}"
        return {"Moments": str(moment_count), "Weighting": self.weighting.value, "J test": test}

    def _run_checks(self) -> list[Note]:
        (statistic, df), notes = self.j, []
        if df and special.chdtrc(df, statistic) < J_TEST_NOTE_LEVEL:
            notes.append(Note(NoteCode.J_TEST_REJECTS))
        with suppress_warnings(), suppress(ValueError):  # the function's data may have changed
            if names := _find_weak_parameters(
                self._get_verified_problem(), self.values, self.covariance, df
            ):
                values = {"names": names, "distance": WEAK_IDENTIFICATION_DISTANCE}
                notes.append(Note(NoteCode.WEAK_IDENTIFICATION, values))
        return notes


def compute_j_statistic(problem: Problem, optimum: LocalOptimum) -> tuple[float, int]:
    """Return Hansen's J, and its degrees of freedom: the moments less the free parameters."""
    directions = optimum.inverse_hessian_factor
    if directions.shape[1] < len(optimum.x):  # an active inequality takes no degree of freedom
        space = build_equality_space(problem, optimum.x, optimum.scales)
        directions = space.compute_tangent(optimum.x) * optimum.scales[space.free]
    return get_criterion(problem).compute_j_statistic(optimum, directions)


def _find_weak_parameters(problem: Problem, theta: Array, V: Array, df: int) -> list[str]:
    """Return the parameters for which the moments accept a value far outside the Wald interval.

    The test is Anderson and Rubin's, gᵀS⁻¹g at that point, which is valid whatever the Jacobian
    (Stock and Wright 2000). The other parameters follow along their regression on that one.
    """
    objective, criterion = (
        problem.build_objective(),
        replace(get_criterion(problem), is_continuous=True),
    )
    critical_value, names = special.chdtri(df + 1, ANDERSON_RUBIN_LEVEL), []
    indices = np.flatnonzero(V.diagonal() > 0).tolist()
    for j in track_progress(indices, "Testing for weak identification"):
        step = WEAK_IDENTIFICATION_DISTANCE * np.nan_to_num(V[j]) / np.sqrt(V[j, j])
        points = (theta + s for s in (step, -step) if objective.compute_max_step(theta, s) > 1)
        if any(-2 * criterion.evaluate_contributions(point) < critical_value for point in points):
            names.append(problem.names[j])
    return names
