"""Constrained fits, against SciPy's SLSQP and against Pyomo models written out term by term."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
import pyomo.environ as pyo
from scipy.optimize import minimize
from scipy.special import expit

import mlekit as mk
from benchmarks.harness import (
    Result,
    format_durations,
    measure_process_memory,
    measure_speedup,
    time_call,
    time_interleaved,
)
from mlekit.algebraic.projection import Projection
from mlekit.arrays import Array
from mlekit.widgets.pinned_coefficient import simulate_regression_data

PINNED_FIT = """
import numpy as np, mlekit as mk
rng = np.random.default_rng(0)
X = np.column_stack([np.ones(50_000), rng.normal(size=(50_000, 15))])
mk.normal(X.sum(axis=1) + rng.normal(size=50_000), X, constraints=lambda p: [p[14] == 0])
"""
# Each as mlekit takes it, and as SLSQP does: its type, function and exact Jacobian.
ORDER = np.diff(np.eye(16)[1:9], axis=0)
FIRST_TWO = np.isin(np.arange(16), [1, 2]) * 1.0
CONSTRAINTS: dict[str, tuple[Any, ...]] = {
    "a sum": (lambda p: p[1] + p[2] == 1, "eq", lambda b: FIRST_TWO @ b - 1, lambda b: FIRST_TWO),
    "an ordering": (lambda p: p[2:9] >= p[1:8], "ineq", lambda b: ORDER @ b, lambda b: ORDER),
    "a circle": (
        lambda p: p[1] ** 2 + p[2] ** 2 == 0.25,
        *("eq", lambda b: FIRST_TWO @ b**2 - 0.25, lambda b: 2 * FIRST_TWO * b),
    ),
}


def run_benchmarks() -> Iterator[Result]:
    yield from time_pinned_regression()
    yield from time_logits()
    yield from time_many_inequalities()


def time_pinned_regression() -> Iterator[Result]:
    y, X = simulate_regression_data()
    [constrained_seconds, reduced_seconds] = time_interleaved(
        lambda: mk.normal(y, X, constraints=lambda p: [p[14] == 0]),
        lambda: mk.fit_pyomo(build_reduced_model(y, X)),
    )
    peer_seconds = time_call(lambda: mk.ipopt(tol=1e-6).solve(build_normal_model(y, X, len(y))))
    for name, mlekit_seconds in [
        ("constraints=", constrained_seconds),
        ("fit_pyomo on QR", reduced_seconds),
    ]:
        label = f"pinned, {name} against term by term"
        yield Result(
            label,
            peer_seconds / mlekit_seconds,
            50 if mlekit_seconds is constrained_seconds else None,
            detail=format_durations(mlekit_seconds, peer_seconds),
        )
    if os.path.exists("/proc/self/status"):
        megabytes = measure_process_memory(PINNED_FIT) / 1e6
        yield Result(
            "pinned regression, peak memory", megabytes, 300, is_upper_limit=True, unit=" MB"
        )


def build_normal_model(y: Array, X: Array, n: int, residual_sum: float = 0.0) -> Any:
    """The normal model with its 15th coefficient at zero, and a term for each row of X."""
    model = pyo.ConcreteModel()
    model.beta = pyo.Var(range(X.shape[1]), initialize=0)
    model.sigma = pyo.Var(bounds=(0, None), initialize=1)
    beta, rows = list(model.beta.values()), zip(y.tolist(), X.tolist())
    rss = residual_sum + sum(
        (y_i - sum(x * b for x, b in zip(row, beta))) ** 2 for y_i, row in rows
    )
    loglik = -n / 2 * pyo.log(2 * np.pi * model.sigma**2) - rss / (2 * model.sigma**2)
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    model.pin = pyo.Constraint(expr=model.beta[14] == 0)
    return model


def build_reduced_model(y: Array, X: Array) -> Any:
    Q, R = np.linalg.qr(X)
    return build_normal_model(Q.T @ y, R, len(y), np.sum((y - Q @ (Q.T @ y)) ** 2))


def simulate_logit(n: int) -> tuple[Array, Array]:
    """The regressors of lesson 06, in their raw units, with a binary outcome."""
    rng = np.random.default_rng(0)
    X = (
        simulate_regression_data()[1][rng.integers(50_000, size=n)]
        if n != 50_000
        else simulate_regression_data()[1]
    )
    index = X[:, 1:] @ np.tile([0.2, 0.5, -0.2, 0.1, 1.0], 3)
    return 1.0 * (rng.random(n) < expit(index - index.mean())), X


def time_logits() -> Iterator[Result]:
    y, X = simulate_logit(50_000)

    def solve_with_slsqp(parts: Any, divisor: int, tol: float) -> Any:
        def loss(beta: Array) -> tuple[float, Array]:
            index = X @ beta
            value = np.sum(np.logaddexp(0, index) - y * index)
            return value / divisor, X.T @ (expit(index) - y) / divisor

        constraint = dict(zip(["type", "fun", "jac"], parts))
        solution = minimize(
            loss, np.full(16, 0.01), jac=True, method="SLSQP", constraints=constraint, tol=tol
        )
        return -divisor * solution.fun if solution.success else np.nan

    # SLSQP gets exact gradients and computes no standard errors. It is run with its default
    # tolerance on the log-likelihood, and again, tuned, on the log-likelihood's mean.
    for name, (constraints, *slsqp_constraint) in CONSTRAINTS.items():
        fit = partial(mk.logit, y, X, constraints=constraints)
        for peer, setting, target in [
            ("SLSQP", (1, 1e-6), 3),
            ("tuned SLSQP", (len(y), 1e-8), None),
        ]:
            solve = partial(solve_with_slsqp, slsqp_constraint, *setting)
            result = measure_speedup(
                f"logit under {name}, against {peer}", fit, solve, target, rounds=5
            )
            loglik_difference = fit().loglik - solve()
            verdict = (
                "SLSQP fails"
                if np.isnan(loglik_difference)
                else f"our ℓ is higher by {loglik_difference:z.3f}"
            )
            yield replace(result, detail=f"{result.detail}; {verdict}")

    small, large = (time_in_ipopt(*simulate_logit(n)) for n in (5_000, 500_000))
    label = "time in Pyomo and Ipopt, n = 500,000 over 5,000"
    yield Result(
        label, large / small, 2, is_upper_limit=True, detail=format_durations(large, small)
    )


def time_in_ipopt(y: Array, X: Array) -> float:
    """The seconds that a logit on the circle spends building and solving Pyomo models."""
    solve: Callable[..., Any] = Projection._run_ipopt
    totals = []

    def time_solve(*arguments: Any) -> Any:
        start_time, result = time.perf_counter(), solve(*arguments)
        totals[-1] += time.perf_counter() - start_time
        return result

    with mock.patch.object(Projection, "_run_ipopt", time_solve):
        for _ in range(5):
            totals.append(0.0)
            mk.logit(y, X, constraints=CONSTRAINTS["a circle"][0])
    return float(np.median(totals))


def time_many_inequalities() -> Iterator[Result]:
    y, X = simulate_regression_data()
    rows = np.random.default_rng(1).normal(size=(2000, 16))
    upper_bounds = rows @ np.linalg.lstsq(X, y)[0] + np.r_[np.full(5, -0.01), np.ones(1995)]
    pairs = list(zip(rows.tolist(), upper_bounds.tolist()))

    def build_inequalities(p: Any) -> list[Any]:
        return [sum(a * p[j] for j, a in enumerate(row)) <= limit for row, limit in pairs]

    def build_pyomo_model() -> None:
        model = pyo.ConcreteModel()
        model.beta, model.rows = pyo.Var(range(16)), pyo.ConstraintList()
        for inequality in build_inequalities(model.beta):
            model.rows.add(inequality)

    forms = {
        "one by one": build_inequalities,
        "as a matrix": lambda p: rows @ p[:16] <= upper_bounds,
    }
    for name, form in forms.items():
        mlekit_seconds, peer_seconds = time_interleaved(
            lambda form=form: mk.normal(y, X, constraints=form), build_pyomo_model
        )
        label = f"2,000 inequalities {name}, over Pyomo's build"
        yield Result(
            label,
            mlekit_seconds / peer_seconds,
            5,
            is_upper_limit=True,
            detail=format_durations(mlekit_seconds, peer_seconds),
        )
