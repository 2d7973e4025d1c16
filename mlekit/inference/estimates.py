"""Estimates with a covariance matrix, and all that follows from those two alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from mlekit.arrays import Array
from mlekit.constraints.functions import parse_function
from mlekit.constraints.parameters import Parameters
from mlekit.core.layout import ParameterLayout
from mlekit.display.table import Table, format_number, format_pvalue
from mlekit.errors import validate_choice
from mlekit.inference.bootstrap import compute_percentile_intervals
from mlekit.inference.covariance import CovarianceType
from mlekit.inference.result import Result
from mlekit.inference.student import Dof, combine_dof, label_dof
from mlekit.inference.wald import (
    compute_critical_value,
    compute_delta_std_errors,
    compute_wald_interval,
    compute_wald_test,
)
from mlekit.terms import make_term_index

DELTA_STEP = 1e-4  # of the delta method's finite differences, in standard errors
MIN_RELATIVE_DELTA_STEP = 1e-10  # so that rounding does not swallow the step


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Estimates(Result):
    """Named estimates that are about normal, or Student's t with `dof` degrees of freedom.

    `dof` is one number or, under CR2, an array by parameter. Fits, regressions and loaded fits
    all have these members.
    """

    layout: ParameterLayout
    values: Array
    covariance: Array
    dof: Dof = np.inf
    covariance_factors: tuple[Array, Array] | None = None  # as in `Sandwich`, for predictions

    @property
    def names(self) -> Sequence[str]:
        """The names of the parameters."""
        return self.layout.names

    @property
    def params(self) -> pd.Series:
        """The estimates, by name."""
        return self._to_series(self.values, "estimate")

    @property
    def estimates(self) -> Any:
        """The estimates in the form of a start: pass them to the function, or start from them."""
        return self.layout.unflatten(self.values) if self.layout.labels else self.params

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance matrix of the estimates."""
        return pd.DataFrame(self.covariance, self._index, self._index, copy=True)

    @property
    def std_errors(self) -> pd.Series:
        """The square roots of the covariance matrix's diagonal."""
        return self._to_series(self._std_errors, "std_error")

    @property
    def tstats(self) -> pd.Series:
        """Each estimate divided by its standard error."""
        std_errors = np.where(self._std_errors > 0, self._std_errors, np.nan)
        return self._to_series(self.values / std_errors, "t")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for the hypothesis that a parameter is zero."""
        return self._to_series(2 * special.stdtr(self.dof, -abs(self.tstats.to_numpy())), "pvalue")

    def conf_int(
        self,
        level: float = 0.95,
        method: str = "wald",
        *,
        parameters: Any = None,
        draws: int = 500,
        seed: int = 0,
        workers: int = 1,
    ) -> pd.DataFrame:
        """Return confidence intervals.

        Parameters
        ----------
        level : float
            The coverage probability.
        method : {"wald", "profile", "bootstrap"}
            "wald" is the estimate ± a critical value × its standard error. "profile" holds the
            values that a likelihood-ratio test would not reject. "bootstrap" gives percentiles of
            the estimates from resamples of the observations, or of the clusters.
        parameters : str, int or list, optional
            Names or indices of the parameters. By default, all.
        draws, seed, workers : int
            As in `bootstrap`.

        Returns
        -------
        DataFrame
            The columns `lower` and `upper`.

        Examples
        --------
        >>> from mlekit import poisson
        >>> poisson([1, 0, 2, 1]).conf_int(method="profile").round(2)
                   lower  upper
        Intercept  -1.17   0.84
        """
        method = validate_choice("method", method, ["wald", "profile", "bootstrap"])
        interval = compute_wald_interval(self.values, self._std_errors, level, self.dof)
        indices = self._find_indices(parameters)
        if method == "wald":
            return pd.DataFrame(interval, self._index).iloc[indices]
        if method == "profile":
            return self._compute_profile_intervals(indices, level)
        estimates = self.bootstrap(draws, seed=seed, workers=workers)
        intervals = compute_percentile_intervals(estimates.iloc[:, indices], level)
        # Percentiles take the variance as known, so they are stretched from the normal to t.
        if np.isfinite(dof := self._dof_by_parameter[indices]).all() and (
            self.fit_statistics.cov in (CovarianceType.CLUSTER, CovarianceType.HAC)
        ):
            ratios = compute_critical_value(level, dof) / compute_critical_value(level)
            values = self.values[indices, None]
            intervals.iloc[:] = values + (intervals.to_numpy() - values) * np.c_[ratios]
        return intervals

    def bootstrap(self, draws: int = 500, *, seed: int = 0, workers: int = 1) -> pd.DataFrame:
        """Return the estimates from each resample of the observations or clusters.

        Parameters
        ----------
        draws : int
            The number of resamples. An interrupt keeps those that are done.
        seed : int
            For the resampling.
        workers : int
            How many processes share the draws; -1 is one for each core.

        Returns
        -------
        DataFrame
            A row for each resample, and a column for each parameter.
        """
        raise ValueError(describe_missing_model("The bootstrap"))

    def delta(self, function: Any, level: float = 0.95) -> pd.DataFrame:
        """Apply the delta method to a function g of the parameters: Var g = G V Gᵀ.

        G holds the derivatives of g, and V is `cov`.

        Parameters
        ----------
        function : str or callable
            Text such as "educ / exper", or a function of `p`, as in `lambda p: p["a"] / p[1]`.
        level : float
            The coverage probability of the Wald interval.

        Returns
        -------
        DataFrame
            The columns `estimate`, `std_error`, `lower` and `upper`.

        Examples
        --------
        >>> from mlekit import ols
        >>> ols([1, 3, 2, 5], [0, 1, 2, 3]).delta("2 * X1").round(2)
                estimate  std_error  lower  upper
        2 * X1       2.2       1.04  -2.27   6.67
        """
        labels, g = parse_function(function, self.names, self.layout.indices_by_name, self.values)
        estimate, G = self._linearize_function(g)
        if not (
            np.isfinite(estimate).all() and np.isfinite(G[:, ~np.isnan(self._std_errors)]).all()
        ):
            raise ValueError(
                f"function is not a finite number at and around the estimates: it gives "
                f"{estimate}. Look for a division by zero or the log of a negative number."
            )
        std_errors = compute_delta_std_errors(G, self.covariance)
        dof = combine_dof(self.dof, G, self.covariance)
        interval = compute_wald_interval(estimate, std_errors, level, dof)
        frame = pd.DataFrame({"estimate": estimate, "std_error": std_errors} | interval, labels)
        frame.attrs["dof"] = label_dof(dof, labels)  # for the stars of `compare`
        return frame

    def test(self, restrictions: Any) -> pd.DataFrame:
        """Test q equalities c(θ) = 0 by Wald = cᵀ (C V Cᵀ)⁻¹ c; for a regression, F = Wald / q.

        Parameters
        ----------
        restrictions : str or callable
            Equalities written like constraints, such as "educ = exper = 0".

        Returns
        -------
        DataFrame
            One row, with `statistic`, `df` and `pvalue`.
        """
        return compute_wald_test(
            self.layout, self.values, self.covariance, self.dof, restrictions, self.fit_statistics
        )

    def build_table(self, digits: int = 4) -> Table:
        """Return the rows of the summary table, with `digits` decimals."""
        intervals = self.conf_int().to_numpy()
        columns = zip(
            self.names, self.values, self._std_errors, self.tstats, self.pvalues, intervals
        )
        rows = [
            [
                name, format_number(value, digits), format_number(std_error, digits),
                "" if np.isnan(t) else f"{t:z.2f}", format_pvalue(p),
                *(format_number(end, digits) if std_error > 0 else "" for end in interval),
            ]
            for name, value, std_error, t, p, interval in columns
        ]  # fmt: skip
        header = ["", "estimate", "std. error", "t", "p", "95% from", "to"]
        if isinstance(self.dof, np.ndarray):
            header.append("df")
            for row, std_error, dof in zip(rows, self._std_errors, self._dof_by_parameter):
                row.append(f"{dof:.1f}" if std_error > 0 else "")
        return Table(header, rows)

    def _compute_profile_intervals(self, indices: list[int], level: float) -> pd.DataFrame:
        raise ValueError(
            'method="profile" needs a likelihood with its model and data, which neither a '
            'regression nor a saved fit holds. Use method="wald", or fit by maximum likelihood.'
        )

    def _linearize_function(self, g: Callable[[Array], Array]) -> tuple[Array, Array]:
        """Return g at the estimates, and its Jacobian G by central differences."""
        std_errors, magnitudes = self._std_errors, abs(self.values)
        scales = np.where(np.isnan(std_errors), np.maximum(magnitudes, 1), std_errors)
        steps = np.maximum(DELTA_STEP * scales, MIN_RELATIVE_DELTA_STEP * magnitudes) * (
            std_errors != 0
        )
        with np.errstate(all="ignore"):
            estimate = g(self.values.copy())
            G = np.zeros((len(estimate), len(steps)))
            for j in np.flatnonzero(steps):
                step = steps[j] * (np.arange(len(steps)) == j)
                G[:, j] = (g(self.values + step) - g(self.values - step)) / (2 * steps[j])
        return estimate, G

    def _find_indices(self, parameters: Any, count: int | None = None) -> list[int]:
        """Return the indices of `parameters`: `count` different ones, if `count` is given."""
        all_indices = np.arange(len(self.names))
        if parameters is None and count is None:
            return all_indices.tolist()
        lookup = Parameters(all_indices, self.names, self.layout.indices_by_name)
        keys = parameters if isinstance(parameters, list | tuple) else [parameters]
        try:
            if any(isinstance(key, list | tuple) for key in keys):
                raise TypeError
            indices = [int(j) for key in keys for j in np.ravel(lookup[key])]
        except IndexError, TypeError:
            raise ValueError(
                f"Pick parameters by name, or by position from 0 to {all_indices[-1]}, not by "
                f"{parameters!r}."
            ) from None
        if count is not None and not len(indices) == len(set(indices)) == count:
            expected = "one parameter" if count == 1 else "two different parameters"
            raise ValueError(f"This plot takes {expected}, not {parameters!r}.")
        return indices

    @cached_property
    def _index(self) -> pd.Index:
        return make_term_index(self.names)

    @property
    def _dof_by_parameter(self) -> Array:
        return np.broadcast_to(self.dof, len(self.values))

    @cached_property
    def _std_errors(self) -> Array:
        return np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    def _to_series(self, values: Array, name: str) -> pd.Series:
        return pd.Series(values, self._index, name=name, copy=True)


def describe_missing_model(feature: str) -> str:
    return (
        f"{feature} needs the model and its data, which a saved fit does not hold. Fit again; a "
        "user-defined likelihood can start from this fit's .estimates."
    )
