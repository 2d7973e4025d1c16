"""The bootstrap, workers, and fits with weights, counts or HAC errors."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import special

import mlekit as mk
from benchmarks.harness import (
    Result,
    compute_geometric_mean,
    format_durations,
    measure_speedup,
    time_call,
    time_interleaved,
)
from benchmarks.likelihood import simulate_sample
from mlekit.arrays import Array

SIZES = [(500, 6), (50_000, 16)]
DRAWS, LAGS = 500, 8
SERIAL_JOB_SECONDS = 20
MODELS = {"ols": sm.OLS, "logit": sm.Logit, "poisson": sm.Poisson}
FAMILIES = {"logit": sm.families.Binomial(), "poisson": sm.families.Poisson()}


def run_benchmarks() -> Iterator[Result]:
    for n, k in [(753, 8), (5_000, 8)]:
        yield _time_bootstrap(n, k)
    for kind, form in product(["weighted", "HAC"], ["arrays", "formula"]):
        cases = [_time_robust_fit(kind, form, name, *size) for name in MODELS for size in SIZES]
        yield from cases
        yield compute_geometric_mean(f"{kind} fits against statsmodels, {form}", cases, target=2)
    yield from _time_counts()
    yield _time_workers()


def _time_bootstrap(n: int, k: int) -> Result:
    y, X = simulate_sample("logit", n, k)
    fit = mk.logit(y, X)

    def run_peer() -> Array:
        rng = np.random.default_rng(0)
        resamples = (rng.integers(n, size=n) for _ in range(DRAWS))
        fits = (sm.Logit(y[rows], X[rows]).fit(fit.values, disp=0) for rows in resamples)
        return np.array([refit.params for refit in fits])

    np.testing.assert_allclose(fit.bootstrap(DRAWS), run_peer(), atol=1e-5)  # the same resamples
    name = f"{DRAWS} bootstrap draws of a logit, n = {n:,}"
    return measure_speedup(name, partial(fit.bootstrap, DRAWS), run_peer, 3, max_seconds=6)


def _time_robust_fit(kind: str, form: str, name: str, n: int, k: int) -> Result:
    y, X = simulate_sample("normal" if name == "ols" else name, n, k)
    data = pd.DataFrame(X[:, 1:]).add_prefix("x").assign(y=y)
    arguments = (y, X) if form == "arrays" else ("y ~ " + " + ".join(data.columns[:-1]), data)
    w = np.random.default_rng(0).uniform(0.5, 2, n)
    options = {"lags": LAGS} if kind == "HAC" else {"weights": w}
    model, model_options, fit_options = _get_peer(kind, name, w)
    build = model if form == "arrays" else model.from_formula

    def run_mlekit() -> Any:
        return getattr(mk, name)(*arguments, **options).std_errors

    def run_peer() -> Any:
        return build(*arguments, **model_options).fit(**fit_options).bse

    np.testing.assert_allclose(run_mlekit(), run_peer(), rtol=1e-4)
    return measure_speedup(
        f"{kind} {name}, n = {n:,}, {form}", run_mlekit, run_peer, rounds=41, max_seconds=1
    )


def _get_peer(kind: str, name: str, w: Array) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """statsmodels' class, with the options to build it and to fit it."""
    if kind == "HAC":
        hac = {"cov_type": "HAC", "cov_kwds": {"maxlags": LAGS, "use_correction": name == "ols"}}
        return MODELS[name], {}, hac if name == "ols" else {**hac, "disp": 0}
    if name == "ols":
        return sm.WLS, {"weights": w}, {"cov_type": "HC1"}
    return sm.GLM, {"family": FAMILIES[name], "var_weights": w}, {"cov_type": "HC0"}


def _evaluate_logit(y: Array, X: Array, beta: Array) -> Array:
    return special.log_expit((2 * y - 1) * (X @ beta))


def _time_counts() -> Iterator[Result]:
    """A fit on rows with frequency weights, over one on the rows without counts."""
    y, X = simulate_sample("logit", 20_000, 8)
    fit_custom = partial(mk.mle, partial(_evaluate_logit, y, X), np.zeros(8))
    fits = {"logit": partial(mk.logit, y, X), "mle": fit_custom}
    for (name, fit), mean in product(fits.items(), [10, 1_000]):
        counts = np.random.default_rng(0).integers(1, 2 * mean, len(y))
        many, one = time_interleaved(partial(fit, counts=counts), fit, rounds=21)
        label = f"{name} with counts of {mean:,}, over none"
        yield Result(label, many / one, 2, is_upper_limit=True, detail=format_durations(many, one))


def _time_workers() -> Result:
    """The bootstrap of a user-defined likelihood. The time includes starting the workers."""
    y, X = simulate_sample("logit", 20_000, 8)
    # As in a notebook, the function is pickled by value, and no worker has to import this file.
    fit = mk.mle(lambda beta: special.log_expit((2 * y - 1) * (X @ beta)), np.zeros(8))
    draws = round(SERIAL_JOB_SECONDS * 40 / time_call(partial(fit.bootstrap, 40)))
    two, one = (time_call(partial(fit.bootstrap, draws, workers=workers)) for workers in (2, 1))
    return Result("two workers against one", one / two, 1.6, detail=format_durations(two, one))
