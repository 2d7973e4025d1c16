"""Normal, logit, probit and Poisson regression, from `(y, X)` or from `(formula, data)`."""

import math
from collections.abc import Callable
from typing import Any, TypedDict, Unpack

import numpy as np

from mlekit.arrays import Array
from mlekit.core.criterion import Criterion
from mlekit.core.layout import ParameterLayout
from mlekit.core.local_search import METHODS, SearchOptions
from mlekit.core.pipeline import find_optimum, validate_optimum
from mlekit.core.problem import Problem
from mlekit.data.design import Design, build_design, check_rank
from mlekit.errors import EstimationError, format_list, format_suggestion, validate_choice
from mlekit.estimators.families import LOGIT, POISSON, PROBIT, Family, Triple
from mlekit.estimators.index_model import IndexCriterion
from mlekit.estimators.model_fit import ModelFit
from mlekit.estimators.normal import NormalCriterion
from mlekit.inference.covariance import CovarianceOptions, is_hac, parse_covariance_options
from mlekit.inference.covariance_estimate import compute_covariance
from mlekit.inference.effects.index_model import evaluate_identity_mean

# Options of other packages, whose nearest spelling here would mean something else.
OPTION_ADVICE = {
    "exposure": "Pass its log as offset=, as in offset=np.log(data.exposure).",
    "strata": "Stratification makes the true standard errors smaller, so it is safe to leave out.",
    "cluster": "Pass the clusters as groups=.",
    "cov_type": "Use cov=.",
    "freq_weights": "Use counts=.",
    "offset": "Subtract it from the outcome.",
}


class Options(TypedDict, total=False):
    data: Any
    constraints: Any
    bounds: Any
    cov: str | None
    groups: Any
    lags: int | None
    time: Any
    unit: Any
    counts: Any
    weights: Any
    intercept: bool
    missing: str
    method: str


def normal(y: Any, X: Any = None, **options: Unpack[Options]) -> ModelFit:
    """y = xᵀβ + σε with ε standard normal. The last parameter is `sigma`, which divides by n.

    Parameters
    ----------
    y : array_like or str
        The outcome, or a formula.
    X : array_like or DataFrame, optional
        The regressors or, with a formula, the data.
    **options
        `data` is the frame for a formula. `intercept=False` leaves the constant out, and
        `missing="drop"` the rows with missing values, which otherwise raise an error.
        `constraints`, `bounds`, `cov`, `groups`, `lags`, `time`, `unit`, `counts`, `weights` and
        `method` are as in `mle`.

    Returns
    -------
    Fit
        The estimates, with `predict` and `marginal_effects`.

    Examples
    --------
    >>> normal([1.0, 2.5, 2.5, 4.0], [0, 1, 2, 3]).params.round(3).to_dict()
    {'Intercept': 1.15, 'X1': 0.9, 'sigma': 0.335}
    """
    design = _build_design(y, X, None, options)
    if "sigma" in design.names:
        raise ValueError(
            "A regressor is called sigma, as the errors' standard deviation is. Rename it."
        )
    constrained = options.get("constraints") is not None
    criterion = NormalCriterion.from_design(design, design.sampling.totals, constrained)
    if criterion.fits_perfectly and not constrained:
        raise EstimationError(
            "no maximum",
            f"The model fits {design.outcome} perfectly, so the log-likelihood keeps rising as "
            "sigma shrinks to zero. Check whether the outcome is an exact function of the "
            "regressors, or there are no more observations than coefficients. mk.ols gives the "
            "coefficients.",
            ["sigma"],
        )
    return _fit_criterion(
        "Normal linear model",
        design,
        criterion,
        criterion.compute_start(),
        evaluate_identity_mean,
        options,
    )


def logit(y: Any, X: Any = None, *, offset: Any = None, **options: Unpack[Options]) -> ModelFit:
    """P(y = 1) = 1 / (1 + exp(−xᵀβ − offset)).

    Parameters
    ----------
    y : array_like or str
        The outcome, or a formula.
    X : array_like or DataFrame, optional
        The regressors or, with a formula, the data.
    offset : array_like or str, optional
        Added to the linear index.
    **options
        As in `normal`.

    Returns
    -------
    Fit
        The estimates, with `predict` and `marginal_effects`.

    Examples
    --------
    >>> logit([0, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 1]).params.round(3).to_dict()
    {'Intercept': -0.693, 'X1': 1.386}
    """
    return _fit_family(LOGIT, _build_design(y, X, offset, options), options)


def probit(y: Any, X: Any = None, *, offset: Any = None, **options: Unpack[Options]) -> ModelFit:
    """P(y = 1) = Φ(xᵀβ + offset).

    Parameters
    ----------
    y : array_like or str
        The outcome, or a formula.
    X : array_like or DataFrame, optional
        The regressors or, with a formula, the data.
    offset : array_like or str, optional
        Added to the linear index.
    **options
        As in `normal`.

    Returns
    -------
    Fit
        The estimates, with `predict` and `marginal_effects`.

    Examples
    --------
    >>> probit([0, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 1]).params.round(3).to_dict()
    {'Intercept': -0.431, 'X1': 0.861}
    """
    return _fit_family(PROBIT, _build_design(y, X, offset, options), options)


def poisson(y: Any, X: Any = None, *, offset: Any = None, **options: Unpack[Options]) -> ModelFit:
    """y is Poisson with mean exp(xᵀβ + offset). The offset is the log of the exposure.

    Parameters
    ----------
    y : array_like or str
        The outcome, or a formula.
    X : array_like or DataFrame, optional
        The regressors or, with a formula, the data.
    offset : array_like or str, optional
        Added to the linear index.
    **options
        As in `normal`.

    Returns
    -------
    Fit
        The estimates, with `predict` and `marginal_effects`.

    Examples
    --------
    >>> poisson([1, 3, 5, 7], [0, 0, 1, 1]).params.round(3).to_dict()
    {'Intercept': 0.693, 'X1': 1.099}
    """
    design = _build_design(y, X, offset, options)
    if not _parse_covariance(design, options).is_robust:
        _validate_outcomes(
            design,
            (design.y == np.rint(design.y)) | (design.y < 0),
            "a whole number",
            'For an outcome that is not a count, the estimates hold with cov="sandwich".',
        )
    return _fit_family(POISSON, design, options)


def _build_design(y: Any, X: Any, offset: Any, options: Options) -> Design:
    option_names = sorted(Options.__optional_keys__)
    for name in options:
        if name not in option_names:
            advice = OPTION_ADVICE.get(name) or format_suggestion(name, option_names)
            raise TypeError(f"There is no option {name}=. {advice}")
    return build_design(
        y,
        X,
        data=options.get("data"),
        intercept=options.get("intercept", True),
        missing=options.get("missing", "refuse"),
        groups=options.get("groups"),
        counts=options.get("counts"),
        weights=options.get("weights"),
        offset=offset,
        time=options.get("time"),
        unit=options.get("unit"),
        needs_time=is_hac(options.get("cov"), options.get("lags")),
    )


def _parse_covariance(design: Design, options: Options) -> CovarianceOptions:
    infers_time = options.get("time") is None and options.get("unit") is None
    return parse_covariance_options(
        options.get("cov"), design.sampling, options.get("lags"), infers_time=infers_time
    )


def _validate_outcomes(design: Design, is_valid: Array, outcomes: str, remedy: str) -> None:
    if np.count_nonzero(is_valid) < len(is_valid):
        invalid_values = [f"{value:g}" for value in np.unique(design.y[~is_valid])]
        raise ValueError(
            f"The outcome {design.outcome} must be {outcomes}, but in {(~is_valid).sum():,} rows "
            f"it is not: it takes the value{'s' * (len(invalid_values) > 1)} "
            f"{format_list(invalid_values, max_items=4)}. The first is row "
            f"{design.index[is_valid.argmin()]}. {remedy}"
        )


def _fit_family(family: Family, design: Design, options: Options) -> ModelFit:
    remedy = "Recode it, and turn any code for a missing answer into NaN."
    _validate_outcomes(design, family.allowed(design.y), family.outcomes, remedy)
    if options.get("constraints") is None:  # they may identify what the columns do not
        check_rank(design)
    criterion = IndexCriterion(
        family, design.y, design.X, design.gram, design.offset, design.sampling.totals
    )
    with np.errstate(all="ignore"):
        start = criterion.compute_start(design.intercept)
        if (
            design.intercept is not None
            and math.isinf(start[design.intercept])
            and not np.ptp(design.y)
        ):
            raise EstimationError(
                "no maximum",
                f"{design.outcome} is {design.y[0]:g} in every row, so there is nothing to explain "
                "and the intercept would be infinite. Check how the sample was selected.",
                [design.names[design.intercept]],
            )
        if design.offset is not None and not np.isfinite(criterion.evaluate_contributions(start)):
            raise ValueError("The offset is too large. It must be the log of the exposure.")
    try:
        return _fit_criterion(family.title, design, criterion, start, family.mean, options)
    except EstimationError as error:
        if error.cause != "no maximum" or error.search is None:
            raise
        # ℓ is concave and has no missing term, so there is only one way to lack a maximum.
        names, row_count = (
            format_list(error.parameters),
            criterion.count_perfect_predictions(error.search.x),
        )
        raise EstimationError(
            "no maximum",
            f"The log-likelihood has no maximum, because of separation: with {names}, the model "
            f"predicts {design.outcome} perfectly in {row_count:,} of {len(design.y):,} rows, and "
            "the estimates would be infinite. Drop that regressor, or merge its category with "
            "another.",
            error.parameters,
            error.search,
        ) from None


def _fit_criterion(
    title: str,
    design: Design,
    criterion: Criterion,
    start: Array,
    mean: Callable[[Array], Triple],
    options: Options,
) -> ModelFit:
    names = (*design.names, "sigma")[: len(start)]
    layout = ParameterLayout(names)
    problem = Problem(
        criterion, layout, layout.parse_bounds(options.get("bounds")), sample=design.sampling
    )
    problem = problem.with_constraints(options.get("constraints"))
    method = validate_choice("method", options.get("method", "robust"), METHODS)
    covariance_options = _parse_covariance(design, options)

    result = find_optimum(problem, [start], SearchOptions(method))
    validate_optimum(problem, result.best)
    covariance = compute_covariance(problem, result.best, covariance_options)
    return ModelFit(
        problem=problem, search_result=result, covariance_estimate=covariance,
        title=f"{title} of {design.outcome}", model_notes=design.notes, row_labels=design.index,
        model=title, design=design, mean=mean,
    )  # fmt: skip
