"""Exercises of lesson 07, Constraints."""

import itertools
from typing import Any

import numpy as np
from scipy.linalg import null_space

import mlekit as mk
from mlekit.arrays import Array
from mlekit.constraints.constraints import parse_constraints
from mlekit.constraints.expression import make_symbols
from mlekit.constraints.parameters import Parameters
from mlekit.exercises.checker import Exercise, Wrong

SUM_TO_ONE_MESSAGE = "Your shares do not add up to 1. That needs a constraint of its own."


def compute_tied_std_errors(information: Array, i: int, j: int) -> Array:
    J = np.zeros((1, len(information)))
    J[0, i], J[0, j] = 1, -1
    Z = null_space(J)
    return np.sqrt(np.diag(Z @ np.linalg.inv(Z.T @ information @ Z) @ Z.T))


def _compute_null_space(information: Array, i: int, j: int) -> Array:
    identity = np.eye(len(information))
    return null_space(identity[[i]] - identity[[j]])


def _invert_before_projecting(information: Array, i: int, j: int) -> Array:
    Z = _compute_null_space(information, i, j)
    return np.sqrt(np.diag(Z @ Z.T @ np.linalg.inv(information) @ Z @ Z.T))


def _compute_reduced_std_errors(information: Array, i: int, j: int) -> Array:
    Z = _compute_null_space(information, i, j)
    return np.sqrt(np.diag(np.linalg.inv(Z.T @ information @ Z)))


def _add_sum_constraint(information: Array, i: int, j: int) -> Array:
    signs = np.where(np.arange(len(information)) == j, -1, 1)
    return compute_tied_std_errors(information * np.outer(signs, signs), i, j)


def _measure_std_errors(result: Any, *_: Any) -> Any:
    if np.ndim(result) == 2:
        raise Wrong("That is a matrix. The standard errors are the roots of the diagonal of V.")
    return {"the array of standard errors": result}


projection = Exercise(
    "Two parameters tied together",
    compute_tied_std_errors,
    hints=[
        "The constraint is θᵢ − θⱼ = 0. So J is one row of zeros, with 1 at i and −1 at j.",
        "`null_space` needs J as a matrix: start from `np.zeros((1, len(information)))`. Then "
        "use the formula for V, and take `np.sqrt(np.diag(V))`.",
    ],
    mistakes={
        lambda information, i, j: np.sqrt(np.diag(np.linalg.inv(information))): (
            "Those are the naive standard errors, which let the estimate leave the constraint."
        ),
        _add_sum_constraint: (
            "A row with 1 and 1 fixes the sum. To fix the difference, use 1 and −1."
        ),
        _invert_before_projecting: (
            "You inverted the information and then projected. Project first: what matters is the "
            "curvature along the constraint."
        ),
        _compute_reduced_std_errors: (
            "Those are the standard errors of the coordinates along Z. For the parameters, "
            "multiply their covariance by Z on the left and by its transpose on the right."
        ),
        lambda information, i, j: compute_tied_std_errors(information, i, j) ** 2: (
            "Those are the variances. Take their square roots."
        ),
    },
    cases=lambda: [
        (np.array([[4.0, 3, 1], [3, 5, 2], [1, 2, 6]]), 1, 2),
        (np.diag([9.0, 2, 5, 30]) + 1, 3, 0),
        (np.array([[1.0, 2], [2, 4]]), 0, 1),  # no inverse without the constraint
    ],
    measure=_measure_std_errors,
    lesson="The tied parameters share one standard error. For more constraints, add rows to J.",
)


def predict_loglik(loglik: float, multiplier: float, q: float, new_q: float) -> float:
    return loglik + multiplier * (new_q - q)


slope = Exercise(
    "Read a multiplier",
    predict_loglik,
    hints=["The multiplier is a slope: the rise in log-likelihood for each unit that q rises."],
    mistakes={
        lambda loglik, multiplier, q, new_q: loglik - multiplier * (new_q - q): (
            "The sign is reversed. A positive multiplier says that a larger q fits better."
        ),
        lambda loglik, multiplier, q, new_q: loglik + multiplier * new_q: (
            "Multiply by the change in q, not by its new value."
        ),
        lambda loglik, multiplier, q, new_q: multiplier * (new_q - q): (
            "That is the change. Add it to the log-likelihood that you started from."
        ),
    },
    cases=lambda: [(50.0, 250.0, 1.0, 1.002), (-400.0, -30.0, 0.5, 0.49), (7.0, 0.0, 2, 3)],
    gives="the predicted log-likelihood",
    lesson="It is a tangent, so trust it for small changes only.",
)


def fit_hardy_weinberg(counts: Array) -> Any:
    return mk.mle(
        lambda share: np.sum(counts * np.log(share)),
        np.full(3, 1 / 3),
        bounds=(0, 1),
        constraints=lambda p: [p[0] + p[1] + p[2] == 1, p[1] ** 2 == 4 * p[0] * p[2]],
    )


def _fit_shares(counts: Array, constraints: Any, bounds: Any = (0, 1)) -> Any:
    start = np.full(3, 1 / 3)
    return mk.mle(lambda s: counts @ np.log(s), start, bounds=bounds, constraints=constraints)


def _measure_fit(fit: Any, _: Array) -> dict[str, Any]:
    if not hasattr(fit, "std_errors"):
        raise Wrong("Return the whole result of `mk.mle`: the check needs its `std_errors` too.")
    if not np.isclose(np.sum(fit.params), 1):
        raise Wrong(SUM_TO_ONE_MESSAGE)
    return {"the array of shares": fit.params, "the array of standard errors": fit.std_errors}


genes = Exercise(
    "A nonlinear constraint of your own",
    fit_hardy_weinberg,
    hints=[
        "The log-likelihood is `np.sum(counts * np.log(share))`. Start from three equal shares.",
        "Pass `bounds=(0, 1)` and `constraints=lambda p: [..., ...]`, with two equalities.",
    ],
    mistakes={
        lambda counts: _fit_shares(counts, lambda p: np.sum(p) == 1): (
            "These are the sample's own shares. Add the second, nonlinear constraint."
        ),
        lambda counts: _fit_shares(counts, lambda p: [np.sum(p) == 1, p[1] ** 2 == p[0] * p[2]]): (
            "The factor 4 is missing from the nonlinear constraint."
        ),
        lambda counts: _fit_shares(counts, lambda p: p[1] ** 2 == 4 * p[0] * p[2]): (
            SUM_TO_ONE_MESSAGE
        ),
        lambda counts: _fit_shares(counts, lambda p: p[1] ** 2 == 4 * p[0] * p[2], None): (
            "Your model has no maximum: all three shares can grow together for ever. Add the "
            "constraint that they sum to 1."
        ),
    },
    cases=lambda: [(np.array([30, 40, 30]),), (np.array([12, 55, 133]),)],
    measure=_measure_fit,
    tolerance=2e-3,
    floor=1e-5,
    lesson="Three parameters and two constraints leave one free: the frequency of the gene.",
)


def build_inequalities(p: Any) -> list[Any]:
    return [p["capital"] >= 0, p["labour"] >= 0, p["capital"] + p["labour"] <= 1]


def _measure_feasibility(constraints: Any, _: Any) -> dict[str, str]:
    """Return whether `constraints` allow each point of a grid over the two elasticities."""
    try:
        parsed = parse_constraints(constraints, _PARAMETER_NAMES)
    except ValueError as error:
        raise Wrong(str(error)) from None
    grid = np.arange(-0.25, 1.3, 0.125)
    feasibility = {}
    for capital, labour in itertools.product(grid, grid):
        values = parsed.values(np.array([-1, capital, labour, 0.5]))
        is_feasible = np.all(np.where(parsed.equality, abs(values), values) <= 1e-9)
        point = f"the point with capital {capital:g} and labour {labour:g}"
        feasibility[point] = "allowed" if is_feasible else "ruled out"
    return feasibility


_PARAMETER_NAMES = ["Intercept", "capital", "labour", "sigma"]

region = Exercise(
    "Write the inequalities",
    build_inequalities,
    hints=['Return a list of three comparisons. The first is `p["capital"] >= 0`.'],
    mistakes={
        lambda p: build_inequalities(p)[
            2:
        ]: "An elasticity could still be negative. Add a bound for each.",
        lambda p: build_inequalities(p)[
            :2
        ]: "Returns to scale could still increase. Limit the sum as well.",
        lambda p: [*build_inequalities(p)[:2], p["capital"] + p["labour"] == 1]: (
            "That imposes constant returns. Decreasing returns should be allowed too: use `<=`."
        ),
        lambda p: [*build_inequalities(p)[:2], p["capital"] + p["labour"] >= 1]: (
            "The last inequality is the wrong way round: a sum above 1 means increasing returns."
        ),
    },
    cases=lambda: [(Parameters(make_symbols(4), _PARAMETER_NAMES),)],
    measure=_measure_feasibility,
    lesson="The free sum is above 1, so the third binds, and you are back at constant returns.",
)


def compute_std_error_given_sum(error: float, correlation: float) -> float:
    return error * np.sqrt((1 - correlation) / 2)


known_sum = Exercise(
    "When does a known sum help?",
    compute_std_error_given_sum,
    hints=[
        "With equal variances, the sum and the difference are uncorrelated. So knowing the sum "
        "leaves the variance of the difference as it was.",
        "The difference has variance 2v − 2ρv, where v is `error**2`, and each estimate moves by "
        "half of it.",
    ],
    mistakes={
        lambda error, correlation: compute_std_error_given_sum(error, correlation) ** 2: (
            "That is the variance. Take its square root."
        ),
        lambda error, correlation: compute_std_error_given_sum(error, -correlation): (
            "That is the standard error of half the sum, which you now know. What is left is half "
            "the difference, whose variance falls as the correlation rises."
        ),
        lambda error, correlation: 2 * compute_std_error_given_sum(error, correlation): (
            "That is the standard error of the difference. Each estimate moves by half of it."
        ),
        lambda error, correlation: error * np.sqrt(1 - correlation): (
            "Halving the difference divides its variance by 4, not by 2."
        ),
        lambda error, correlation: error * np.sqrt(1 - correlation**2): (
            "That is the standard error given the other parameter. Here you learn the sum."
        ),
        lambda error, correlation: error / np.sqrt(2): (
            "That is right for uncorrelated estimates. The variance of a difference also has a "
            "covariance in it."
        ),
    },
    cases=lambda: [(0.03, -0.93), (2.0, 0.0), (0.5, 0.6), (1.5, -1.0)],
    gives="the standard error",
    lesson="At a correlation of −1 the data already knew the sum, and you gain nothing.",
)
