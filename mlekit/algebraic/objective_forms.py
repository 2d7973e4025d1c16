"""Reject an objective that is recognizably not a log-likelihood: squares, a mean, a deviance.

Its maximizer may be a valid estimate, but its Hessian would give wrong standard errors. This is
needed only where the model names neither its contributions nor its moments.
"""

import math
from collections import Counter
from typing import Any, NamedTuple, NoReturn

import numpy as np
from pyomo.core import expr
from scipy import sparse, special

from mlekit.algebraic.graph import Graph
from mlekit.algebraic.implicit import ImplicitState
from mlekit.algebraic.pyomo_model import PyomoModel
from mlekit.arrays import Array
from mlekit.display.notes import Note, NoteCode

MIN_PATTERN_TERMS = 10  # fewer terms with the same weight may be a coincidence
RESIDUAL_TEST_SIZE = 1e-3
MAX_IGNORED_SIGMA_RATIO = 1.1
MIN_DECISIVE_LIKELIHOOD_RATIO = 20  # between reading squares as χ² and as χ²/2
SCALE_IDENTITY_RTOL = 1e-4
SQUARES_REMEDY = (
    "For least squares, add a variable sigma and maximise -n/2*log(2*pi*sigma**2) - "
    "rss/(2*sigma**2). With known standard deviations, minimise sum((residual/sd)**2)/2. For GMM, "
    "pass the moments of each observation as moments=. For the estimates only, use "
    "mk.ipopt().solve(model)."
)


class Terms(NamedTuple):
    """An expression as constant + Σ weights[i] × node nodes[i]."""

    constant: float
    weights: Array
    nodes: Array


def validate_objective_form(model: PyomoModel, objective: Any, x: Array, nobs: int | None) -> None:
    """Raise a ValueError if the formula of `objective`, or its sign at `x`, rules out an ℓ."""
    graph, (constant, weights, nodes) = model.compiled.graph, _expand_loss(model)
    operations, square_factors = graph.operations[nodes], _find_square_factors(graph)

    def count_squares(operand_rows: Array) -> int:
        """Return the number of terms in these operands if all are squares, and else 0."""
        inner = graph.expand_sums(graph.operands[operand_rows]).indices
        inner = inner[inner != graph.variable_count]
        return len(inner) if square_factors[inner].all() else 0

    first_rows = graph.first_rows[nodes]
    if len(nodes) > 1 and (weights * square_factors[nodes] > 0).all():
        scaled = weights * square_factors[nodes]
        is_bare = any(np.allclose(scaled, w, atol=0) for w in (1, 1 / max(len(nodes), 3)))
        if not (is_squares := is_bare or len(nodes) < (nobs or 0) / 2):
            return  # a normal model with known variances, if the residuals agree
    elif len(nodes) == 1 and operations[0] in ("sqrt", "pow", "log"):
        count = count_squares(first_rows)  # n/2 × log(rss) is the concentrated log-likelihood
        is_concentrated = weights[0] > 1 and (nobs or count) / 4 <= weights[0]
        is_concentrated &= weights[0] <= (nobs or math.inf) / 2 + 1 and weights[0] != count
        is_squares = count > 1 and not (operations[0] == "log" and is_concentrated)
    elif len(nodes) > 1 and (operations == "div").all() and count_squares(first_rows):
        used = graph.find_jacobian_pattern(graph.operands[first_rows + 1]).indices
        is_squares = np.not_equal(*model.compiled.bounds)[used].any()  # Pearson's χ²
    else:
        is_squares = _is_quadratic_form(graph, Terms(constant, weights, nodes), x)
    if is_squares:
        raise ValueError(
            "The objective is a sum of squares or a quadratic form, not a log-likelihood, so its "
            f"Hessian gives no standard errors. {SQUARES_REMEDY}"
        )
    if _is_mean(weights, operations, nobs):
        _raise_multiple_error("the mean of the log-likelihood")
    loss_factor = _get_outer_factor(objective.expr) * (1 if objective.is_minimizing() else -1)
    if loss_factor == -2:
        _raise_multiple_error("twice the log-likelihood, a deviance")
    if np.isclose(
        abs(np.r_[loss_factor, weights[operations == "log"]]), 1 / math.log(10), 1e-9, 0
    ).any():
        _raise_multiple_error("the log-likelihood to base 10")


def _get_outer_factor(term: Any) -> float:
    """Return the product of the signs and numbers that multiply or divide the whole of `term`."""
    if isinstance(term, expr.NegationExpression):
        return -_get_outer_factor(term.args[0])
    if isinstance(term, expr.DivisionExpression) and isinstance(term.args[1], int | float):
        return _get_outer_factor(term.args[0]) / term.args[1]
    if isinstance(term, expr.ProductExpression):
        for number, inner in (term.args, term.args[::-1]):
            if isinstance(number, int | float) and inner.is_expression_type():
                return number * _get_outer_factor(inner)
    return 1


def validate_objective_scale(
    model: PyomoModel, state: ImplicitState, free_count: int
) -> list[Note]:
    """Check the residuals at the maximum against the objective's scale, and return any notes.

    For a log-likelihood in n squared residuals, S = −2 Σ r² ∂ℓ/∂r² equals n if a scale parameter
    is estimated, and is χ² if the standard deviations are known.
    """
    graph, (constant, weights, nodes) = model.compiled.graph, _expand_loss(model)
    evaluation, square_factors = state.evaluation, _find_square_factors(graph)
    lagrangian = state.compute_lagrangian(model.compiled.objective.toarray()[0])
    terms = -2 * evaluation.compute_adjoints(lagrangian) * evaluation.values
    if len(nodes) > 1 and ((scaled := weights * square_factors[nodes]) > 0).all():
        return _test_known_variances(terms[nodes].sum(), scaled, constant, len(nodes) - free_count)
    squares = np.flatnonzero(square_factors)
    operands = graph.operands[graph.first_rows[squares]]
    # The square of one parameter, of an exponential or of a root is a variance, not a residual.
    is_scale = np.isin(graph.operations, ["exp", "sqrt"])
    is_scale[state.model.parameters] = True
    is_residual = (np.diff(operands.indptr) > 1) | ~is_scale[operands.indices[operands.indptr[:-1]]]
    residuals = evaluation.operands[graph.first_rows[squares[is_residual]]]
    if (count := len(residuals)) > 4 and residuals.min() < 0 < residuals.max():
        for expected, description in [
            (2 * count, "twice the log-likelihood, a deviance"),
            (count / math.log(10), "the log-likelihood to base 10"),
            (1, "the mean of the log-likelihood"),
            (2, "the mean of the log-likelihood, or of the deviance"),
        ]:
            if math.isclose(
                terms[squares[is_residual]].sum(), expected, rel_tol=SCALE_IDENTITY_RTOL
            ):
                _raise_multiple_error(description)
    return []


def _raise_multiple_error(description: str) -> NoReturn:
    raise ValueError(
        f"The objective is {description}, so its Hessian would give wrong standard errors. Use "
        "the sum of the observations' log-densities, and pass those as contributions=."
    )


def _test_known_variances(statistic: float, weights: Array, constant: float, df: int) -> list[Note]:
    """Σ w r² is −ℓ for normal errors of variance 1/(2w), and `statistic`, its double, is χ²(df)."""
    has_equal_weights = np.allclose(weights, weights[0], atol=0)
    is_halved = np.allclose(weights, 0.5)
    # Without a visible ½ or the density's constant, the objective may be a χ² itself.
    log_ratio = statistic / 4 - max(df, 0) * math.log(2) / 2
    threshold = math.log(MIN_DECISIVE_LIKELIHOOD_RATIO) * (1 if has_equal_weights else -1)
    if not (is_halved or constant) and log_ratio > threshold:
        raise ValueError(
            "The objective is a weighted sum of squares, and the residuals do not show that it is "
            f"a log-likelihood, and not a χ² or a GMM criterion. {SQUARES_REMEDY}"
        )
    if df < 1:
        return []
    ratio, tail = math.sqrt(statistic / df), special.chdtr(df, statistic)
    is_rejected = min(tail, 1 - tail) < RESIDUAL_TEST_SIZE / 2
    if not is_rejected or 1 / MAX_IGNORED_SIGMA_RATIO < ratio < MAX_IGNORED_SIGMA_RATIO:
        return []
    sigma = f"sigma = {(2 * weights[0]) ** -0.5:.3g}" if has_equal_weights else "known sigmas"
    if constant and not is_halved:  # the complete density, for a σ that the user stated
        return [Note(NoteCode.KNOWN_VARIANCE_REJECTED, {"sigma": sigma, "ratio": f"{ratio:.3g}"})]
    raise ValueError(
        f"The objective is a sum of squares, which is a normal log-likelihood with {sigma}. But "
        f"the residuals are {ratio:.3g} times that size, so the standard errors would be wrong. "
        + SQUARES_REMEDY
    )


def _expand_loss(model: PyomoModel) -> Terms:
    """Return the terms of −ℓ as written, with each epigraph variable replaced by its bound."""
    graph, loss = model.compiled.graph, -model.substitute_epigraphs()
    weights, nodes = loss.data, loss.indices
    while (is_sum := graph.operations[nodes] == "identity").any():
        inner = graph.operands[graph.first_rows[nodes[is_sum]]]
        weights = np.r_[
            weights[~is_sum], inner.data * weights[is_sum].repeat(np.diff(inner.indptr))
        ]
        nodes = np.r_[nodes[~is_sum], inner.indices]
    is_kept = ~np.isin(nodes, [graph.variable_count, *model.epigraphs])
    return Terms(weights[nodes == graph.variable_count].sum(), weights[is_kept], nodes[is_kept])


def _find_square_factors(graph: Graph) -> Array:
    """Return, for each node, the c for which it equals c × (its last operand)², or else 0."""
    factors = 1.0 * (graph.operations == "square")
    if "prod" in graph.calls:
        nodes, rows = graph.calls["prod"]
        left, right = graph.operands[rows[0]], graph.operands[rows[1]]
        with np.errstate(all="ignore"):
            ratios = np.nan_to_num(left.data[left.indptr[:-1]] / right.data[right.indptr[:-1]])
            difference = abs(left - sparse.diags_array(ratios) @ right).sum(axis=1)
        factors[nodes] = ratios * (difference <= 1e-12 * abs(left).sum(axis=1))
    return factors


def _is_quadratic_form(graph: Graph, terms: Terms, x: Array) -> bool:
    """Return whether the loss is a GMM criterion gᵀWg, or yᵀy − 2βᵀXᵀy + βᵀXᵀXβ."""
    constant, weights, nodes = terms
    calls = nodes[nodes > graph.variable_count]
    if (
        len(nodes) < 2
        or not len(calls)
        or not np.isin(graph.operations[calls], ["prod", "square"]).all()
    ):
        return False
    rows = np.r_[graph.first_rows[calls], graph.first_rows[calls + 1] - 1]
    inner = set(graph.operations[graph.expand_sums(graph.operands[rows]).indices].tolist())
    loss = constant + weights @ graph.evaluate(x).values[nodes]
    if len(calls) == len(nodes):
        return "log" not in inner and loss > -1e-9
    return inner == {""} and loss > 1e-6 * constant > 0


def _is_mean(weights: Array, operations: Array, nobs: int | None) -> bool:
    """Return whether about n terms have the weight 1/n, or logs have shares as weights."""
    is_log_sum = len(weights) > 1 and (operations == "log").all() and weights.max() < 0
    if is_log_sum and math.isclose(weights.sum(), -1):
        return True
    # In a mean, only a term that all observations share, such as log σ, keeps its full weight.
    sizes = abs(weights)
    if np.count_nonzero(sizes > 0.25) >= MIN_PATTERN_TERMS or sizes.max(initial=0) > 1 + 1e-9:
        return False
    return any(
        divisor in (nobs, 2 * (nobs or 0)) or divisor / 2 <= count <= 5 * divisor
        for divisor, count in Counter((1 / sizes).round(6).tolist()).most_common(2)
        if min(count, divisor) >= MIN_PATTERN_TERMS and divisor.is_integer()
    )
