"""Exercises of lesson 06, Pyomo and Ipopt."""

from typing import Any

import numpy as np
import pyomo.environ as pyo

import mlekit as mk
from mlekit.arrays import Array
from mlekit.exercises.checker import Exercise, Wrong


def build_poisson_model(x: Array, y: Array) -> Any:
    model = pyo.ConcreteModel()
    model.beta = pyo.Var(range(2), initialize=0)
    index = [model.beta[0] + model.beta[1] * x_i for x_i in x]
    loglik = sum(y_i * eta - pyo.exp(eta) for y_i, eta in zip(y, index))
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    return model


def _set_sense_to_minimize(model: Any) -> Any:
    model.loglik.sense = pyo.minimize
    return model


def _build_negated_objective(model: Any) -> Any:
    model.loglik.expr = -model.loglik.expr
    return model


def _build_without_intercept(x: Array, y: Array) -> Any:
    model = build_poisson_model(x, y)
    index = [model.beta[1] * x_i for x_i in x]
    model.loglik.expr = sum(y_i * eta - pyo.exp(eta) for y_i, eta in zip(y, index))
    return model


def _build_with_mean_outside_sum(x: Array, y: Array) -> Any:
    model = build_poisson_model(x, y)
    index = [model.beta[0] + model.beta[1] * x_i for x_i in x]
    model.loglik.expr = sum(y_i * eta for y_i, eta in zip(y, index)) - pyo.exp(index[-1])
    return model


def _build_with_averaged_objective(x: Array, y: Array) -> Any:
    model = build_poisson_model(x, y)
    model.loglik.expr = model.loglik.expr / len(y)
    return model


def _get_objective(model: Any) -> Any:
    if not isinstance(model, pyo.ConcreteModel):
        raise Wrong("Return the model itself: `return model`.")
    objectives = list(model.component_data_objects(pyo.Objective, active=True))
    if len(objectives) != 1:
        raise Wrong("The model needs one objective: `model.loglik = pyo.Objective(...)`.")
    return objectives[0]


def _measure_loglik_differences(model: Any, *_: Any) -> dict[str, float]:
    """Return the maximised function at three values of β, less its value at β = 0.

    Taking differences accepts any additive constant in the objective of `model`.
    """
    objective = _get_objective(model)

    def evaluate_objective(beta: tuple[float, float]) -> float:
        model.beta.set_values(dict(enumerate(beta)))
        return pyo.value(objective) * (-1 if objective.is_minimizing() else 1)

    return {"the number of coefficients": len(model.beta)} | {
        f"the rise in log-likelihood from β = (0, 0) to {beta}": evaluate_objective(beta)
        - evaluate_objective((0, 0))
        for beta in [(0.5, 0), (0.2, -0.4), (-0.3, 0.6)]
    }


poisson = Exercise(
    "A Poisson model in Pyomo",
    build_poisson_model,
    hints=[
        "One observation contributes `y_i * eta - pyo.exp(eta)`, where `eta` is its index.",
        "Add them up with `sum(... for x_i, y_i in zip(x, y))`, and give that to "
        "`pyo.Objective(expr=..., sense=pyo.maximize)`.",
    ],
    mistakes={
        # Minimising ℓ and maximising −ℓ have the same measure, so one message covers both.
        lambda x, y: _set_sense_to_minimize(build_poisson_model(x, y)): (
            "Ipopt would look for the least likely parameters. Either maximise ℓ, with "
            "`sense=pyo.maximize`, or minimise −ℓ. Pyomo minimises by default."
        ),
        _build_without_intercept: "The index has no intercept. Add `model.beta[0]`.",
        _build_with_mean_outside_sum: (
            "Only the last mean is subtracted. Put `pyo.exp(eta)` inside the sum."
        ),
        _build_with_averaged_objective: (
            "That is the mean of the contributions. It has the same maximum, but its standard "
            "errors would be √n times too large. Use the sum."
        ),
    },
    cases=lambda: [
        (np.array([-1.0, 0.5, 2.0, 1.0]), np.array([0, 1, 5, 2])),
        (np.array([0.3, 1.2, -0.7]), np.array([2, 0, 3])),
        (np.array([0.0, 1.5]), np.array([0, 0])),
    ],
    measure=_measure_loglik_differences,
    lesson="`mk.ipopt().solve` would now fit it.",
)


def compute_rss(m: float, n: int, mean: float, variance: float) -> float:
    return n * (mean - m) ** 2 + n * variance


short = Exercise(
    "Any number of rows in one term",
    compute_rss,
    hints=[
        "Write y - m as (y - mean) + (mean - m), square it and add up. The cross term is zero.",
        "The squares of y - mean add up to `n * variance`.",
    ],
    mistakes={
        lambda m, n, mean, variance: n * (mean - m) ** 2: (
            "That is only the part that depends on m. It would give the right mean, but an "
            "estimate of zero for σ. Add the squares that no m can remove."
        ),
        lambda m, n, mean, variance: (mean - m) ** 2 + variance: (
            "That is the mean of the squares. The sum is n times as large."
        ),
        lambda m, n, mean, variance: (mean - m) ** 2 + n * variance: (
            "Each of the n observations contributes `(mean - m) ** 2`."
        ),
        lambda m, n, mean, variance: compute_rss(m, n, mean, variance**2): (
            "`variance` is a mean of squares already. Do not square it."
        ),
        lambda m, n, mean, variance: n * (mean - m) ** 2 + (n - 1) * variance: (
            "This variance was divided by n, not by n - 1."
        ),
    },
    cases=lambda: [
        (0.0, 10, 2.0, 1.5),
        (3.5, 50_000, 3.0, 0.09),
        (-1.0, 3, -1.0, 4.0),
        (2, 1, 5, 0),
    ],
    gives="the sum of squares",
    lesson="The mean and the variance are all that this likelihood needs to know of the data.",
)


def compute_pinned_std_errors(information: Array, j: int) -> Array:
    Z = np.delete(np.eye(len(information)), j, axis=1)
    V = Z @ np.linalg.inv(Z.T @ information @ Z) @ Z.T
    return np.sqrt(np.diag(V))


def _compute_naive_std_errors(information: Array, j: int) -> Array:
    return np.sqrt(np.diag(np.linalg.inv(information)))


pinned = Exercise(
    "Standard errors with one parameter pinned",
    compute_pinned_std_errors,
    hints=[
        "Z is the identity matrix without column j: "
        "`np.delete(np.eye(len(information)), j, axis=1)`.",
        "Compute `Z @ np.linalg.inv(Z.T @ information @ Z) @ Z.T`, then the roots of its diagonal.",
    ],
    mistakes={
        _compute_naive_std_errors: (
            "These standard errors ignore the constraint. The pinned parameter cannot vary."
        ),
        lambda information, j: (
            _compute_naive_std_errors(information, j) * (np.arange(len(information)) != j)
        ): (
            "You inverted first and removed the parameter afterwards, so the other standard "
            "errors still allow for its uncertainty. Remove it from the information, then invert."
        ),
        lambda information, j: compute_pinned_std_errors(-information, j): (
            "The roots are NaN. `information` is −H already, so it needs no minus sign."
        ),
        lambda information, j: compute_pinned_std_errors(information, j) ** 2: (
            "Those are variances. Take their square roots."
        ),
        lambda information, j: np.delete(compute_pinned_std_errors(information, j), j): (
            "Right for the free parameters. For a 0 at index j, multiply by Z and its transpose."
        ),
    },
    cases=lambda: [
        (np.array([[4.0, 3, 1], [3, 5, 2], [1, 2, 6]]), 1),
        (np.array([[10.0, -9], [-9, 10]]), 0),
        # At a constrained maximum, as in the lesson: this information is not positive definite.
        (np.array([[5.0, 1, 0, 4], [1, 3, 1, 2], [0, 1, 2, 3], [4, 2, 3, 1]]), 3),
    ],
    gives="the array of standard errors",
    lesson="Knowing one parameter sharpens those that were correlated with it.",
)


MINIMIZED_LOGLIK_MESSAGE = (
    "Ipopt would look for the least likely parameters: Pyomo minimises unless you pass "
    "`sense=pyo.maximize`."
)
MAXIMIZED_NEGATIVE_MESSAGE = (
    "Your model maximises −ℓ, so Ipopt would look for the least likely parameters. Remove the "
    "minus sign, or else remove `sense=pyo.maximize`."
)
NO_CONSTRAINT_MESSAGE = (
    "Nothing stops every share from rising. Add a constraint that they sum to 1."
)


def build_shares_model(counts: list[int]) -> Any:
    model = pyo.ConcreteModel()
    model.share = pyo.Var(range(len(counts)), bounds=(0, 1), initialize=0.5)
    loglik = sum(count * pyo.log(model.share[j]) for j, count in enumerate(counts))
    model.loglik = pyo.Objective(expr=loglik, sense=pyo.maximize)
    model.sum_to_one = pyo.Constraint(expr=sum(model.share.values()) == 1)
    return model


def _build_without_constraint(counts: list[int]) -> Any:
    model = build_shares_model(counts)
    model.sum_to_one.deactivate()
    return model


def _measure_fitted_shares(model: Any, counts: list[int]) -> dict[str, Any]:
    objective = _get_objective(model)
    if model.component("share") is None:
        raise Wrong("Name the variable `model.share`, so that the check can find it.")
    if not list(model.component_data_objects(pyo.Constraint, active=True)):
        raise Wrong(NO_CONSTRAINT_MESSAGE)
    initial_values = model.share.extract_values()

    def evaluate_objective(share: float) -> float:
        model.share.set_values(dict.fromkeys(model.share, share))
        return pyo.value(objective)

    # ℓ increases with every share and −ℓ decreases, whatever constant is added to either.
    increase = evaluate_objective(0.5) - evaluate_objective(0.25)
    if increase > 0 and objective.is_minimizing():
        raise Wrong(MINIMIZED_LOGLIK_MESSAGE)
    if increase < 0 and not objective.is_minimizing():
        raise Wrong(MAXIMIZED_NEGATIVE_MESSAGE)
    model.share.set_values(initial_values)  # the model must solve from the student's own start
    results = mk.ipopt().solve(model)
    if not pyo.check_optimal_termination(results):
        raise Wrong(results.solver.message)
    fitted = np.array([share.value for share in model.share.values()])
    if len(fitted) != len(counts):
        raise Wrong(f"For {len(counts)} counts, your model has {len(fitted)} shares.")
    return {"the sum of the fitted shares": fitted.sum(), "the array of fitted shares": fitted}


shares = Exercise(
    "A model of your own",
    build_shares_model,
    hints=[
        "You need three pieces: a `pyo.Var` with bounds (0, 1), an objective and a constraint.",
        "The constraint is `pyo.Constraint(expr=sum(model.share.values()) == 1)`.",
    ],
    mistakes={
        _build_without_constraint: NO_CONSTRAINT_MESSAGE,
        lambda counts: _build_negated_objective(
            build_shares_model(counts)
        ): MAXIMIZED_NEGATIVE_MESSAGE,
        lambda counts: _set_sense_to_minimize(build_shares_model(counts)): MINIMIZED_LOGLIK_MESSAGE,
    },
    cases=lambda: [([58, 63, 30, 59],), ([5, 1, 14],), ([97, 3],)],
    measure=_measure_fitted_shares,
    tolerance=1e-4,
    lesson="Each share is its count over the total. Try `mk.fit_pyomo` on your model.",
)


def compute_multiplier() -> float:
    # count / share = μ for every mode, and the shares sum to one.
    return 58 + 63 + 30 + 59


multiplier = Exercise(
    "What is the multiplier?",
    compute_multiplier,
    hints=[
        "Differentiate ℓ and the constraint with respect to one share. What does g = μ∇c say?",
        "Each share is its count divided by μ. Now use the constraint.",
    ],
    mistakes={
        lambda: 0: (
            "With μ = 0 the gradient would be zero, but ℓ rises with every share. The constraint "
            "is true, and it still holds the estimate back."
        ),
        lambda: 1: "The shares sum to 1. The multiplier is what you divide the counts by.",
        lambda: 1 / 210: "That is the reciprocal: the derivative of count × log p is count / p.",
        lambda: -210: (
            "That belongs to the Lagrangian ℓ + μc. Ours is ℓ − μc, so that g = μ∇c, with "
            "c the sum of the shares less 1."
        ),
    },
    gives="the multiplier",
    tolerance=1e-4,  # so that Ipopt's own multiplier is accepted
    lesson="It is the number of travellers, however they are divided among the modes.",
)
