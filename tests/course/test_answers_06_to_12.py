"""Wrong answers that look right on easy inputs, and right ones that are written another way."""

import numpy as np
import pyomo.environ as pyo
import pytest

import mlekit as mk
from mlekit import convex_fit
from mlekit.exercises import lesson06, lesson07, lesson09, lesson10, lesson11, lesson12


def compute_mean_of_fold_means(y, X, fit, fold):
    means = []
    for f in set(fold):
        beta = fit(y[fold != f], X[fold != f])
        means.append(np.mean((y - beta[0] - X @ beta[1:])[fold == f] ** 2))
    return np.mean(means)


def skip_equality_branch(z, lam):
    if z > lam:
        return z - lam
    if z < -lam:
        return z + lam
    return 0 if abs(z) < lam else None  # as for a function without a final return


def compute_z_at_threshold(z, lam):
    return 0 if abs(z) < lam else z if abs(z) == lam else z - lam * np.sign(z)


def sum_variable_indices(counts):
    model = pyo.ConcreteModel()
    model.share = pyo.Var(range(len(counts)), bounds=(0, 1), initialize=0.3)
    model.minus = pyo.Objective(
        expr=-sum(c * pyo.log(model.share[j]) for j, c in enumerate(counts))
    )
    model.whole = pyo.Constraint(expr=sum(model.share) == 1)
    return model


def fit_genes_without_sum(**options):
    return lambda counts: mk.mle(
        lambda p: counts @ np.log(p),
        [0.2, 0.5, 0.3],
        constraints=lambda p: p[1] ** 2 == 4 * p[0] * p[2],
        **options,
    )


def fit_texas(**changes):
    study = {"unit": "state", "time": "year", "outcome": "bmprison", "treated": "Texas"}
    return mk.synthetic_control(mk.datasets.load("texas"), **study | changes, start=1993)


def fit_on_predictors(min_prisoners=5000, second="poverty"):
    donors = mk.datasets.load("texas").query("year == 1992 and bmprison >= @min_prisoners").state
    predictors = [("bmprison", 1990, 1992), "income", second]
    return fit_texas(donors=donors, predictors=predictors, importances=[1, 1, 1])


def compute_absolute_shift(A, b):
    c, w = lesson11.with_a_shift(A, b)
    return abs(c), w


def compute_absolute_intercept(y, X, lam):
    intercept, *slopes = lesson10.ridge_with_intercept(y, X, lam)
    return [abs(intercept), *slopes]


WRONG_ANSWERS = {
    "mean of means": (lesson10.validation, compute_mean_of_fold_means, "mean of the folds' means"),
    "upper median": (lesson09.median, lambda r: sorted(r**2)[len(r) // 2], "even number"),
    "no branch": (lesson10.threshold, skip_equality_branch, "equals λ"),
    "wrong branch": (lesson10.threshold, compute_z_at_threshold, "z=1.5, lam=1.5"),
    "lam by position": (lesson11.penalty, lambda A, b, x: mk.convex_fit(A, b, x).weights, "`lam`"),
    "lam by name": (lesson11.penalty, lambda A, b, x: convex_fit(A, b, lam=x).weights, "`lam`"),
    "one array": (lesson11.shift, lambda A, b: np.r_[lesson11.with_a_shift(A, b)], "two things"),
    "absolute shift": (lesson11.shift, compute_absolute_shift, "keeps its sign"),
    "absolute intercept": (lesson10.ridge, compute_absolute_intercept, "element [0]"),
    "ratio of at least 1": (
        lesson12.ratio,
        lambda *case: max(lesson12.mspe_ratio(*case), 1 / lesson12.mspe_ratio(*case)),
        "the ratio is",
    ),
    "sum of indices": (lesson06.shares, sum_variable_indices, ".values()"),
    "no sum": (lesson07.genes, fit_genes_without_sum(), "sum to 1"),
    "no sum, positive": (lesson07.genes, fit_genes_without_sum(bounds=(0, None)), "sum to 1"),
    "no sum, bounded": (lesson07.genes, fit_genes_without_sum(bounds=(0, 1)), "add up to 1"),
    "few donors": (lesson12.texas, lambda: fit_texas(donors=["Ohio", "Iowa"]), "donors is 2, but"),
    "outcome": (lesson12.texas, lambda: fit_texas(outcome="income"), "outcome is income, but"),
    "donor pool": (
        lesson12.matched,
        lambda: fit_on_predictors(min_prisoners=3000),
        "but should be 20",
    ),
    "predictor": (
        lesson12.matched,
        lambda: fit_on_predictors(second="ur"),
        "; ur 1985 to 1992, but",
    ),
}


@pytest.mark.parametrize(
    ("exercise", "answer", "expected_text"), WRONG_ANSWERS.values(), ids=WRONG_ANSWERS
)
def test_a_wrong_answer_fails_and_is_told_why(exercise, answer, expected_text):
    feedback = exercise.check(answer)
    assert feedback.status == "not yet"
    assert expected_text in feedback.message


def stack_penalty_rows_first(A, b, lam):
    k = A.shape[1]
    return convex_fit(np.r_[-(lam**0.5) * np.eye(k), A], np.r_[np.zeros(k), b], lam=0).weights


def convert_result_to_lists(A, b):
    c, w = lesson11.with_a_shift(A, b)
    return [float(c), list(w)]


CORRECT_ANSWERS = {
    "clipped": (lesson10.threshold, lambda z, lam: z - np.clip(z, -lam, lam)),
    "quantile": (lesson09.median, lambda r: np.quantile(r * r, 0.5)),
    "rows above": (lesson11.penalty, stack_penalty_rows_first),
    "lists": (lesson11.shift, convert_result_to_lists),
    "predictors in another order": (lesson12.matched, lambda: fit_on_predictors()),
}


@pytest.mark.parametrize(("exercise", "answer"), CORRECT_ANSWERS.values(), ids=CORRECT_ANSWERS)
def test_a_right_answer_in_another_form_passes(exercise, answer):
    assert exercise.check(answer).status == "passed"


@pytest.mark.ipopt
def test_the_derived_multiplier_is_the_one_that_ipopt_finds():
    fit = mk.fit_pyomo(lesson06.build_shares_model([58, 63, 30, 59]))
    assert lesson06.multiplier.check(fit.multipliers.iloc[0]).status == "passed"


def test_the_derived_error_is_the_one_that_a_constrained_fit_has():
    information = np.linalg.inv(0.5**2 * np.array([[1, -0.6], [-0.6, 1]]))
    fit = mk.mle(lambda t: -t @ information @ t / 2, [1.0, 1.0], constraints=lambda p: sum(p) == 1)
    np.testing.assert_allclose(
        fit.std_errors, lesson07.compute_std_error_given_sum(0.5, -0.6), rtol=1e-5
    )
