"""Replace each argument of every public call by an empty, NaN, infinite, text, misshapen or
oversized value. Exactly the listed values are accepted; all others raise a package error.
"""

import dis
import inspect
from annotationlib import Format
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from matplotlib.figure import Figure

import mlekit as mk

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

INVALID_VALUES = {
    "empty": [], "nan": np.nan, "inf": np.inf, "negative": -1, "huge": 10**12, "text": "many",
    "strings": ["a b", "c d", "e f"], "ragged": [[1], [1, 2]], "cube": np.ones((2, 3, 2)),
}  # fmt: skip

rng = np.random.default_rng(0)
X = rng.normal(size=(30, 2))
y = X @ [1, 0.5] + rng.normal(size=30)
binary, groups = 1.0 * (y > 0), np.arange(30) % 6
frame = pd.DataFrame({"y": y, "x": X[:, 0], "u": np.repeat(list("abcde"), 6), "t": groups})


def loglike(theta):
    return mk.densities.normal(y, theta[0], np.exp(theta[-1]))


def compute_moments(theta):
    return np.column_stack([X, X[:, 0] ** 3]) * (y - X @ np.resize(theta, 2))[:, None]


def predict_mean(theta, data):
    return theta[0] * data.x


def compute_quadratic(x):
    return float(np.sum((x - 0.3) ** 2))


def restrict_first_to_zero(p):
    return p[0] == 0


def run_experiment(rng):
    return mk.ols(rng.normal(size=30), X)


def make_model():
    m = pyo.ConcreteModel()
    m.x = pyo.Var(initialize=0)
    m.loglik = pyo.Objective(expr=-((m.x - 1) ** 2), sense=pyo.maximize)
    return m


def solve_model(model, **options):
    return mk.ipopt(**options).solve(model)


def compare_fit(fit, **options):
    return mk.compare(fit, **options)


START = np.array([0.0, 1.0])
DATA = {"y": y, "X": X, "intercept": True, "missing": "refuse"}
MODEL = DATA | {"cov": None, "groups": groups, "constraints": None, "bounds": None}
PENALISED = DATA | {"lam": "cv", "standardize": False, "folds": 2, "seed": 0}
SEARCH = {"f": compute_quadratic, "start": START, "bounds": (-1, 1), "seed": 0, "max_evals": 50}
PANEL = {"data": frame, "unit": "u", "time": "t", "outcome": "y", "treated": "a", "start": 4}

SEED, LAM = {"seed": "huge"}, {"lam": "huge"}
LABELS = {"groups": "one-inf one-text"}  # any value can name a cluster
UNCONSTRAINED = {"constraints": "empty"}
CONSTANT = "returns-negative returns-huge"
LIMITS = SEED | {"f": CONSTANT, "max_evals": "inf huge"}
# A density is elementwise, and returns NaN for a trial value outside its domain.
ANY_SCALAR = "nan inf negative huge"
ANY = ANY_SCALAR + " one-nan one-inf"


# The function, valid arguments, and the names of the invalid values that it accepts.
def fit_mean(data):
    return mk.ols("y ~ 1", data)


FUNCTIONS = {
    "mle": (
        mk.mle,
        {"loglike": loglike, "start": START, "bounds": None, "constraints": None, "names": None}
        | {"method": "robust", "derivatives": None, "cov": None, "groups": groups, "nobs": None}
        | {"starts": 1, "seed": 0, "max_time": 60, "callback": None, "gradient": None},
        SEED | LABELS | UNCONSTRAINED | {"start": "negative short", "starts": "empty"}
        | {"names": "ragged", "max_time": "inf huge"},
    ),
    "gmm": (
        mk.gmm,
        {"moments": compute_moments, "start": START, "weighting": np.eye(3), "bounds": None}
        | {"constraints": None, "names": None, "method": "robust", "cov": None, "groups": groups}
        | {"starts": 1, "seed": 0, "derivatives": None, "gradient": None, "lags": None}
        | {"counts": None, "weights": None, "max_time": 60, "callback": None},
        SEED | LABELS | UNCONSTRAINED | {"starts": "empty", "names": "ragged"}
        | {"start": "negative short huge", "max_time": "inf huge"},
    ),
    "normal": (mk.normal, MODEL | {"method": "robust"}, LABELS | UNCONSTRAINED),
    "logit": (mk.logit, MODEL | {"y": binary}, LABELS | UNCONSTRAINED),
    "probit": (mk.probit, {"y": binary, "X": X, "counts": groups, "weights": y**2, "lags": 1}, {}),
    "poisson": (mk.poisson, {"y": binary, "X": X, "offset": y / 10}, {}),
    "fit_pyomo": (
        mk.fit_pyomo, {"model": make_model(), "solver": None, "nobs": 9}, {"nobs": "huge"},
    ),
    "ipopt": (
        solve_model, {"model": make_model(), "tol": 1e-6, "max_iter": 50}, {"tol": "huge"},
    ),
    "load": (mk.load, {"path": Path(__file__).parent / "inference/fit_version_1.json"}, {}),
    "compare": (
        compare_fit,
        {"fit": run_experiment(rng), "digits": 3, "keep": None, "drop": None, "labels": None}
        | {"stars": True},
        {"keep": "empty", "drop": "empty", "stars": "empty"},
    ),
    "lr_test": (mk.lr_test, {"small": mk.logit(binary), "large": mk.logit(binary, X)}, {}),
    "bootstrap": (
        mk.bootstrap,
        {"estimate": fit_mean, "data": pd.DataFrame({"y": y, "g": groups}), "draws": 60}
        | {"groups": "g", "seed": 0},
        SEED,
    ),
    "monte_carlo": (
        mk.monte_carlo,
        {"experiment": run_experiment, "truth": np.zeros(3), "draws": 3, "level": 0.9, "seed": 0},
        SEED,
    ),
    "ols": (mk.ols, DATA | {"cov": None, "groups": groups, "data": None}, LABELS),
    "ols formula": (mk.ols, {"y": "y ~ x", "X": frame}, {}),
    "lad": (mk.lad, DATA | {"quantile": 0.5, "groups": groups}, LABELS),
    "lasso": (mk.lasso, PENALISED | {"groups": groups}, SEED | LABELS),
    "ridge": (mk.ridge, PENALISED | {"lam": 1, "folds": None}, SEED | LAM),
    "regress": (
        mk.regress,
        DATA | {"loss": compute_quadratic, "penalty": compute_quadratic, "bounds": None}
        | {"seed": 0, "max_evals": 50},
        LIMITS | {"loss": CONSTANT, "penalty": CONSTANT},
    ),
    "polynomial": (
        mk.polynomial,
        {"X": X, "degree": 2, "interactions": True},
        {"X": "one-nan short"},
    ),
    "minimize": (
        mk.minimize,
        SEARCH | {"method": "evolution", "population": 10, "restarts": 0, "vectorized": False}
        | {"max_time": 5, "target": None, "callback": None, "resume": None},
        LIMITS | {"start": "negative short", "restarts": "huge", "max_time": "inf huge"}
        | {"target": "inf negative huge"},
    ),
    "maximize": (mk.maximize, SEARCH | {"method": "bfgs"}, LIMITS | {"start": "negative short"}),
    "race": (
        mk.race,
        SEARCH | {"methods": ["newton"], "maximize": False},
        LIMITS | {"start": "negative short"},
    ),
    "convex_fit": (
        mk.convex_fit,
        {"A": X, "b": y, "lam": lambda loss: 1, "folds": 2, "method": "away-step", "start": START}
        | {"tol": 1e-6, "max_iter": 5},
        {"lam": "returns-huge"},
    ),
    "synthetic_control": (
        mk.synthetic_control,
        PANEL | {"predictors": ["x"], "importances": np.ones(1), "lam": 0, "donors": None}
        | {"folds": None, "seed": 0},
        SEED | LAM,
    ),
    "datasets.load": (mk.datasets.load, {"name": "engel"}, {}),
    "datasets.describe": (mk.datasets.describe, {"name": "engel"}, {}),
    "densities.normal": (
        mk.densities.normal,
        {"y": y, "mean": y, "sd": 1},
        {"y": ANY, "mean": ANY, "sd": ANY_SCALAR},
    ),
    "densities.student_t": (
        mk.densities.student_t,
        {"y": y, "df": 3, "mean": y, "scale": 1},
        {"y": ANY, "df": ANY_SCALAR, "mean": ANY, "scale": ANY_SCALAR},
    ),
    "densities.logit": (
        mk.densities.logit, {"y": binary, "index": y}, {"y": "nan one-nan", "index": ANY},
    ),
    "densities.probit": (
        mk.densities.probit, {"y": binary, "index": y}, {"y": "nan one-nan", "index": ANY},
    ),
    "densities.poisson": (
        mk.densities.poisson, {"y": binary, "index": y}, {"y": "nan one-nan huge", "index": ANY},
    ),
    "densities.log_normal_cdf": (
        mk.densities.log_normal_cdf, {"z": y}, {"z": ANY + " no-rows short cube"},
    ),
    "losses.norm": (mk.losses.norm, {"p": 2}, {"p": "inf huge"}),
    "losses.quantile": (mk.losses.quantile, {"q": 0.2}, {}),
    "losses.huber": (mk.losses.huber, {"delta": 2}, {"delta": "inf huge"}),
    "a loss": (
        mk.losses.norm(3),
        {"vector": y},
        {"vector": "nan negative huge one-nan one-inf no-rows short cube"},
    ),
    "penalties.norm": (mk.penalties.norm, {"lam": 2, "q": 1}, LAM | {"q": "inf huge"}),
    "penalties.lasso": (mk.penalties.lasso, {"lam": 2}, LAM),
    "penalties.ridge": (mk.penalties.ridge, {"lam": 2}, LAM),
    "penalties.elastic_net": (mk.penalties.elastic_net, {"lam": 2, "mix": 1}, LAM),
}  # fmt: skip

LAST = "negative"  # a position counts from the end
NEW = {"new": "one-nan short", "offset": "nan negative huge"}  # a missing value is predicted as NaN
ANY_SHAPE = " returns-ragged returns-cube"
# Every method is tried with these arguments, where it has them, and with its own from METHODS.
COMMON_ARGUMENTS = {"digits": 3, "level": 0.9}
METHODS = {
    "conf_int": ({"method": "wald", "parameters": 0}, {"parameters": LAST + " empty"}),
    "bootstrap": ({"draws": 50, "seed": 0}, SEED),
    "test": ({"restrictions": restrict_first_to_zero}, {}),
    "delta": ({"function": lambda p: p[0]}, {"function": CONSTANT + ANY_SHAPE}),
    "plot_test": ({"restrictions": restrict_first_to_zero}, {}),
    "plot_profile": ({"parameter": 0}, {"parameter": LAST}),
    "plot_contour": ({"first": 0, "second": 1}, {"second": LAST}),
    "plot_path": ({"first": 0, "second": 1}, {"second": LAST}),
    "plot": (
        {"parameter": 0, "mark": 1, "within": 2},
        {"parameter": LAST, "mark": "huge", "within": "inf huge"},
    ),
    "predict": ({"new": X, "offset": None, "at": None}, NEW),
    ("mle", "predict"): ({"new": None, "at": None, "mean": predict_mean}, {}),
    "marginal_effects": ({"at": None, "mean": predict_mean}, {}),
    "at": ({"lam": 1}, LAM),
    "placebo_in_time": ({"start": 2}, {}),
}
INTERNAL = {"grid", "of", "save"}  # any text is a path


RESULTS = {
    "mle": lambda: mk.mle(lambda theta, data: loglike(theta), START, data=frame),
    "logit": lambda: mk.logit(binary, X),
    "monte_carlo": lambda: mk.monte_carlo(run_experiment, np.zeros(3), 5),
    "ols": lambda: mk.ols(y, X),
    "lad": lambda: mk.lad(y, X),
    "lasso": lambda: mk.lasso(y, X),
    "path": lambda: mk.ridge(y, X, "path"),
    "race": lambda: mk.race(compute_quadratic, START, max_evals=50),
    "convex_fit": lambda: mk.convex_fit(X, y, "cv", method="away-step"),
    "synthetic_control": lambda: mk.synthetic_control(**PANEL, lam="cv"),
    "placebos": lambda: mk.synthetic_control(**PANEL).placebos(),
    "leave_one_out": lambda: mk.synthetic_control(**PANEL).leave_one_out(),
}


def generate_invalid_values(valid):
    """Return `INVALID_VALUES`, and copies of `valid` with one defect each."""
    values = dict(INVALID_VALUES)
    cells = {"one-nan": np.nan, "one-inf": np.inf, "one-text": "many"}
    if isinstance(valid, np.ndarray):
        values |= {"no-rows": valid[:0], "short": valid[:-1]}
        for name, cell in cells.items():
            values[name] = valid.astype(type(cell) if name != "one-text" else object)
            values[name].flat[-1] = cell
    elif isinstance(valid, pd.DataFrame):
        values |= {"no-rows": valid[:0], "one-row": valid[:1]}
        values |= {name: valid.assign(y=[cell, *valid.y[1:]]) for name, cell in cells.items()}
    elif inspect.isfunction(valid):
        values |= {f"returns-{name}": lambda *_, v=v: v for name, v in INVALID_VALUES.items()}
    return values


def is_package_error(error):
    """Test whether a `raise` statement in the package created `error`."""
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    return (
        isinstance(error, ValueError | TypeError | FileNotFoundError | mk.EstimationError)
        and Path(code.co_filename).is_relative_to(Path(mk.__file__).parent)
        and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )


def find_accepted_values(function, valid, argument):
    """Return the names of the invalid values of `argument` for which `function` returns."""
    function(**valid)
    accepted = set()
    for name, value in generate_invalid_values(valid[argument]).items():
        try:
            repr(function(**valid | {argument: value}))
            accepted.add(name)
        except Exception as error:
            assert is_package_error(error), f"{argument}={name}"
    return accepted


@pytest.mark.parametrize(
    "name, argument", [(name, argument) for name in FUNCTIONS for argument in FUNCTIONS[name][1]]
)
def test_function_accepts_only_the_listed_values(name, argument):
    function, valid, expected = FUNCTIONS[name]
    with np.errstate(**{"all": "ignore"} if name.startswith("densities") else {}):
        accepted = find_accepted_values(function, valid, argument)
    assert accepted == set(expected.get(argument, "").split())


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.slow
def test_methods_accept_only_the_listed_values(name):
    result, accepted, expected = RESULTS[name](), {}, {}
    for label, method in inspect.getmembers(type(result), inspect.isfunction):
        is_inherited = name == "logit" and hasattr(mk.Fit, label)
        if label.startswith("_") or label in INTERNAL or is_inherited:
            continue
        valid, listed = METHODS.get((name, label)) or METHODS.get(label, ({}, {}))
        parameters = inspect.signature(method, annotation_format=Format.FORWARDREF).parameters
        valid = (
            COMMON_ARGUMENTS | valid | ({"ax": Figure().subplots()} if "ax" in parameters else {})
        )
        valid = {argument: value for argument, value in valid.items() if argument in parameters}
        for argument in valid:
            accepted[label, argument] = find_accepted_values(
                getattr(result, label), valid, argument
            )
            expected[label, argument] = set(listed.get(argument, "").split())
    assert {key: names for key, names in accepted.items() if names != expected[key]} == {}


def test_the_table_has_every_public_function():
    expected = set()
    for name in mk.__all__:
        value = getattr(mk, name)
        members = vars(value).items() if inspect.ismodule(value) else [("", value)]
        for label, f in members:
            public = not label or label in getattr(value, "__all__", [label]) and label[0] != "_"
            own = inspect.isfunction(f) and (not label or f.__module__ == value.__name__)
            if (
                public
                and own
                and inspect.signature(f, annotation_format=Format.FORWARDREF).parameters
            ):
                expected.add(f"{name}.{label}".rstrip("."))
    assert expected <= FUNCTIONS.keys()


@pytest.mark.parametrize(
    "call",
    [
        lambda: mk.lasso(y, X, np.ones(10**5)),
        lambda: mk.regress(np.ones(200), np.eye(200), compute_quadratic),
        lambda: mk.polynomial(X, 10**6, interactions=True),
        lambda: mk.minimize(compute_quadratic, np.zeros(10**5)),
        lambda: mk.mle(compute_quadratic, np.zeros(10**5)),
        lambda: mk.convex_fit(np.ones((2, 10**5)), [1, 2]),
        lambda: mk.convex_fit(X, y, np.ones(10**5)),
        lambda: mk.convex_fit(np.ones((10**5, 2)), np.ones(10**5), "cv"),
        lambda: mk.synthetic_control(**PANEL, predictors=["x"] * 1000),
    ],
)
def test_oversized_input_raises_with_the_limit(call):
    with pytest.raises(ValueError, match="limit|at most|1 to ") as caught:
        call()
    assert is_package_error(caught.value)
