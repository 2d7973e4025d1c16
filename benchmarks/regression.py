"""OLS and LAD, with standard errors, against statsmodels; the lasso beside scikit-learn."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.linear_model import LassoCV, lars_path, lasso_path
from statsmodels.tools.sm_exceptions import IterationLimitWarning

import mlekit as mk
from benchmarks.harness import Call, Result, compute_geometric_mean, measure_speedup

SIZES = [(500, 5), (50_000, 16)]


def run_benchmarks() -> Iterator[Result]:
    warnings.simplefilter("ignore", IterationLimitWarning)
    for name in ("ols", "lad"):
        for form in ("arrays", "frames", "formula"):
            cases = [
                measure_speedup(
                    f"{name}, {form}, {n:,} × {k}", *_make_calls(name, form, n, k), max_seconds=1.5
                )
                for n, k in SIZES
            ]
            yield from cases
            yield compute_geometric_mean(f"{name} from {form} against statsmodels", cases, target=2)
    for n, k in [(442, 10), (50_000, 50), (100, 1_000)]:
        yield from _time_lasso(n, k)


def _make_calls(name: str, form: str, n: int, k: int) -> tuple[Call, Call]:
    rng = np.random.default_rng(n)
    X = np.column_stack([np.ones(n), rng.normal(2, 3, (n, k - 1))])
    y = X @ rng.normal(size=k) + rng.standard_t(4, n)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, side=rng.choice(["a", "b", "c"], n))
    formula = "y ~ I(x1**2) + side + " + " + ".join(data.columns[1:k])
    arguments = {
        "arrays": (y, X),
        "frames": (data.y, data.iloc[:, :k]),
        "formula": (formula, data),
    }[form]
    models = {"ols": (sm.OLS, smf.ols), "lad": (sm.QuantReg, smf.quantreg)}
    peer = models[name][form == "formula"]
    return lambda: getattr(mk, name)(*arguments).std_errors, lambda: peer(*arguments).fit().bse


def _time_lasso(n: int, k: int) -> Iterator[Result]:
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, k)) + rng.normal(size=(n, 1))
    y = X[:, :5] @ rng.normal(size=5) + 2 * rng.normal(size=n)
    X, y = X - X.mean(axis=0), y - y.mean()
    lams = abs(y @ X).max() * np.geomspace(1, 1e-2 if k > n else 1e-3, 100)
    size = f"{n:,} × {k:,}"
    yield measure_speedup(
        f"lasso knots against lars_path, {size}",
        lambda: mk.lasso(y, X, "path").params,
        lambda: lars_path(X, y, method="lasso", Gram="auto", max_iter=10_000),
        max_seconds=1.5,
    )
    yield measure_speedup(
        f"lasso at 100 λ against lasso_path, {size}",
        lambda: mk.lasso(y, X, lams).params,
        lambda: lasso_path(X, y, alphas=lams / n, max_iter=100_000),
        max_seconds=1.5,
    )
    yield measure_speedup(
        f"10-fold lasso against LassoCV, {size}",
        lambda: mk.lasso(y, X, "cv"),
        lambda: LassoCV(cv=10, eps=lams[-1] / lams[0], max_iter=100_000).fit(X, y),
        max_seconds=1.5,
    )
