"""The result of maximising a criterion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.constraints.constraints import Constraints, parse_constraints
from mlekit.core.diagnosis.probes import MIN_OBJECTIVE_GAIN
from mlekit.core.global_search import GlobalSearchResult, GlobalSearchStatus
from mlekit.core.layout import ParameterLayout
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem, build_equality_space, require_scores
from mlekit.display import likelihood_plots as plots
from mlekit.display.notes import Note
from mlekit.display.table import Summary
from mlekit.estimators.summary import (
    build_constraint_tables,
    describe_global_search,
    describe_likelihood,
    describe_starts,
    mark_fixed_parameters,
)
from mlekit.inference.bootstrap import fit_resample, run_bootstrap
from mlekit.inference.covariance_estimate import (
    FIXED_PARAMETER_TOL,
    CovarianceEstimate,
    compute_inverse_hessian_factor,
    compute_problem_sandwich,
)
from mlekit.inference.estimates import Estimates
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.inference.hypothesis_tests import compute_tests
from mlekit.inference.plot_data import compute_contour_grid, compute_restriction_curve
from mlekit.inference.profile import Profile, compute_profile_intervals
from mlekit.inference.student import Dof
from mlekit.inference.wald import compute_critical_value
from mlekit.optimize.search import Search
from mlekit.warning_control import suppress_warnings

if TYPE_CHECKING:
    from matplotlib.axes import Axes

REEVALUATION_TOLERANCES = {"rel_tol": 1e-10, "abs_tol": 1e-9}  # of Q, when it is computed again

SAME_ROOT_DISTANCE = 0.1  # in standard errors


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fit(Estimates):
    """Estimates with their standard errors, tests, intervals and plots.

    `params`, `std_errors`, `tstats` and `pvalues` are Series by name, and `cov` is a frame.
    `search` holds the path to the maximum and the convergence report.
    """

    problem: Problem
    search_result: GlobalSearchResult
    covariance_estimate: CovarianceEstimate
    title: str = "Maximum likelihood"
    model_notes: Sequence[Note | str] = ()  # on the data and the model
    row_labels: pd.Index | None = None
    observation_count: int | None = None  # if the sample's rows are recovered from a sum
    layout: ParameterLayout = field(init=False)
    values: Array = field(init=False)
    covariance: Array = field(init=False)
    dof: Dof = field(init=False)
    covariance_factors: tuple[Array, Array] | None = field(init=False)

    def __post_init__(self) -> None:
        theta, matrix = self.optimum.x, self.covariance_estimate.reported_matrix
        # Equalities that fix a parameter at zero may leave rounding error in it.
        is_zero = (matrix.diagonal() == 0) & (
            abs(theta) < FIXED_PARAMETER_TOL * self.optimum.scales
        )
        vars(self).update(
            layout=self.problem.layout,
            values=np.where(is_zero, 0.0, theta),
            covariance=matrix,
            dof=self.covariance_estimate.sandwich.dof,
            covariance_factors=self.covariance_estimate.sandwich.factors,
        )

    @property
    def optimum(self) -> LocalOptimum:
        """The best local optimum, which holds the estimates."""
        return self.search_result.best

    @cached_property
    def fit_statistics(self) -> FitStatistics:
        return self._compute_statistics()

    @property
    def interrupted(self) -> bool:
        """Whether the search for higher maxima than this one was cut short."""
        return self.search_result.status == GlobalSearchStatus.INTERRUPTED

    @cached_property
    def search(self) -> Search:
        """The path to the maximum, and the convergence report."""
        return replace(self.optimum.search, names=tuple(self.names))

    @cached_property
    def structured_notes(self) -> tuple[Note | str, ...]:
        """The notes, each of the estimator's own with its `code`."""
        return (*self.model_notes, *self.covariance_estimate.notes, *self._run_checks())

    @property
    def notes(self) -> tuple[str, ...]:
        """What the table says below the estimates."""
        return tuple(map(str, self.structured_notes))

    @property
    def scores(self) -> pd.DataFrame:
        """∂ℓᵢ/∂θ at the estimates, a row for each observation, before any count or weight."""
        require_scores(self.problem, "fit.scores")
        scales, noise = self.optimum.scales, self.optimum.noise
        scores = self._get_verified_problem().compute_scores(self.values, np.diag(scales), noise)
        return pd.DataFrame(scores / scales, self.row_labels, self._index)

    @property
    def multipliers(self) -> pd.Series:
        """For each constraint, then each bound: the increase in ℓ per unit of loosening.

        For an equality that is per unit increase of its right-hand side.
        """
        constraints = self.problem.feasible_set.all_constraints
        labels = [constraints.format_row(i) for i in range(len(constraints))]
        multipliers = self.covariance_estimate.active_set.multipliers
        return pd.Series(multipliers, labels, name="multiplier", copy=True)

    @property
    def unprojected_std_errors(self) -> pd.Series:
        """The standard errors that ignore the constraints; NaN if they do not exist.

        They are here for comparison. Under an equality constraint they are wrong.
        """
        problem, theta = replace(self._get_verified_problem(), constraints=None), self.values
        with suppress_warnings():
            factor = compute_inverse_hessian_factor(
                build_equality_space(problem, theta, self.optimum.scales)
            )
            if factor is None:
                return self._to_series(theta * np.nan, "unprojected")
            options = self.covariance_estimate.options
            V = compute_problem_sandwich(problem, self.optimum, factor, options).reported_matrix
        return self._to_series(np.sqrt(V.diagonal()), "unprojected")

    @property
    def maxima(self) -> pd.DataFrame:
        """The different maxima that the starts led to, and how many starts led to each."""

        def is_same(row: list[Any], optimum: LocalOptimum) -> bool:
            # Equal likelihoods are one fit, relabelled. Two roots of moments are two estimates.
            is_near = bool((abs(row[2:] - optimum.x) <= SAME_ROOT_DISTANCE * errors).all())
            return abs(row[0] - optimum.value) < MIN_OBJECTIVE_GAIN and (is_likelihood or is_near)

        errors = np.linalg.norm(self.optimum.inverse_hessian_factor, axis=1) + self.optimum.scales
        is_likelihood = self.problem.criterion.is_likelihood
        rows: list[list[Any]] = []  # of Q, the number of starts, and θ
        for optimum in self.search_result.optima:
            if optimum.status != self.optimum.status:
                continue
            if matches := [row for row in rows if is_same(row, optimum)]:
                matches[0][1] += 1
            else:
                rows.append([optimum.value, 1, *optimum.x])
        rows[1:] = sorted(rows[1:], reverse=True)
        quantity = "loglik" if is_likelihood else "objective"
        return pd.DataFrame(rows, columns=[quantity, "starts", *self.names])

    def bootstrap(self, draws: int = 500, *, seed: int = 0, workers: int = 1) -> pd.DataFrame:
        require_scores(self.problem, "The bootstrap")
        refit = partial(fit_resample, self._get_verified_problem(), self.optimum)
        sandwich, remedy = self.covariance_estimate.sandwich, 'Use method="profile". '
        return run_bootstrap(
            refit, self._index, sandwich.options, draws, seed, workers, remedy,
            sandwich.is_single_cluster,
        )  # fmt: skip

    def test(self, restrictions: Any) -> pd.DataFrame:
        """Test equalities c(θ) = 0 by the Wald, likelihood-ratio and score tests.

        Wald = ĉᵀ (Ĉ V Ĉᵀ)⁻¹ ĉ, LR = 2 (ℓ̂ − ℓ̃) and score = g̃ᵀ Ĩ⁻¹ g̃. A hat marks the estimate,
        and a tilde the restricted one.

        Parameters
        ----------
        restrictions : str or callable
            Equalities written like constraints, such as "educ = exper = 0".

        Returns
        -------
        DataFrame
            The rows `wald`, `lr` and `score`, with `statistic`, `df` and `pvalue`.

        Examples
        --------
        >>> from mlekit import logit
        >>> logit([0, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 1]).test("X1 = 0").round(3)
               statistic  df  pvalue
        wald       0.641   1   0.423
        lr         0.680   1   0.410
        score      0.667   1   0.414
        """
        problem, equalities = self._get_verified_problem(), self._parse_restrictions(restrictions)
        return compute_tests(
            problem, self.search_result, self.covariance_estimate, equalities
        ).to_frame()

    def plot_test(self, restrictions: Any, ax: Axes | None = None) -> Axes:
        """Plot the three tests of `restrictions` as measurements of one log-likelihood curve."""
        problem, equalities = self._get_verified_problem(), self._parse_restrictions(restrictions)
        tests = compute_tests(problem, self.search_result, self.covariance_estimate, equalities)
        curve = compute_restriction_curve(problem, self.optimum, equalities, tests)
        return plots.plot_three_tests(*curve, tests.statistics, ax)

    def plot_profile(self, parameter: Any, level: float = 0.95, ax: Axes | None = None) -> Axes:
        """Plot the profile log-likelihood of `parameter`, beside Wald's quadratic approximation."""
        [j] = self._find_indices(parameter, 1)
        critical_value = float(compute_critical_value(level, self._dof_by_parameter[j]))
        profile = Profile.from_fit(
            self._get_verified_problem(), self.optimum, self.covariance_estimate, j
        )
        interval = profile.compute_interval(critical_value)
        return plots.plot_profile(
            self.names[j], *profile.compute_curve(interval), self.values[j], self._std_errors[j],
            critical_value, interval, level, ax,
        )  # fmt: skip

    def plot_contour(
        self, first: Any = 0, second: Any = 1, level: float = 0.95, ax: Axes | None = None
    ) -> Axes:
        """Plot the log-likelihood's contours in two parameters, with the Wald ellipse."""
        pair, problem = self._find_indices([first, second], 2), self._get_verified_problem()
        grid = compute_contour_grid(problem, self.optimum, self.covariance_estimate, pair, level)
        names, V = [self.names[j] for j in pair], self.covariance[np.ix_(pair, pair)]
        return plots.plot_contour(names, *grid, self.values[pair], V, level, ax)

    def plot_path(self, first: Any = None, second: Any = None, ax: Axes | None = None) -> Axes:
        """Plot ℓ at each iteration or, given two parameters, the search's path in their plane."""
        if first is None and second is None:
            return plots.plot_ascent(np.array([step.value for step in self.search.steps]), ax)
        pair = self._find_indices([first, second], 2)
        path = self.search.path.to_numpy()[:, pair]
        return plots.plot_search_path([self.names[j] for j in pair], path, ax)

    def summary(self, digits: int = 4) -> Summary:
        """Return the table of estimates, with `digits` decimals: HTML in a notebook, else text."""
        covariance, is_likelihood = self.covariance_estimate, self.problem.criterion.is_likelihood
        fields = {"Observations": f"{self.nobs:,}"} if self.nobs else {}
        fields |= self.problem.sample.build_header_fields() | self._describe_fit()
        fields["Standard errors"] = covariance.sandwich.format_label(self.names)
        if covariance.active_set.free_count < len(self.names):
            fields["Standard errors"] += ", projected on the equalities"
        fields |= describe_global_search(self.search_result, is_likelihood)
        table = mark_fixed_parameters(self._group_dummies(self.build_table(digits)), covariance)
        tables = [table, *build_constraint_tables(self.problem, covariance.active_set, digits)]
        notes = list(self.notes)
        if self.search_result.start_count > 1:
            notes.append(describe_starts(self.search_result, self.maxima.iloc[:, 1], is_likelihood))
        return Summary(self.title, tables, fields, notes)

    def _compute_statistics(self) -> FitStatistics:
        sample, covariance = self.problem.sample, self.covariance_estimate
        free_count = covariance.active_set.free_count
        statistics = FitStatistics(
            nobs=self.observation_count or sample.nobs or None,
            free=free_count, cov=covariance.options.type.value,
            weighted=sample.weights is not None, corrects_bias=covariance.options.corrects_bias,
            misspecified=covariance.options.is_automatic and covariance.options.is_robust,
        )  # fmt: skip
        if len(covariance.active_set.is_active):
            statistics = replace(statistics, inequalities=_list_linear_inequalities(self.problem))
        if not self.problem.criterion.is_likelihood:
            return statistics
        return statistics.with_likelihood(self.optimum.value, free_count)

    def _describe_fit(self) -> dict[str, str]:
        """Return the header fields on how well the model fits."""
        return describe_likelihood(self.fit_statistics)

    def _run_checks(self) -> list[Note]:
        """Return the notes of specification checks that are only run when the notes are read."""
        return []

    def _compute_profile_intervals(self, indices: list[int], level: float) -> pd.DataFrame:
        problem = self._get_verified_problem()
        return compute_profile_intervals(
            problem, self.optimum, self.covariance_estimate, indices, level
        )

    def _parse_restrictions(self, restrictions: Any) -> Constraints:
        return parse_constraints(restrictions, self.names, self.layout.indices_by_name)

    def _get_verified_problem(self) -> Problem:
        """Return the problem, after checking that its function still sees this fit's data."""
        self.problem.criterion.clear_cache()
        try:
            with np.errstate(all="ignore"):
                objective = self.problem.build_objective()
                objective(self.search.steps[0].x)  # so that the user's own cache cannot answer
                value = -objective(self.values)
        except ValueError, IndexError, KeyError:
            value = math.nan
        if not math.isclose(value, self.optimum.value, **REEVALUATION_TOLERANCES):
            raise ValueError(
                "The function no longer gives the value that it had in this fit. A "
                "variable that it uses, such as y or X, has been changed since. Run the fit again."
            )
        return self.problem


def _list_linear_inequalities(problem: Problem) -> list[tuple[list[int], list[float], float]]:
    constraints = problem.feasible_set.all_constraints
    is_selected = constraints.linear & ~constraints.equality
    rows = zip(constraints.matrix[is_selected], constraints.constant[is_selected].tolist())
    return [(np.flatnonzero(a).tolist(), a[a != 0].tolist(), b) for a, b in rows]
