"""Parse the cells of a text column: missing values, booleans, numbers, dates or categories."""

import re
import unicodedata
from collections.abc import Sequence
from numbers import Real

import numpy as np

MISSING_MARKERS = {"", ".", "..", "?", "n/a", "#n/a", "nan", "<na>"}
# These mark a missing value only in a numeric column: as a category, "NA" may be Namibia.
NUMERIC_MISSING_MARKERS = MISSING_MARKERS | {
    "null",
    "na",
    "n.a",
    "none",
    "missing",
    "-",
    "--",
    "–",
    "—",
    "#div/0!",
    "#value!",
}
TRUE_FALSE = {"true": 1.0, "t": 1.0, "false": 0.0, "f": 0.0}
ZERO_ONE = {"1": 1.0, "0": 0.0}
YES_NO = {"yes": 1.0, "y": 1.0, "no": 0.0, "n": 0.0}

ZERO_WIDTH_CHARACTERS = dict.fromkeys([0xFEFF, 0x200B])  # byte-order mark, zero-width space
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
HOMOGLYPHS = FULL_WIDTH | {ord("−"): ord("-"), ord("’"): ord("'")}

PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?")
CURRENCY = r"[$€£¥₹]|(?:us|r|a|c)\$|usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|kr\.?|rs\."
FORMATTED_NUMBER = re.compile(
    rf"([-+(<>≤≥~'=\" ]|{CURRENCY})*[.,]?\d[\d.,'’ ]*(e[+-]?\d+)?[-+)%*\" $€£¥₹]*"
)
NUMBER_WITH_UNIT = re.compile(r"[+-]?\d[\d.,]* ?([^\W\d][^\d]{0,9})")
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"(\d{{1,4}}([-/.])\d\d?\2\d{{1,4}}|\d\d?[-. ]*{MONTH}[-., ]*\d{{2,4}}"
    rf"|{MONTH}\.? \d\d?,? \d{{4}})([ t].*)?"
)
# Case-sensitive codes: up to two letters, doubled letters, or letters among digits (M, AaBb, 7xK2q)
CODE = re.compile(r"[\W\d]*([a-z][\W\d]*){1,2}|(([a-z])\W?\3+\W?)+|\w*\d[a-z]+\d\w*")
MIXED_CASE = re.compile(r"(?=\w{3,4}$)\w*([a-z][A-Z]|[A-Z]{2}[a-z])\w*")  # short, as AbC and ABc
INVALID_CELL_REMEDY = "Correct that cell, or leave it empty if the value is unknown"


def normalize_label(cell: object) -> str:
    """Return `cell` as text in NFC form, without extra whitespace or a trailing ".0".

    >>> normalize_label(" New  York "), normalize_label(1981.0)
    ('New York', '1981')
    """
    if type(cell) is str and cell.isascii() and cell.isidentifier():
        return cell
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    return " ".join(
        unicodedata.normalize("NFC", str(cell)).translate(ZERO_WIDTH_CHARACTERS).split()
    )


def casefold_label(cell: object) -> str:
    """Return a key for `cell` that ignores case, homoglyphs and a final full stop.

    >>> casefold_label(" West."), casefold_label("ｗｅｓｔ")
    ('west', 'west')
    """
    label = normalize_label(cell).translate(HOMOGLYPHS).casefold()
    return label[:-1] if label.endswith(".") and label[-2:-1].isalpha() else label


def get_category_key(cell: object) -> str:
    """Return `casefold_label(cell)`, but preserve the case of a code such as the genotype Aa.

    >>> tuple(map(get_category_key, ["West", " Aa", "AaBb", "No"]))
    ('west', 'Aa', 'AaBb', 'no')
    """
    label = casefold_label(cell)
    cased_label = normalize_label(cell).translate(HOMOGLYPHS).rstrip(".")
    if cased_label == "Nan":  # a name, unlike the floating-point value nan or NaN
        return cased_label
    is_code = CODE.fullmatch(label) or MIXED_CASE.fullmatch(cased_label)
    return cased_label if is_code and label not in MISSING_MARKERS and label != "no" else label


def parse_number(cell: object) -> float | None:
    """Return the number in `cell`, NaN if it is missing, or None if it is no plain number.

    >>> parse_number(" −1.5"), parse_number("."), parse_number("1,5")
    (-1.5, nan, None)
    """
    if isinstance(cell, Real | np.bool_):
        return float(cell)
    label = casefold_label(cell)
    if label in NUMERIC_MISSING_MARKERS:
        return np.nan
    return float(label) if PLAIN_NUMBER.fullmatch(label) else None


def parse_booleans(cells: Sequence[object], boolean_labels: dict[str, float]) -> list[float] | None:
    """Return 1, 0 or NaN for each of `cells`, or None if one is not in `boolean_labels`."""
    keys = {casefold_label(cell) for cell in cells} - NUMERIC_MISSING_MARKERS
    if keys & ZERO_ONE.keys() and keys - ZERO_ONE.keys():
        boolean_labels = TRUE_FALSE | YES_NO | ZERO_ONE  # a column that mixes encodings
    # A lone "F" or "N" is more likely female or north.
    if not keys <= boolean_labels.keys() or keys in (set(), {"f"}, {"t"}, {"n"}):
        return None
    return [boolean_labels.get(casefold_label(cell), np.nan) for cell in cells]


def diagnose_numeric_text(cells: Sequence[object], counts: Sequence[int]) -> tuple[int, str] | None:
    """Return the index of an invalid cell and the remedy, if `cells` are mainly numbers or
    dates.

    `cells` are a column's distinct values and `counts` their frequencies. Returns None if the
    column is categorical.
    """
    labels = {i: casefold_label(cell) for i, cell in enumerate(cells)}
    labels = {i: label for i, label in labels.items() if label not in NUMERIC_MISSING_MARKERS}
    invalid_indices = [i for i in labels if parse_number(cells[i]) is None]

    def has_majority(pattern: re.Pattern[str]) -> bool:
        match_count = sum(counts[i] for i, label in labels.items() if pattern.fullmatch(label))
        return 2 * match_count > sum(counts[i] for i in labels)

    if not invalid_indices:
        return None
    if has_majority(DATE):
        return invalid_indices[0], (
            "It holds dates. Parse them with pandas.to_datetime(..., format=...), and convert "
            "them to a number, such as the days since the first date"
        )
    if has_majority(FORMATTED_NUMBER):
        return invalid_indices[0], _describe_number_format([labels[i] for i in invalid_indices])
    number_count = len(labels) - len(invalid_indices)
    units = {match[1] for match in map(NUMBER_WITH_UNIT.fullmatch, labels.values()) if match}
    # One unit may be spelt in several ways, as in "1 child" and "2 children".
    if (
        len({unit[:2] for unit in units}) == 1
        and has_majority(NUMBER_WITH_UNIT)
        and len(labels) > 2
    ):
        return invalid_indices[0], f"Remove the unit {min(units)!r} from the numbers"
    if number_count > 2:  # most rows may say "not working", and the rest still be wages
        return invalid_indices[0], INVALID_CELL_REMEDY
    return None


def _describe_number_format(invalid_labels: list[str]) -> str:
    def match_all(pattern: str) -> bool:
        return all(re.fullmatch(f"[+-]?{pattern}", label) for label in invalid_labels)

    thousands, decimal = 'pandas.read_csv(..., thousands=",")', 'pandas.read_csv(..., decimal=",")'
    if match_all(r"[1-9]\d{0,2},\d{3}"):
        return (
            f"If the comma separates thousands, read the file with {thousands}; if it is a "
            f"decimal comma, with {decimal}"
        )
    if match_all(r"\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?"):
        return f"It has thousands separators: read the file with {thousands}"
    if match_all(r"\d*,\d+(e[+-]?\d+)?"):
        return f"It has decimal commas: read the file with {decimal}"
    if match_all(r"\d[\d.,'’ ]*"):
        return "Pass its separators to pandas.read_csv as thousands= and decimal="
    if any(re.search(rf"%|({CURRENCY}) ?\d|\d ?({CURRENCY})", label) for label in invalid_labels):
        return "Remove the currency or per cent sign from the numbers"
    if match_all(r"(\(.*\)|.*-)"):
        return "Write negative numbers with a minus sign in front"
    return INVALID_CELL_REMEDY
