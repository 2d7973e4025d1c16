"""Parse one column of a user's data as numbers, booleans or categories."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.data import text
from mlekit.errors import format_list


class ColumnKind(Enum):
    NUMBER = auto()
    BOOLEAN = auto()
    CATEGORY = auto()


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers or booleans with NaN for missing, or codes of `levels` with −1 for missing."""

    values: Array
    kind: ColumnKind = ColumnKind.NUMBER
    levels: Sequence[Any] = ()  # for a matrix of numbers, such as a spline: its columns' names
    contrasts: Any = None
    note: str = ""
    ambiguity: str = ""  # an error message for fitting; prediction accepts the column
    spans_intercept: bool = False  # whether a matrix's columns sum to one, as a full basis does

    def find_missing(self) -> Array:
        """Return a mask of the rows with a missing value."""
        is_missing = self.values < 0 if self.kind is ColumnKind.CATEGORY else np.isnan(self.values)
        return is_missing if is_missing.ndim == 1 else np.logical_or.reduce(is_missing, axis=1)

    def select_rows(self, rows: Array | slice) -> Column:
        """Return a copy of the column, restricted to `rows`."""
        return replace(self, values=self.values[rows].copy("K"))

    def to_categorical(self) -> pd.Series:
        """Return a categorical column as a pandas series."""
        levels = pd.Index(self.levels, dtype=object, tupleize_cols=False)
        return pd.Series(pd.Categorical.from_codes(self.values, levels))

    def make_ones(self, n: int) -> Column:
        """Return a column of ones, with `n` rows, that encodes to the same width as this one."""
        width = len(self.levels)
        spans = self.spans_intercept or self.kind is ColumnKind.CATEGORY
        values = np.broadcast_to(1.0, (n, width) if width else n)
        return Column(values, levels=range(width), spans_intercept=spans)

    def drop_unused_levels(self, rows: Array | slice = slice(None)) -> Column:
        """Return the column without the levels that do not occur in `rows`."""
        if self.kind is not ColumnKind.CATEGORY:
            return self
        is_used = np.bincount(self.values[rows] + 1, minlength=len(self.levels) + 1)[1:] > 0
        codes = np.append(np.cumsum(is_used) - 1, -1)[self.values]
        return replace(self, values=codes, levels=[v for v, u in zip(self.levels, is_used) if u])

    def map_to_levels(self, levels: Sequence[Any], name: str) -> Column:
        """Return the column with codes that index `levels`. An unknown level raises ValueError."""
        code_by_label = {text.normalize_label(level): j for j, level in enumerate(levels)}
        code_by_casefold = {text.casefold_label(level): j for j, level in enumerate(levels)}
        # Levels may differ by case.
        code_by_casefold = code_by_casefold if len(code_by_casefold) == len(levels) else {}
        column = self.drop_unused_levels()
        codes = [
            code_by_label.get(text.normalize_label(v), code_by_casefold.get(text.casefold_label(v)))
            for v in column.levels
        ]
        if unknown := [repr(v) for v, code in zip(column.levels, codes) if code is None]:
            raise ValueError(
                f"{name} has the category {format_list(unknown)}, but the model knows only "
                f"{format_list(map(repr, levels), max_items=20)}."
            )
        return replace(self, values=np.array([*codes, -1])[column.values], levels=levels)


def parse_column(series: pd.Series, name: str, allow_categories: bool = True) -> Column:
    """Parse `series` as numbers, booleans or categories. Ambiguous text raises ValueError.

    >>> parse_column(pd.Series(["West", " west", "East", "West"]), "region").levels
    ['East', 'West']
    """
    dtype = series.dtype
    if dtype.kind in "biuf":
        is_numpy = isinstance(dtype, np.dtype)
        values = series.to_numpy() if is_numpy else series.to_numpy(float, na_value=np.nan)
        return Column(values, ColumnKind.BOOLEAN if dtype.kind == "b" else ColumnKind.NUMBER)
    if dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers. Use their real part or absolute value.")
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        raise ValueError(
            f"{name} holds dates or times. Convert them to numbers in an explicit unit, as in "
            f"({name} - {name}.min()).dt.days, or write C({name}) for one category per date."
        )
    if allow_categories and isinstance(dtype, pd.CategoricalDtype):
        return parse_categories(series, name)
    return _parse_text(series, name, allow_categories)


def parse_categories(series: pd.Series, name: str) -> Column:
    """Parse `series` as sorted categories, merging labels that differ in case or whitespace.

    A pandas categorical keeps its levels and their order.
    """
    if isinstance(series.dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.intp)
        return Column(codes, ColumnKind.CATEGORY, series.dtype.categories.tolist())
    if series.dtype.kind in "biufmM":
        codes, cells = pd.factorize(series, sort=True)
        levels = [int(c) if isinstance(c, float) and c.is_integer() else c for c in cells.tolist()]
        return Column(codes, ColumnKind.CATEGORY, levels)
    return _merge_spellings(*_factorize_cells(series, name), name)


def check_unambiguous(columns: Iterable[Column]) -> None:
    """Raise ValueError if one of `columns` has labels that differ only in case."""
    for column in columns:
        if column.ambiguity:
            raise ValueError(column.ambiguity)


def _factorize_cells(series: pd.Series, name: str) -> tuple[Array, list[Any], list[int]]:
    """Return each row's code (−1 if missing), the distinct cells, and their frequencies."""
    try:
        codes, cells = pd.factorize(np.asarray(series.array, dtype=object))
    except TypeError:
        raise ValueError(
            f"{name} has lists or arrays in its cells, or rows of unequal length. Each cell "
            "must hold one value."
        ) from None
    return codes, cells.tolist(), np.bincount(codes + 1)[1:].tolist()


def _parse_text(series: pd.Series, name: str, allow_categories: bool) -> Column:
    codes, cells, counts = _factorize_cells(series, name)
    booleans = text.parse_booleans(cells, text.TRUE_FALSE)
    if not allow_categories:
        booleans = booleans or text.parse_booleans(cells, text.YES_NO)
    if booleans:
        return Column(np.array([*booleans, np.nan])[codes], ColumnKind.BOOLEAN)

    numbers = [text.parse_number(cell) for cell in cells]
    category_hint = (
        f" If {name} does hold categories, write C({name}) in a formula." * allow_categories
    )
    if None not in numbers:
        values = np.array([*numbers, np.nan])
        # Integers are often made text to get categories, unless a missing marker explains it.
        is_digits = all(isinstance(c, str) and c.strip().isdigit() for c in cells)
        if allow_categories and cells and is_digits:
            raise ValueError(
                f"{name} holds integers stored as text, such as {cells[0]!r}. If they are "
                f"quantities, convert them with pandas.to_numeric.{category_hint}"
            )
        return Column(values[codes])

    if diagnosis := text.diagnose_numeric_text(cells, counts):
        position, remedy = diagnosis
        row = series.index[np.argmax(codes == position)]
        raise ValueError(
            f"{name} was read as text: row {row} holds {cells[position]!r}. "
            f"{remedy}.{category_hint}"
        )
    column = _merge_spellings(codes, cells, counts, name)
    examples = format_list(map(repr, column.levels), max_items=3)
    if not allow_categories:
        level, variable = column.levels[-1], name.removesuffix(" (the outcome)")
        variable = (
            variable if variable.isidentifier() and not iskeyword(variable) else f"`{variable}`"
        )
        raise ValueError(
            f"{name} must hold numbers, but it holds text: {examples}. To code one label as 1 and "
            f"the others as 0, write I({variable} == {level!r}) in a formula. Otherwise convert "
            "the column with .map({label: number, ...}), or read a Stata file with "
            "convert_categoricals=False."
        )
    if len(column.levels) > max(20, len(codes) / 2):
        raise ValueError(
            f"{name} is text with {len(column.levels):,} distinct values in {len(codes):,} rows "
            f"({examples}). Remove it if it is a row identifier, or convert it to "
            f"numbers.{category_hint}"
        )
    return column


def _merge_spellings(codes: Array, cells: list[Any], counts: list[int], name: str) -> Column:
    keys = [text.get_category_key(cell) for cell in cells]
    if text.parse_booleans(cells, text.YES_NO):
        keys = [{"y": "yes", "n": "no"}.get(key.lower(), key) for key in keys]
    frequency: Counter[tuple[str, str]] = Counter()
    for cell, key, count in zip(cells, keys, counts):
        frequency[key, text.normalize_label(cell)] += count
    modal_spellings: dict[str, str] = {}
    for key, spelling in sorted(frequency, key=lambda pair: (-frequency[pair], pair)):
        if key not in text.MISSING_MARKERS:
            modal_spellings.setdefault(key, spelling)
    code_by_key = {
        key: j for j, key in enumerate(sorted(modal_spellings, key=lambda k: (k.lower(), k)))
    }
    merged = [
        f"{cell!r} as {modal_spellings[key]!r}"
        for cell, key in zip(cells, keys)
        if text.normalize_label(cell) != modal_spellings.get(key, text.normalize_label(cell))
    ]
    note = (
        f"In {name}, spellings were merged: {format_list(merged, max_items=3)}. Convert the column "
        "to a pandas categorical to keep them distinct."
    )
    recoded = np.array([*(code_by_key.get(key, -1) for key in keys), -1])[codes]
    levels = [modal_spellings[key] for key in code_by_key]
    return Column(
        recoded,
        ColumnKind.CATEGORY,
        levels,
        note=note if merged else "",
        ambiguity=_describe_case_ambiguity(levels, name),
    )


def _describe_case_ambiguity(levels: list[str], name: str) -> str:
    counts = Counter(map(text.casefold_label, levels))
    duplicates = [repr(level) for level in levels if counts[text.casefold_label(level)] > 1]
    return bool(duplicates) * (
        f"{name} has the codes {format_list(duplicates)}, which differ only in case. If they "
        'differ in meaning, as genotypes do, convert the column with .astype("category"); if not, '
        "with .str.upper()."
    )
