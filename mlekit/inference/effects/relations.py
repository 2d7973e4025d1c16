"""Detect dependent variables: mutually exclusive dummies, and products of other variables."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mlekit.arrays import Array

# Relative error of a product that was stored in single precision, as Stata does.
PRODUCT_RTOL = 1e-6
MAX_ROUNDING_FRACTION = 0.03  # rounding error of a product, relative to its standard deviation
SCREENING_RATIOS = 6
SCREENING_ROWS = 200  # rows used to find candidate products, each then verified in all rows


class Product(NamedTuple):
    """A variable that is `multiple` times the product of the variables `parts` in every row."""

    multiple: float
    parts: tuple[str, ...]


def find_products(
    variables: Mapping[str, Array], others: Mapping[str, Array], uses: Mapping[str, Sequence[str]]
) -> dict[str, Product]:
    """Express the `variables` that are products in terms of the remaining ones and of `others`.

    Each of `others` is computed from the variables listed in `uses`, which cannot be products.

    >>> x = np.array([1.0, 2, 3, 5])
    >>> find_products({"x": x, "square": x**2, "cube": x**3 / 2}, {}, {})["cube"]
    Product(multiple=0.5, parts=('x', 'x', 'x'))
    """
    numbers = {**others, **variables}
    products: dict[str, Product] = {}
    source_variables: set[str] = set()

    def expand_product(name: str) -> Product:
        if name not in products:
            return Product(1.0, (name,))
        a, b = map(expand_product, products[name].parts)
        return Product(products[name].multiple * a.multiple * b.multiple, a.parts + b.parts)

    # Squares first, since beside x² and 1/x the variable x is itself a product.
    for c, a, b in sorted(_find_candidates(numbers), key=lambda names: names[1] != names[2]):
        parts = expand_product(a).parts + expand_product(b).parts
        used = {variable for part in parts for variable in uses.get(part, ())}
        if c in {*products, *others, *source_variables, *parts, *used} or used & products.keys():
            continue
        if multiple := _fit_multiple(numbers[c], numbers[a], numbers[b]):
            products[c] = Product(multiple, (a, b))
            source_variables |= used
    return {name: expand_product(name) for name in products}


def _fit_multiple(c: Array, a: Array, b: Array) -> float:
    """Return m if `c` equals m·a·b up to rounding, and otherwise 0."""
    product = a * b
    if not product.any():
        return 0.0
    multiple = c @ product / (product @ product)
    if np.allclose(c, multiple * product, rtol=10 * PRODUCT_RTOL, atol=0):
        return float(f"{multiple:.6g}")
    # The product must also fit much better than a line in either part: b may be nearly constant.
    error = np.sqrt(np.mean((c - multiple * product) ** 2))
    if not error <= MAX_ROUNDING_FRACTION * c.std() or not (a.std() and b.std()):
        return 0.0
    correlation = abs(np.corrcoef([c, a, b])[0, 1:]).max()
    if error > 0.5 * c.std() * np.sqrt(max(1 - correlation**2, 0)):
        return 0.0
    multiples = (float(f"{multiple:.{digits}g}") for digits in (1, 2, 3, 4, 17))
    return next(m for m in multiples if np.sqrt(np.mean((c - m * product) ** 2)) <= 1.1 * error)


def _find_candidates(numbers: Mapping[str, Array]) -> list[tuple[str, str, str]]:
    """Return each (c, a, b) for which c may be a multiple of a·b, without testing every triple.

    The ratio of two weighted sums of a column's magnitudes is the same for all its multiples,
    and two matrix products give that ratio for every a·b.
    """
    if not numbers:
        return []
    names, n = list(numbers), max(map(len, numbers.values()), default=0)
    largest = [np.argmax(abs(x)) for x in numbers.values()]  # so that no column is all zeros
    rows = [*range(0, n, n // SCREENING_ROWS + 1), *largest]
    Z = abs(np.array([x[rows] for x in numbers.values()], ndmin=2))
    u, v = np.random.default_rng(0).random((2, SCREENING_RATIOS, Z.shape[1]))
    a, b = np.triu_indices(len(Z))
    with np.errstate(all="ignore"):
        pair_ratios = np.array([((Z * p) @ Z.T / ((Z * q) @ Z.T))[a, b] for p, q in zip(u, v)])
        column_ratios = Z @ u.T / (Z @ v.T)
    order = np.argsort(pair_ratios[0])
    pair_ratios, a, b = pair_ratios[:, order], a[order], b[order]
    candidates = []
    for name, z, ratios in reversed(list(zip(names, Z, column_ratios))):
        # Four standard deviations of the error that rounding causes in a ratio. Dummies are exact.
        variation = z.std() / z.mean() if len(np.unique(z)) > 2 else 0
        rtol = PRODUCT_RTOL + 4 * MAX_ROUNDING_FRACTION * variation / np.sqrt(len(z))
        first, last = np.searchsorted(pair_ratios[0], ratios[0] * np.array([1 - rtol, 1 + rtol]))
        is_close = abs(pair_ratios[:, first:last].T - ratios) <= rtol * ratios
        pairs = first + np.flatnonzero(is_close.all(axis=1))
        pairs = pairs[np.argsort(abs(pair_ratios[:, pairs].T - ratios).sum(axis=1))]
        candidates += [(name, names[a[pair]], names[b[pair]]) for pair in pairs]
    return candidates


def find_categories(dummies: Mapping[str, Array]) -> list[list[str]]:
    """Partition the boolean columns `dummies` into mutually exclusive sets.

    Names with a common prefix, as from pandas.get_dummies, are grouped first, then adjacent
    columns.

    >>> find_categories(dict(zip(["south", "west", "city"], np.array([[1, 0], [0, 1], [1, 1]]))))
    [['south', 'west'], ['city']]
    """
    names_by_prefix = defaultdict(list)
    for name in dummies:
        names_by_prefix[name.rpartition("_")[0] or name].append(name)
    categories: list[tuple[list[str], Array]] = []  # the names, and how many are true in each row
    for names in names_by_prefix.values():
        exclusive = np.sum([dummies[name] for name in names], axis=0).max() <= 1
        for block in [names] if exclusive else [[name] for name in names]:
            count = np.sum([dummies[name] for name in block], axis=0)
            for members, total in reversed(categories):
                if (total + count).max() <= 1:
                    members += block
                    total += count
                    break
            else:
                categories.append((block, count))
    return [members for members, _ in categories]
