"""Match equivalent spellings of a term: I(x**2) and {x^2}; a:b and b:a; log(x) and np.log(x)."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import pandas as pd


@lru_cache(maxsize=4096)
def normalize_term(name: str) -> str:
    """Return the canonical form of the term `name`. Category levels are left unchanged.

    >>> normalize_term("np.log(x) : I(a ^ 2)") == normalize_term("{a**2}:log(x)")
    True
    """
    parts = re.split(r"(\[[^\]]*\])", name)
    for i in range(0, len(parts), 2):
        text = re.sub(r"\s|`|\b(?:np|numpy)\.", "", parts[i]).replace("^", "**").replace('"', "'")
        parts[i] = re.sub(r"\bC\((\w+)\)$", r"\1", text.replace("{", "I(").replace("}", ")"))
    for i in range(1, len(parts), 2):
        parts[i] = re.sub(r"\s*([\[\],])\s*", r"\1", parts[i]).replace("[T.", "[")
    return ":".join(sorted(re.split(r":(?![^\[(]*[\])])", "".join(parts))))


def find_term(name: Any, names: Iterable[Any]) -> Any:
    """Return the element of `names` that is equivalent to `name`, or else `name` itself."""
    if not isinstance(name, str) or name in (names := list(names)):
        return name
    matches = [
        candidate
        for candidate in names
        if isinstance(candidate, str) and normalize_term(candidate) == normalize_term(name)
    ]
    return matches[0] if len(matches) == 1 else name


class TermIndex(pd.Index):
    """Labels that answer to any of their spellings."""

    def get_loc(self, key: Any) -> Any:
        return super().get_loc(find_term(key, self.values))

    def get_indexer(self, target: Any, *args: Any, **options: Any) -> Any:
        return super().get_indexer(
            [find_term(key, self.values) for key in target], *args, **options
        )

    def __contains__(self, key: Any) -> bool:
        return super().__contains__(find_term(key, self.values))


@lru_cache(maxsize=16)  # a simulation makes the same labels for each of thousands of small fits
def _build_term_index(names: tuple[str, ...]) -> pd.Index:
    index = pd.Index(names, dtype=object)
    if any(re.search(r"[(:{]|\[T\.", name) for name in names):
        index.__class__ = TermIndex  # pandas' constructor would pick the class itself
    return index


def make_term_index(names: Iterable[str]) -> pd.Index:
    """An index of these names, for a Series or a frame."""
    return _build_term_index(tuple(names)).view()  # its own `name`, and the same read-only labels
