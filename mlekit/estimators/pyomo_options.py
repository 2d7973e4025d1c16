"""The arguments of `fit_pyomo`: its observations, their sample and the kind of covariance."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from mlekit.algebraic.observations import (
    Observations,
    collect_contributions,
    collect_moments,
)
from mlekit.data.sample import Sample, build_sample
from mlekit.errors import validate_count
from mlekit.estimators.custom_model import copy_data
from mlekit.inference.covariance import (
    CovarianceOptions,
    CovarianceType,
    is_hac,
    parse_covariance_options,
)


@dataclass(frozen=True)
class PyomoOptions:
    """The arguments of `fit_pyomo`. `sampling` has those that describe the sample's rows."""

    solver: Any
    contributions: Any
    moments: Any
    parameters: Any
    nobs: int | None
    weighting: Any
    initial_weighting: Any
    data: Any
    cov: str | None
    lags: int | None
    sampling: dict[str, Any]
    method: str
    starts: Any
    seed: int
    workers: int
    max_time: float | None
    callback: Any


def collect_observations(options: PyomoOptions, has_objective: bool) -> Observations | None:
    if options.moments is not None:
        if options.contributions is not None:
            raise ValueError("Give contributions= or moments=, not both.")
        return collect_moments(options.moments)
    if options.weighting is not None or options.initial_weighting is not None:
        raise ValueError("weighting= needs moments=. For a weight on each row, use weights=.")
    if options.contributions is not None:
        return collect_contributions(options.contributions)
    if not has_objective:
        raise ValueError(
            "The model has no active objective. Add the log-likelihood, as in model.loglik = "
            "pyo.Objective(expr=..., sense=pyo.maximize), or pass contributions= or moments=."
        )
    cov = None if str(options.cov).casefold() == "hessian" else options.cov
    for name, value in {"cov": cov, "lags": options.lags, **options.sampling}.items():
        if value is not None:
            raise ValueError(
                f"{name}= needs each observation's log-likelihood. Put those in an indexed "
                "pyo.Expression, and pass it as contributions=."
            )
    return None


def build_pyomo_sample(observations: Observations | None, options: PyomoOptions) -> Sample:
    nobs = 0 if options.nobs is None else validate_count("nobs", options.nobs, 1)
    if observations is None:
        return Sample(nobs)
    labels = observations.row_labels
    is_positional = labels.equals(pd.RangeIndex(len(labels)))
    for name, value in {"data": options.data, **options.sampling}.items():
        index = value.index if isinstance(value, pd.Series | pd.DataFrame) else labels
        if is_positional and not index.equals(labels) and set(index) == set(labels):
            raise ValueError(
                f"{name} has the row labels 0 to {len(labels) - 1} in another order, so the "
                "model's index could mean labels or positions. Use .sort_index() for labels, "
                "or .reset_index(drop=True) for positions."
            )
    index = None if is_positional else labels
    sample = build_sample(
        len(labels),
        index,
        copy_data(options.data),
        needs_time=is_hac(options.cov, options.lags),
        **options.sampling,
    )
    if nobs not in (0, sample.nobs):
        raise ValueError(
            f"nobs={nobs:,}, but the model has {sample.nobs:,} observations. Omit nobs; if a row "
            "stands for several, pass counts=."
        )
    return sample


def parse_pyomo_covariance(options: PyomoOptions, sample: Sample) -> CovarianceOptions:
    default = CovarianceType.HESSIAN if options.moments is None else CovarianceType.SANDWICH
    covariance_options = parse_covariance_options(options.cov, sample, options.lags, default)
    if options.moments is not None and not covariance_options.is_robust:
        raise ValueError(f'cov="{options.cov}" needs a likelihood. For moments, omit it.')
    return covariance_options
