"""A table of several fits side by side."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from mlekit.display.dummies import find_large_dummy_groups
from mlekit.display.table import Summary, Table, format_number
from mlekit.errors import format_list, format_suggestion
from mlekit.inference.covariance import COVARIANCE_LABELS
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.terms import find_term, normalize_term

TREATMENT_DUMMY = re.compile(r"([^:]+?)\[T\.([^\]]*)\]")  # factor and level
DEFAULT_STAR_LEVELS = 0.1, 0.05, 0.01
STATISTICS = {
    "Observations": ("nobs", ","),
    "R²": ("rsquared", "z.3f"),
    "Log-likelihood": ("loglik", "z.2f"),
    "AIC": ("aic", "z.2f"),
}


class FitColumn(NamedTuple):
    values: dict[str, float]
    errors: dict[str, float]
    dof: dict[str, float]
    levels: Mapping[str, list[str]]  # of each category, if the fit has its data
    record: FitStatistics


def compare(
    *fits: Any,
    digits: int = 4,
    keep: Any = None,
    drop: Any = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = False,
    **named: Any,
) -> Summary:
    """Tabulate several fits side by side, with standard errors in brackets.

    Parameters
    ----------
    *fits : Fit or pandas.DataFrame
        Fits or their marginal effects, one per column; or one list of them, or one dict by
        title.
    digits : int, default 4
        Number of decimals.
    keep, drop : str or list of str, optional
        Row names. The name of a category or a vector matches all its rows, and ``*`` matches any
        text. Kept rows appear in the order given.
    labels : dict, optional
        Display text by row name. Rows with the same label are merged.
    stars : bool or list of float, default False
        True marks p < 0.1, 0.05 and 0.01. A list gives other significance levels.
    **named : Fit or pandas.DataFrame
        Further columns, titled by their keywords.

    Returns
    -------
    Summary
        The table, with the methods `to_latex`, `to_html` and `to_frame`.

    Examples
    --------
    >>> from mlekit import logit, probit
    >>> y, x = [0, 0, 1, 0, 1, 1], [0, 0, 0, 1, 1, 1]
    >>> compare(logit=logit(y, x), probit=probit(y, x), digits=2)  # doctest: +ELLIPSIS
                     logit  probit
    Intercept        -0.69   -0.43
                    (1.22)  (0.75)
    X1                1.39    0.86
    ...
    """
    positional = fits[0] if len(fits) == 1 and isinstance(fits[0], Mapping | list | tuple) else fits
    titled = (
        positional
        if isinstance(positional, Mapping)
        else {f"({i})": f for i, f in enumerate(positional, 1)}
    )
    if not (titled := {**titled, **named}):
        raise ValueError(
            "compare received no fits. Pass at least one, as in compare(first, second)."
        )
    columns = _normalize_names([_build_column(title, fit) for title, fit in titled.items()])
    levels, records = _validate_stars(stars), [column.record for column in columns]

    all_names = list(dict.fromkeys(name for column in columns for name in column.values))
    names = all_names if keep is None else _select_rows("keep", keep, all_names)
    dropped = set(() if drop is None else _select_rows("drop", drop, all_names))
    names = [name for name in names if name not in dropped]
    shares = {name: share for record in records for name, share in record.shares.items()}
    dummy_groups = find_large_dummy_groups(names, shares) if keep is None else {}
    collapsed = {name for members in dummy_groups.values() for name in members}
    display_names = _validate_labels(labels, [*all_names, *dummy_groups])
    by_label: dict[str, list[str]] = {}
    for name in (name for name in names if name not in collapsed):
        by_label.setdefault(display_names.get(name, name), []).append(name)
    bases = _describe_base_levels(columns)

    rows = []
    for label, members in by_label.items():
        # Dummies with different base levels are different quantities, so each has its own row.
        suffixes = [_format_bases(column, members, base) for column, base in zip(columns, bases)]
        for suffix in dict.fromkeys(x for x in suffixes if x is not None):
            estimate_cells, error_cells = zip(*(
                _format_cells(column, members if own_suffix == suffix else [], digits, levels)
                for column, own_suffix in zip(columns, suffixes)
            ))  # fmt: skip
            rows.append([label + suffix, *estimate_cells])
            if any(error_cells):
                rows.append(["", *error_cells])
    footer = [
        [
            display_names.get(group, group),
            *(_format_term_count(column, members) for column in columns),
        ]
        for group, members in dummy_groups.items()
    ]
    notes = _build_notes(records, any(column.errors for column in columns), levels)
    return Summary(
        "",
        [Table(["", *map(str, titled)], rows, footer + _format_statistics(records))],
        notes=notes,
    )


def _build_column(title: Any, fit: Any) -> FitColumn:
    if isinstance(fit, pd.DataFrame) and "std_error" in fit and {"effect", "estimate"} & {*fit}:
        values, errors = fit["effect" if "effect" in fit else "estimate"], fit["std_error"]
        dof, levels = fit.attrs.get("dof", math.inf), fit.attrs.get("levels", {})
        record = FitStatistics(nobs=fit.attrs.get("nobs"), cov=fit.attrs.get("cov", ""))
    elif isinstance(values := getattr(fit, "params", None), pd.Series):
        errors, dof = getattr(fit, "std_errors", pd.Series()), getattr(fit, "dof", math.inf)
        record = getattr(fit, "fit_statistics", None) or FitStatistics(
            nobs=getattr(fit, "nobs", None)
        )
        levels = getattr(getattr(fit, "design", None), "levels", {})
    else:
        raise TypeError(
            f"compare takes fits or their marginal effects, but {title} is a {type(fit).__name__}."
        )
    if isinstance(dof, dict):  # a row that the user has renamed gets the fewest degrees of freedom
        dof = [dof.get(str(name), min(dof.values())) for name in values.index]
    dof = pd.Series(dof, values.rename(str).index).to_dict()
    errors = errors.rename(str).to_dict() if errors.notna().any() else {}
    return FitColumn(values.rename(str).to_dict(), errors, dof, levels, record)


def _normalize_names(columns: list[FitColumn]) -> list[FitColumn]:
    """Rename each term to its first spelling in `columns`, so that it has one row."""
    spellings: dict[str, str] = {}
    result = []
    for column in columns:
        renamed = {name: spellings.get(normalize_term(name), name) for name in column.values}
        if len(set(renamed.values())) == len(renamed):
            values, errors, dof = ({renamed[k]: x for k, x in part.items()} for part in column[:3])
            column = column._replace(values=values, errors=errors, dof=dof)
        spellings = {normalize_term(name): name for name in column.values} | spellings
        result.append(column)
    return result


def _describe_base_levels(columns: list[FitColumn]) -> list[dict[str, str]]:
    """Return each fit's base level by normalised factor, for the factors whose bases differ."""
    bases: list[dict[str, str]] = []
    dummies = [_group_dummies(column.values) for column in columns]
    for column, levels_by_factor in zip(columns, dummies):
        all_levels = {_normalize_factor(name): levels for name, levels in column.levels.items()}
        bases.append({
            factor: format_list([x for x in all_levels[factor] if x not in levels])
            for factor, levels in levels_by_factor.items() if factor in all_levels
        })  # fmt: skip
    # A fit without its data shares the base of a fit with the same dummies, if there is one.
    for number, (base, levels_by_factor) in enumerate(zip(bases, dummies), 1):
        for factor in levels_by_factor.keys() - base.keys():
            same = (
                b[factor]
                for b, d in zip(bases, dummies)
                if factor in b and d[factor] == levels_by_factor[factor]
            )
            base[factor] = next(same, f"the base of column {number}")
    return [
        {factor: x for factor, x in base.items() if any(b.get(factor, x) != x for b in bases)}
        for base in bases
    ]


def _format_bases(column: FitColumn, names: list[str], bases: Mapping[str, str]) -> str | None:
    """Return the suffix for the row of `names`, or None if `column` has none of them."""
    present = [name for name in names if name in column.values]
    suffix = "".join(
        f" vs {bases[factor]}" for factor in _group_dummies(present) if factor in bases
    )
    return suffix if present else None


def _group_dummies(names: Iterable[str]) -> dict[str, set[str]]:
    levels_by_factor: dict[str, set[str]] = {}
    for name in names:
        for factor, level in TREATMENT_DUMMY.findall(name):
            levels_by_factor.setdefault(_normalize_factor(factor), set()).add(level)
    return levels_by_factor


def _normalize_factor(factor: str) -> str:
    """Return the variable of a factor such as C(region, Treatment('west')), or its normal form."""
    match = re.fullmatch(r"C\((\w+)(,.*)?\)", factor)
    return match[1] if match else normalize_term(factor)


def _select_rows(option: str, patterns: Any, names: list[str]) -> list[str]:
    selected = []
    for key in patterns if np.iterable(patterns) and not isinstance(patterns, str) else [patterns]:
        if not isinstance(key, str):
            raise ValueError(f"{option} takes the names of rows, not {key!r:.80}.")
        stem = re.escape(key).replace(r"\*", ".*")
        pattern = re.compile(rf"({stem}|C\({stem}(,.*)?\))(\[[^\]]*\])?")  # as x, x[0] or C(x)[T.a]
        exact = find_term(key, names)
        matches = [exact] if exact in names else list(filter(pattern.fullmatch, names))
        if not matches:
            raise ValueError(
                f"{option} names {key!r}, which no fit has. {format_suggestion(key, names)}"
            )
        selected += matches
    return list(dict.fromkeys(selected))


def _validate_labels(labels: Any, names: list[str]) -> dict[str, str]:
    """Return `labels` keyed by `names`. Unknown keys are allowed, so one dict can serve many
    tables.
    """
    if not (labels is None or isinstance(labels, Mapping)):
        raise ValueError('labels must be a dict, such as {"educ": "Years of schooling"}.')
    return {find_term(name, names): str(label) or " " for name, label in (labels or {}).items()}


def _validate_stars(stars: Any) -> list[float]:
    if isinstance(stars, bool | np.bool_):
        return list(DEFAULT_STAR_LEVELS) if stars else []
    if not (
        isinstance(stars, list | tuple) and all(isinstance(p, float) and 0 < p < 1 for p in stars)
    ):
        raise ValueError(f"stars must be True, or levels such as [0.05, 0.01], not {stars!r:.80}.")
    return sorted(set(stars), reverse=True)


def _format_cells(
    column: FitColumn, names: list[str], digits: int, levels: list[float]
) -> tuple[str, str]:
    """Return the estimate with its stars, and the standard error in brackets."""
    if len(present := [name for name in names if name in column.values]) > 1:
        raise ValueError(
            f"{present[0]} and {present[1]} are in one fit, so they need different labels."
        )
    value, error = (
        (column.values[present[0]], column.errors.get(present[0])) if present else (math.nan, None)
    )
    if error is None:
        return format_number(value, digits), ""
    if not error > 0:
        return format_number(value, digits), "(fixed)" if error == 0 else "(none)"
    p = 2 * special.stdtr(column.dof[present[0]], -abs(value / error))
    stars = "*" * sum(bool(p < level) for level in levels)
    return format_number(value, digits) + stars, f"({format_number(error, digits)})"


def _format_term_count(column: FitColumn, members: list[str]) -> str:
    count = sum(name in column.values for name in members)
    return f"{count:,} terms" if count else "no"


def _format_statistics(records: list[FitStatistics]) -> list[list[str]]:
    rows = []
    for label, (attribute, style) in STATISTICS.items():
        # Under sampling weights, ℓ is no likelihood of the data.
        values = [
            None
            if (r.weighted and attribute == "loglik")
            or (r.rsquared is not None and attribute in ("loglik", "aic"))
            else getattr(r, attribute)
            for r in records
        ]
        if any(value is not None for value in values):
            rows.append([label, *("" if v is None else format(v, style) for v in values)])
    if any(record.weighted for record in records):
        rows.append(["Sampling weights", *("yes" if r.weighted else "no" for r in records)])
    if len({record.cov for record in records} - {""}) > 1:
        rows.append(["Standard errors", *(record.cov for record in records)])
    return rows


def _build_notes(records: list[FitStatistics], has_errors: bool, levels: list[float]) -> list[str]:
    kinds = {record.cov for record in records} - {""}
    shared = len(kinds) == 1 and kinds <= COVARIANCE_LABELS.keys() - {"hessian"}
    kind = f" ({COVARIANCE_LABELS[kinds.pop()]})" if shared else ""
    notes = [f"Standard errors{kind} are in brackets."] * has_errors
    if levels and has_errors:
        notes.append(", ".join(f"{'*' * i} p < {p:g}" for i, p in enumerate(levels, 1)) + ".")
    likelihoods = [
        record for record in records if record.aic is not None and record.rsquared is None
    ]
    if any(a.describe_sample_difference(b) for a, b in combinations(likelihoods, 2)):
        notes.append(
            "The outcomes or samples differ, so log-likelihoods and AIC cannot be compared."
        )
    return notes
