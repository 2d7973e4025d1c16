"""Evaluate an estimator on simulated samples with known parameters."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data.numbers import to_finite_floats
from mlekit.display.likelihood_plots import plot_sampling_distribution
from mlekit.display.table import Summary, SummaryMixin, Table, format_number
from mlekit.errors import EstimationError, format_list, format_suggestion, validate_count
from mlekit.inference.wald import compute_critical_value
from mlekit.parallel import parallel_map, validate_workers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DRAWS = 1_000_000
VERIFIED_DRAWS = 2  # draws that workers repeat, to verify that they depend only on the generator
MAX_INITIAL_FAILURES = 50  # if so many samples fail before any succeeds, the last failure is raised
COVERAGE_RTOL = 1e-12  # a parameter that is fixed at its true value counts as covering it


@dataclass(frozen=True, repr=False, eq=False)
class MonteCarlo(SummaryMixin):
    """The results of `monte_carlo`, with a row for each sample and a column for each parameter."""

    truth: pd.Series
    estimates: pd.DataFrame
    std_errors: pd.DataFrame
    level: float
    critical: Array  # the critical value of each interval
    failures: Mapping[str, int]  # the samples with no estimate, by cause
    requested_draws: int = 0  # nonzero only if the run was interrupted
    error_messages: Mapping[str, str] = field(default_factory=dict)  # the first of each type

    @property
    def table(self) -> pd.DataFrame:
        """For each parameter: truth, bias, spread, mean_std_error, and coverage of Wald
        intervals.

        `spread` is the standard deviation of the estimates. A sample with no standard error for
        a parameter, as on a bound, counts as not covering.
        """
        deviations = self.estimates - self.truth
        covered = (
            deviations.abs() <= self.critical * self.std_errors + COVERAGE_RTOL * self.truth.abs()
        )
        columns = {
            "truth": self.truth,
            "bias": deviations.mean(),
            "spread": self.estimates.std(),
            "mean_std_error": self.std_errors.mean(),
            "coverage": covered.mean().where(self.std_errors.notna().any()),
        }
        return pd.DataFrame(columns)

    def summary(self, digits: int = 3) -> Summary:
        """Format `table` for display.

        Parameters
        ----------
        digits : int, default 3
            Number of decimals.

        Returns
        -------
        Summary
            The table, with notes on simulation error and failed samples.
        """
        count = len(self.estimates)
        coverage = f"{100 * self.level:g}% coverage"
        header = ["", "truth", "bias", "std. deviation", "mean std. error", coverage]
        rows = [_format_row(name, digits, *row) for name, *row in self.table.itertuples()]
        margin = 2 * np.sqrt(self.level * (1 - self.level) / count)
        notes = [f"Chance alone moves the coverage by up to {100 * margin:.1f} points."]
        if self.requested_draws:
            done = count + sum(self.failures.values())
            notes.append(
                f"It was interrupted, and cut short at {done:,} of {self.requested_draws:,} draws."
            )
        if self.failures:
            causes = format_list(f"{cause}: {n}" for cause, n in self.failures.items())
            notes.append(
                f"{sum(self.failures.values())} more samples had no estimate ({causes}) and are "
                "left out."
            )
        notes += [
            f"The first {name} was: {text:.200}" for name, text in self.error_messages.items()
        ]
        missing_counts = self.std_errors.isna().sum()
        if len(partly_missing := missing_counts[(missing_counts > 0) & (missing_counts < count)]):
            description = format_list(
                f"{name} in {n} samples" for name, n in partly_missing.items()
            )
            notes.append(
                f"There was no standard error for {description}; those count as not covering."
            )
        return Summary(f"Monte Carlo, {count:,} samples", [Table(header, rows)], notes=notes)

    def plot(self, parameter: Any = 0, ax: Axes | None = None) -> Axes:
        """Plot a histogram of one parameter's estimates, and the normal density of its mean
        error.

        Parameters
        ----------
        parameter : int or str, default 0
            The parameter's index or name.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        names = self.truth.index
        name = (
            names[parameter]
            if isinstance(parameter, int) and -len(names) <= parameter < len(names)
            else parameter
        )
        if not np.isscalar(name) or name not in names:
            raise ValueError(f"There is no parameter {name!r}. {format_suggestion(name, names)}")
        estimates, error = self.estimates[name].to_numpy(), self.std_errors[name].mean()
        return plot_sampling_distribution(name, estimates, self.truth[name], error, ax)


def monte_carlo(
    experiment: Callable[[np.random.Generator], Any],
    truth: Any,
    draws: int = 500,
    *,
    level: float = 0.95,
    seed: int = 0,
    workers: int = 1,
) -> MonteCarlo:
    """Estimate the bias, standard deviation, mean standard error and coverage of an estimator.

    An interrupt returns the completed draws. Once one draw has succeeded, a draw that raises an
    exception is counted in `failures`, by the exception's type.

    Parameters
    ----------
    experiment : callable
        ``experiment(rng)`` simulates one sample from the generator `rng` and returns a fit: any
        object with `params` and, optionally, `std_errors`.
    truth : dict or array_like
        The true values of some parameters by name, or a vector of all of them.
    draws : int, default 500
        Number of samples.
    level : float, default 0.95
        Confidence level of the Wald intervals.
    seed : int, default 0
        Seed from which each sample's generator is derived.
    workers : int, default 1
        Number of processes, or -1 for one per core. It does not affect the result.

    Returns
    -------
    MonteCarlo
        The estimates and standard errors of each sample, and their summary `table`.

    Examples
    --------
    >>> from mlekit import ols
    >>> def experiment(rng):
    ...     x = rng.normal(size=50)
    ...     return ols(2 * x + rng.normal(size=50), x)
    >>> bool(monte_carlo(experiment, {"X1": 2}, draws=200).table.loc["X1", "coverage"] > 0.9)
    True
    """
    if not callable(experiment):
        raise TypeError(
            "experiment must be a function that takes a random generator and returns a fit."
        )
    draws = validate_count("draws", draws, 2, MAX_DRAWS)
    compute_critical_value(level)  # validates `level` before the simulation starts
    seed, failures = validate_count("seed", seed, 0), Counter[str]()
    task = partial(_run_draw, experiment, seed, validate_workers(workers) != 1)
    successes: list[Draw] = []
    error_messages: dict[str, str] = {}
    requested_draws = 0
    try:
        outcomes = parallel_map(
            task, range(draws), "Monte Carlo", draws, workers, None, _get_values
        )
        with closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, Draw):
                    if not successes:  # an invalid `truth` raises before the long run
                        _validate_truth(truth, outcome.names, outcome.blocks)
                    successes.append(outcome)
                elif isinstance(outcome, EstimationError):
                    failures[outcome.cause] += 1
                    if not successes and failures.total() == min(draws, MAX_INITIAL_FAILURES):
                        raise outcome
                elif successes:
                    failures[name := type(outcome).__name__] += 1
                    error_messages.setdefault(name, str(outcome))
                else:
                    raise outcome
    except (KeyboardInterrupt, Exception) as error:  # such as a worker that ran out of memory
        if not successes:
            raise
        if isinstance(error, Exception):
            error_messages.setdefault(type(error).__name__, str(error))
        requested_draws = draws

    # A sample that lacks a category has other parameters, whose meaning may differ too.
    names = Counter(tuple(draw.names) for draw in successes).most_common(1)[0][0]
    comparable = [draw for draw in successes if tuple(draw.names) == names]
    failures += Counter({"different parameters": len(successes) - len(comparable)})
    target = _validate_truth(truth, comparable[0].names, comparable[0].blocks)
    indices = comparable[0].names.get_indexer(target.index)
    critical = compute_critical_value(level, np.array([draw.dof[indices] for draw in comparable]))
    estimates = pd.DataFrame([draw.values[indices] for draw in comparable], columns=target.index)
    std_errors = pd.DataFrame([draw.errors[indices] for draw in comparable], columns=target.index)
    is_constant = len(comparable) > 1 and (estimates == estimates.iloc[0]).all(axis=None)
    if is_constant and (std_errors != 0).any(axis=None):
        raise ValueError(
            "Every sample gave the same estimates. Draw new data in `experiment`, with the "
            "generator that it is given."
        )
    return MonteCarlo(
        target,
        estimates,
        std_errors,
        level,
        critical,
        dict(failures),
        requested_draws,
        error_messages,
    )


class Draw(NamedTuple):
    """The results that are kept from one sample's fit."""

    names: pd.Index
    values: Array
    errors: Array
    blocks: Mapping[str, Any]
    dof: Array


def _get_values(outcome: Draw | Exception) -> Any:
    return outcome.values.astype(float) if isinstance(outcome, Draw) else outcome


def _run_draw(
    experiment: Callable[[np.random.Generator], Any], seed: int, in_a_worker: bool, number: int
) -> Draw | Exception:
    """Run draw `number` with its own generator, so that the result is the same in any process."""
    try:
        fit = experiment(np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[number])))
    except Exception as error:
        return error
    if getattr(fit, "interrupted", False):  # the fit caught the KeyboardInterrupt
        raise KeyboardInterrupt
    if not hasattr(fit, "params"):
        raise TypeError(f"experiment must return a fit, with `params`, not a {type(fit).__name__}.")
    params = fit.params if isinstance(fit.params, pd.Series) else pd.Series(fit.params)
    if in_a_worker and number < VERIFIED_DRAWS:
        again = _run_draw(experiment, seed, False, number)
        values = again.values if isinstance(again, Draw) else None
        if values is None or not np.allclose(values, params, rtol=1e-9, atol=0, equal_nan=True):
            raise ValueError(
                "experiment draws from another generator than the one that it is given. Workers "
                "would each get a copy of that, and repeat each other's samples. Use its argument."
            )
    errors = getattr(fit, "std_errors", None)
    errors = np.full(len(params), np.nan) if errors is None else np.asarray(errors)
    blocks, dof = (
        getattr(getattr(fit, "layout", None), "indices_by_name", {}),
        np.broadcast_to(getattr(fit, "dof", np.inf), len(params)),
    )
    return Draw(params.index, params.to_numpy(), errors, blocks, dof)


def _format_row(
    name: object,
    digits: int,
    truth: float,
    bias: float,
    std_deviation: float,
    error: float,
    coverage: float,
) -> list[str]:
    # The bias is precise to a fraction of the standard deviation, so it gets the same decimals.
    std_deviation_text = format_number(std_deviation, digits)
    decimals = len(std_deviation_text.partition(".")[2])
    bias_text = (
        format_number(bias, digits) if "e" in std_deviation_text else f"{bias:z.{decimals}f}"
    )
    coverage_text = "" if np.isnan(coverage) else f"{coverage:.1%}"
    return [
        str(name),
        format_number(truth, digits),
        bias_text,
        std_deviation_text,
        format_number(error, digits),
        coverage_text,
    ]


def _validate_truth(truth: Any, names: pd.Index, blocks: Mapping[str, Any]) -> pd.Series:
    labelled = isinstance(truth, pd.Series) and not isinstance(truth.index, pd.RangeIndex)
    true_values: dict[str, float] = {}
    for key, value in truth.items() if labelled or isinstance(truth, Mapping) else [(None, truth)]:
        if key is not None and key not in blocks and key not in names:
            raise ValueError(
                f"truth names {key!r}, which is no parameter. "
                f"{format_suggestion(key, [*blocks, *names])}"
            )
        labels = names if key is None else names[np.ravel(blocks[key])] if key in blocks else [key]
        values = to_finite_floats(value, "truth").ravel()
        if len(values) != len(labels):
            raise ValueError(f"truth has {len(values)} values for {format_list(labels)}.")
        true_values |= dict(zip(labels, values))
    if not true_values:
        raise ValueError("truth is empty. Give the true value of at least one parameter.")
    return pd.Series(true_values)
