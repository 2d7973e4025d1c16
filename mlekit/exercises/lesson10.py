"""Exercises of lesson 10, Penalties."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.exercises.checker import Exercise, Question


def _simulate_sample(n: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(n)
    X = rng.normal(size=(n, 3)) + rng.normal(size=(n, 1)) + [2, -1, 0]
    return 10 + X @ [2, -1.5, 0] + rng.normal(size=n), X


def _make_single_column_case(lam: float) -> tuple[Array, Array, float]:
    y, X = _simulate_sample(5)
    return y, X[:, :1], lam


def ridge_with_intercept(y: Array, X: Array, lam: float) -> Array:
    centred = X - X.mean(axis=0)
    slopes = np.linalg.solve(centred.T @ centred + lam * np.eye(X.shape[1]), centred.T @ y)
    return np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes]


def _solve_ridge(y: Array, X: Array, lam: float) -> Array:
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)


def _insert_intercept(y: Array, X: Array, slopes: Array) -> Array:
    return np.r_[y.mean() - X.mean(axis=0) @ slopes, slopes]


def _add_lam_to_every_element(y: Array, X: Array, lam: float) -> Array:
    centred = X - X.mean(axis=0)
    return _insert_intercept(y, X, np.linalg.solve(centred.T @ centred + lam, centred.T @ y))


ridge = Exercise(
    "Ridge with an intercept",
    ridge_with_intercept,
    hints=[
        "Subtract each column's mean, `X.mean(axis=0)`, and use the formula for the slopes.",
        "The fit passes through the means: the intercept is `y.mean() - X.mean(axis=0) @ slopes`. "
        "`np.r_[intercept, slopes]` joins them.",
    ],
    mistakes={
        lambda y, X, lam: _solve_ridge(y, np.c_[np.ones(len(y)), X], lam): (
            "You have penalised the intercept. Then adding 100 to every y would change the "
            "slopes. Centre the columns instead of adding a column of ones."
        ),
        lambda y, X, lam: np.r_[y.mean(), ridge_with_intercept(y, X, lam)[1:]]: (
            "The slopes are right. But the mean of y is the intercept for the centred columns; "
            "for the original ones, subtract `X.mean(axis=0) @ slopes`."
        ),
        lambda y, X, lam: ridge_with_intercept(y, X, lam)[1:]: (
            "Those are the slopes. Put the intercept in front of them."
        ),
        lambda y, X, lam: _insert_intercept(y, X, _solve_ridge(y, X, lam)): (
            "Centre the columns of X before you solve for the slopes."
        ),
        lambda y, X, lam: _insert_intercept(y, X, _solve_ridge(y - y.mean(), X, lam)): (
            "You centred y, but it is the columns of X that must be centred."
        ),
        _add_lam_to_every_element: (
            "`+ lam` adds λ to every element. It belongs on the diagonal: `np.eye`."
        ),
        lambda y, X, lam: ridge_with_intercept(y, X, 0): "That is OLS: λ is missing.",
    },
    cases=lambda: [
        (-_simulate_sample(7)[0], _simulate_sample(7)[1], 1.5),  # a negative intercept
        (*_simulate_sample(8), 3.0),
        (*_simulate_sample(12), 20.0),
        _make_single_column_case(0.0),
        _make_single_column_case(5.0),
    ],
    gives="the array of coefficients",
    lesson="Now moving the zero of y or of a column changes only the intercept.",
)


def _skip_equality_branch(z: float, lam: float) -> float | None:
    return None if abs(z) == lam else soft(z, lam)


def soft(z: float, lam: float) -> float:
    return np.sign(z) * max(abs(z) - lam, 0)


threshold = Exercise(
    "The soft threshold",
    soft,
    hints=[
        "Shrink the size of z by λ, but not below zero. Then give it back its sign.",
        "`np.sign(z)`, `abs(z)` and `max(..., 0)` are all that you need.",
    ],
    mistakes={
        lambda z, lam: z * (abs(z) > lam): (
            "That is the hard threshold: it keeps a large z whole. The lasso also moves it λ "
            "towards zero."
        ),
        lambda z, lam: max(z - lam, 0): "A z below −λ must give a negative slope, z + λ.",
        lambda z, lam: max(abs(z) - lam, 0): "The size is right, but the sign of z is lost.",
        lambda z, lam: z - lam * np.sign(z): (
            "A small z overshoots to the other side. Where |z| ≤ λ, stop at zero."
        ),
        lambda z, lam: z / (1 + lam): "That is ridge's rule. It never reaches zero.",
        _skip_equality_branch: (
            "When |z| equals λ exactly, none of your branches applies. The answer there is 0."
        ),
    },
    cases=lambda: [
        *[(2.0, 0.3), (-1.5, 0.5), (0.8, 1.0), (-0.2, 0.7)],
        *[(1.5, 1.5), (-2.0, 2.0), (0.0, 1.0), (-3.0, 0.0)],  # boundary cases
    ],
    gives="S(z, λ)",
    lesson="The flat stretch from −λ to λ is the diamond's corner.",
)


def held_out_error(y: Array, X: Array, fit: Callable[..., Array], fold: Array) -> float:
    errors = np.empty(len(y))
    for f in np.unique(fold):
        is_held_out = fold == f
        beta = fit(y[~is_held_out], X[~is_held_out])
        errors[is_held_out] = y[is_held_out] - beta[0] - X[is_held_out] @ beta[1:]
    return float(np.mean(errors**2))


def _compute_residuals(y: Array, X: Array, beta: Array) -> Array:
    return y - beta[0] - X @ beta[1:]


def _compute_fold_residuals(case: tuple[Any, ...], swap: bool) -> list[Array]:
    y, X, fit, fold = case
    masks = [(fold == f) != swap for f in np.unique(fold)]
    return [
        _compute_residuals(y[is_held_out], X[is_held_out], fit(y[~is_held_out], X[~is_held_out]))
        for is_held_out in masks
    ]


def _compute_training_error(y: Array, X: Array, fit: Callable[..., Array], fold: Array) -> float:
    return float(np.mean(_compute_residuals(y, X, fit(y, X)) ** 2))


def _predict_without_intercept(y: Array, X: Array, fit: Callable[..., Array], fold: Array) -> float:
    return held_out_error(y, X, lambda y, X: np.r_[0, fit(y, X)[1:]], fold)


def _make_fold_cases() -> list[tuple[Array, Array, Callable[..., Array], Array]]:
    def fit(y: Array, X: Array) -> Array:
        return ridge_with_intercept(y, X, 2.0)

    return [
        (*_simulate_sample(12), fit, np.arange(12) % 3),
        (*_simulate_sample(19), fit, np.arange(19) // 4),
        (*_simulate_sample(9), fit, np.array([2, 0, 0, 1, 0, 2, 0, 1, 0])),
        (*_simulate_sample(6), fit, np.arange(6)),
    ]


validation = Exercise(
    "Cross-validation",
    held_out_error,
    hints=[
        "Loop over `np.unique(fold)`. `held = fold == f` marks one fold, and `~held` the rest.",
        "Fit on `y[~held], X[~held]`. The errors are `y[held] - beta[0] - X[held] @ beta[1:]`. "
        "Collect them all, then take the mean of their squares.",
    ],
    mistakes={
        _compute_training_error: (
            "The fit has seen the rows that it is tested on, so this error always favours λ = 0. "
            "Fit again for each fold, without that fold's rows."
        ),
        lambda *case: np.mean(np.concatenate(_compute_fold_residuals(case, swap=True)) ** 2): (
            "The roles are swapped: you fit on one fold and test on the others."
        ),
        lambda *case: np.mean(_compute_fold_residuals(case, swap=False)[-1] ** 2): (
            "That is the last fold alone. Keep the errors of every fold."
        ),
        lambda *case: np.mean(_compute_fold_residuals(case, swap=False)[0] ** 2): (
            "That is the first fold alone. Is your `return` inside the loop?"
        ),
        lambda *case: held_out_error(*case) * len(case[0]): "That is the sum. Return the mean.",
        lambda *case: np.sqrt(held_out_error(*case)): "That is the root. Return the mean square.",
        lambda *case: np.mean([np.mean(e**2) for e in _compute_fold_residuals(case, swap=False)]): (
            "That is the mean of the folds' means, which gives a row in a small fold more weight. "
            "Folds can differ in size, so average over all the rows at once."
        ),
        _predict_without_intercept: "The predictions lack the intercept, `beta[0]`.",
    },
    cases=_make_fold_cases,
    gives="the mean squared error",
    lesson="Every row is predicted once, by a fit that never saw it.",
)


def elastic_net(y: Array, X: Array, lam1: float, lam2: float) -> Array:
    beta = np.zeros(X.shape[1])
    for _ in range(1000):
        for j, x in enumerate(X.T):
            z = x @ (y - X @ beta + x * beta[j])
            beta[j] = soft(z, lam1) / (x @ x + lam2)
    return beta


def _make_centred_cases() -> list[tuple[Array, Array, float, float]]:
    samples = [(y - y.mean(), X - X.mean(axis=0)) for y, X in map(_simulate_sample, (15, 30))]
    return [
        (*samples[0], 4.0, 6.0),
        (*samples[1], 12.0, 2.5),
        (samples[0][0], samples[0][1][:, :2], 0.0, 1.0),
        (*samples[1], 1000.0, 0.0),  # every slope is zero
    ]


def _fit_columns_separately(y: Array, X: Array, lam1: float, lam2: float) -> Array:
    return np.array([soft(x @ y, lam1) / (x @ x + lam2) for x in X.T])


def _divide_after_thresholding(y: Array, X: Array, lam1: float, lam2: float) -> Array:
    penalty_rows = np.diag(np.sqrt(lam2 * np.sum(X**2, axis=0)))  # rows that add λ₂ xᵀx to each xᵀx
    return elastic_net(np.r_[y, np.zeros(len(penalty_rows))], np.vstack([X, penalty_rows]), lam1, 0)


net = Exercise(
    "The elastic net",
    elastic_net,
    hints=[
        "In one slope b, the objective is ½ (xᵀx + λ₂) b² − z b + λ₁ |b|, plus a constant.",
        "So copy `descend`, and change only what you divide by.",
    ],
    mistakes={
        lambda y, X, lam1, lam2: elastic_net(y, X, lam1, 0): "That is the lasso: λ₂ is missing.",
        lambda y, X, lam1, lam2: elastic_net(y, X, 0, lam2): "That is ridge: λ₁ is missing.",
        lambda y, X, lam1, lam2: elastic_net(y, X, lam2, lam1): (
            "The two are swapped: λ₁ is the threshold, and λ₂ goes in the denominator."
        ),
        lambda y, X, lam1, lam2: elastic_net(y, X, lam1, 2 * lam2): (
            "The penalty is ½ λ₂ Σβ², so its derivative is λ₂ β, not twice that."
        ),
        lambda y, X, lam1, lam2: elastic_net(y, X, lam1 + lam2, 0): (
            "λ₂ does not widen the threshold. It adds to the curvature, xᵀx."
        ),
        _divide_after_thresholding: (
            "Dividing by 1 + λ₂ is right only if xᵀx = 1. Add λ₂ to xᵀx, and divide once."
        ),
        _fit_columns_separately: (
            "Each column must be fitted to what the other columns leave unexplained."
        ),
    },
    cases=_make_centred_cases,
    gives="the array of slopes",
    tolerance=1e-4,  # so that a loop which stops once little moves is accepted
    lesson="It selects as the lasso does, and shares a slope among similar columns as ridge does.",
)

leak = Question(
    "Too good to be true",
    options={
        "a": "Luck would not repeat. Change the seed, and the noise is predicted just as well.",
        "b": (
            "The 20 columns were chosen with every row in view, so no row was really held out. "
            "Whatever looks at y must be repeated inside each fold."
        ),
        "c": (
            "Choosing λ by the same folds does flatter the error, but only a little, since it is "
            "one number. Something here made thousands of choices."
        ),
        "d": (
            "Overfitting makes the error on rows held out worse, not better. The puzzle is why "
            "cross-validation did not notice."
        ),
    },
    right="b",
    hints=["Which lines of the cell look at the outcome, and on which rows?"],
)
