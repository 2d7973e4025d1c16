"""`fit_pyomo`, standard errors included, against Pyomo's bare solve with the `ipopt` program."""

import shutil
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

import mlekit as mk
from benchmarks.harness import Result, format_durations, measure_process_memory, time_call

ROW_COUNT = 20_000
MEMORY_SCRIPT = "from benchmarks.pyomo import *\nmk.fit_pyomo(build_negative_binomial({}))"


def run_benchmarks() -> Iterator[Result]:
    mk.fit_pyomo(build_ordered_logit(500))  # loads Pyomo's and CasADi's modules
    for build in BUILDERS if shutil.which("ipopt") else ():
        fit = time_call(partial(mk.fit_pyomo, build(ROW_COUNT)))
        solve = time_call(partial(pyo.SolverFactory("ipopt").solve, build(ROW_COUNT)))
        name = build.__name__.removeprefix("build_").replace("_", " ")
        yield Result(f"{name}, 20,000 rows", solve / fit, 2, detail=format_durations(fit, solve))
    small, large = (
        time_call(partial(mk.fit_pyomo, build_negative_binomial(n * ROW_COUNT))) for n in (1, 10)
    )
    detail = format_durations(large, small)
    yield Result("time at ten times the rows", large / small, 12, True, detail=detail)
    small, large = (measure_process_memory(MEMORY_SCRIPT.format(n * ROW_COUNT)) for n in (1, 10))
    detail = f"{large / 1e6:.0f} MB against {small / 1e6:.0f} MB, the model included"
    yield Result("peak memory at ten times the rows", large / small, 12, True, detail=detail)


def create_model(row_count: int, regressor_count: int) -> tuple[Any, list[Any], np.ndarray]:
    """Return a model with coefficients, each row's linear predictor, and its true value."""
    rng, model = np.random.default_rng(0), pyo.ConcreteModel()
    X = rng.normal(size=(row_count, regressor_count))
    model.beta = pyo.Var(range(regressor_count), initialize=0)
    beta = list(model.beta.values())
    predictors = [sum(x * b for x, b in zip(row, beta)) for row in X.tolist()]
    return model, predictors, X @ rng.normal(0, 0.2, regressor_count)


def build_ordered_logit(row_count: int) -> Any:
    model, predictors, truth = create_model(row_count, 25)
    outcomes = np.digitize(
        truth + np.random.default_rng(1).logistic(size=row_count), [-2, -1, 1, 2]
    )
    model.cut = pyo.Var(range(4), initialize=lambda _, j: j - 1.5)

    def build_cdf(j: int, eta: Any) -> Any:
        return 1 / (1 + pyo.exp(eta - model.cut[j])) if 0 <= j < 4 else int(j > 0)

    pairs = zip(outcomes.tolist(), predictors)
    loglik = sum(pyo.log(build_cdf(y, eta) - build_cdf(y - 1, eta)) for y, eta in pairs)
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    return model


def build_normal_regression(row_count: int) -> Any:
    model, predictors, truth = create_model(row_count, 16)
    outcomes = truth + np.random.default_rng(1).normal(0, 0.3, row_count)
    model.sigma = pyo.Var(bounds=(0, None), initialize=1)
    rss = sum((y - eta) ** 2 for y, eta in zip(outcomes.tolist(), predictors))
    model.loss = pyo.Objective(expr=row_count * pyo.log(model.sigma) + rss / (2 * model.sigma**2))
    return model


def build_negative_binomial(row_count: int) -> Any:
    """The model that was written after tuning. Its dispersion is fixed at 1."""
    model, predictors, truth = create_model(row_count, 10)
    counts = np.random.default_rng(1).negative_binomial(1, 1 / (1 + np.exp(truth)))
    pairs = zip(counts.tolist(), predictors)
    loglik = sum(y * eta - (y + 1) * pyo.log(1 + pyo.exp(eta)) for y, eta in pairs)
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    return model


BUILDERS = build_ordered_logit, build_normal_regression, build_negative_binomial
