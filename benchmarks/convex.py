"""Convex fits against cvxpy with Clarabel, and synthetic controls against pysyncon."""

import contextlib
import io
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from pysyncon import Dataprep, Synth
from pysyncon.utils import PlaceboTest

import mlekit as mk
from benchmarks.harness import (
    Result,
    compute_geometric_mean,
    format_durations,
    measure_speedup,
    time_call,
)
from mlekit.arrays import Array

SIZES = [(19, 38), (50, 20), (100, 100), (30, 500), (500, 50), (2000, 200)]
TEXAS = [
    *[("bmprison", year, year) for year in (1988, 1990, 1992)],
    *[(name, 1985, 1992) for name in ("income", "ur", "poverty", "black")],
]


def simulate_panel(row_count: int, column_count: int) -> tuple[Array, Array]:
    """Series that share three random trends; the target is one more of the same kind."""
    rng = np.random.default_rng(row_count)
    trends = rng.normal(size=(row_count, 3)).cumsum(axis=0) / np.sqrt(row_count)
    series = trends @ rng.normal(size=(3, column_count + 1)) + 0.5 * rng.normal(
        size=(row_count, column_count + 1)
    )
    return series[:, 1:], series[:, 0]


def build_simplex_problem(x: Any, objective: Any) -> Any:
    import cvxpy as cp

    return cp.Problem(cp.Minimize(objective), [x >= 0, cp.sum(x) == 1])


def time_fit(row_count: int, column_count: int) -> Result:
    import cvxpy as cp

    A, b = simulate_panel(row_count, column_count)

    def run_peer() -> float:
        x = cp.Variable(column_count)
        return build_simplex_problem(x, cp.sum_squares(A @ x - b)).solve(solver=cp.CLARABEL)

    np.testing.assert_allclose(mk.convex_fit(A, b).objective, run_peer(), rtol=1e-6, atol=1e-7)
    return measure_speedup(
        f"convex_fit, {row_count} × {column_count}", lambda: mk.convex_fit(A, b), run_peer
    )


def time_cross_validation(row_count: int, column_count: int, folds: int) -> Result:
    import cvxpy as cp

    A, b = simulate_panel(row_count, column_count)
    cv = mk.convex_fit(A, b, "cv", folds=folds).cv
    losses = np.zeros(len(cv))

    def run_peer() -> None:
        # Compiled once: the data and the penalty are parameters.
        x, lam = cp.Variable(column_count), cp.Parameter(nonneg=True)
        D = cp.Parameter((row_count - row_count // folds, column_count))
        problem = build_simplex_problem(x, cp.sum_squares(D @ x) + lam * cp.sum_squares(x))
        losses[:] = 0
        for fold in np.split(np.arange(row_count), folds):
            D.value = np.delete(A - b[:, None], fold, axis=0)
            for i, lam.value in enumerate(cv.index):  # noqa: B007
                problem.solve(solver=cp.CLARABEL)
                losses[i] += np.sum((A[fold] @ x.value - b[fold]) ** 2) / row_count

    name = f"cross-validation, {row_count} × {column_count}, {folds} folds"
    result = measure_speedup(
        name, lambda: mk.convex_fit(A, b, "cv", folds=folds), run_peer, 10, rounds=3
    )
    np.testing.assert_allclose(cv, losses, rtol=1e-3)
    return result


def time_placebos(
    data: pd.DataFrame, outcome: str, treated: str, start: int, predictors: Any = None
) -> Iterator[Result]:
    """One run of each. pysyncon runs its placebos on all cores; mlekit uses one."""
    years = range(data.year.min(), start)
    matched = predictors or [(outcome, year, year) for year in years]
    # On outcomes alone, these importances undo pysyncon's standardising, so it need not search.
    variances = data[data.year < start].groupby("year")[outcome].var().to_numpy()
    options = {} if predictors else {"custom_V": variances / variances.sum()}
    mspe: dict[str, pd.Series] = {}

    def run_mlekit() -> None:
        fit = mk.synthetic_control(
            data, unit="state", time="year", outcome=outcome, treated=treated, start=start,
            predictors=predictors,
        )  # fmt: skip
        mspe["mlekit"] = fit.placebos().table.pre_mspe

    def run_peer() -> None:
        study = Dataprep(
            data, [], "mean", outcome, "state", "year", treated,
            sorted(set(data.state) - {treated}), years, years,
            [(column, range(first, last + 1), "mean") for column, first, last in matched],
        )  # fmt: skip
        test = PlaceboTest()
        with contextlib.redirect_stdout(io.StringIO()):
            test.fit(study, Synth(), options, verbose=False)
        mspe["peer"] = (test.gaps.assign(**{treated: test.treated_gap}).loc[years] ** 2).mean()

    mlekit_seconds, peer_seconds = time_call(run_mlekit), time_call(run_peer)
    title = f"{treated} on {'predictors' if predictors else 'outcomes'}"
    yield Result(
        f"{title}, with {len(mspe['mlekit']) - 1} placebos",
        peer_seconds / mlekit_seconds,
        2,
        detail=format_durations(mlekit_seconds, peer_seconds),
    )
    ratios = mspe["peer"] / mspe["mlekit"]
    detail = f"as good or better for {(ratios > 1 - 1e-6).sum()} of {len(ratios)} units"
    yield Result(f"{title}, pysyncon's MSPE over ours", ratios[treated], 1, detail=detail)


def run_benchmarks() -> Iterator[Result]:
    if find_spec("cvxpy"):
        yield from compare_with_cvxpy()
    else:
        print("  cvxpy is not installed, so its comparisons are skipped: uv sync --group cvxpy")
    yield from compare_with_pysyncon()


def compare_with_cvxpy() -> Iterator[Result]:
    fits = [time_fit(*size) for size in SIZES]
    yield from fits
    yield compute_geometric_mean("convex_fit against cvxpy", fits, target=20)
    yield time_cross_validation(19, 38, folds=19)
    yield time_cross_validation(200, 60, folds=5)


def compare_with_pysyncon() -> Iterator[Result]:
    yield from time_placebos(mk.datasets.load("prop99"), "cigsale", "California", 1989)
    # The ten donors with the most prisoners: on all 50, pysyncon is impractically slow.
    prisons = mk.datasets.load("texas")
    large = prisons.query("year == 1992").nlargest(11, "bmprison").state
    yield from time_placebos(prisons[prisons.state.isin(large)], "bmprison", "Texas", 1993, TEXAS)
