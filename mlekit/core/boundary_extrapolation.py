"""Take a function's limit on a bound where it is undefined, as at α = 0 in a negative binomial.

Just inside such a bound the function is mostly rounding error. So within a thin margin it is
extrapolated linearly from the interior: q(edge − d) = 2 q(edge) − q(edge + d).
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlekit.arrays import Array
from mlekit.linalg import abs_or_one

MAX_MARGIN_CHANGE = 1e-3  # in ℓ, across a margin; the extrapolation's error is about its square
# A margin was found at one point. Where the change is larger than this, the function may have no
# finite limit: toward log 0, one observation's variance changes ℓ by ½ log 2.
MAX_EXTRAPOLATION = 0.3
# As fractions of the start's distance from a bound: where it is tested, and the margins to try.
BOUND_TEST_FRACTION, MARGIN_FRACTIONS = 1e-4, 10.0 ** -np.arange(1, 13)


class BoundaryExtrapolation:
    """The function, and on a bound its limit wherever that is finite."""

    def __init__(
        self, function: Callable[[Array], Any], lower: Array, upper: Array, start: Array
    ) -> None:
        self.function, self.lower, self.upper = function, lower, upper
        distances = abs_or_one(np.minimum(start - lower, upper - start))
        distances = np.minimum(distances, (upper - lower) / 2)
        self.distances = np.where(np.isfinite(distances), distances, 0)
        self.tested: set[bytes] = set()  # sets of bounds that need no margin, or can have none
        self._set_edges(lower, upper)

    def __call__(self, x: Array) -> Any:
        for j, low, high in self.interior_intervals:
            if not low < x.item(j) < high:
                break
        else:
            return self.function(x)
        at_lower = (self.lower_edge == self.lower) & (self.lower <= x) & (x <= self.interior[0])
        at_upper = (self.upper_edge == self.upper) & (self.interior[1] <= x) & (x <= self.upper)
        inward = (1.0 * at_lower - at_upper) * (self.distances > 0)
        if inward.any() and inward.tobytes() not in self.tested:
            self._find_margin(np.select([at_lower, at_upper], [self.lower, self.upper], x), inward)
        return self._extrapolate_value(x)

    def _set_edges(self, lower_edge: Array, upper_edge: Array) -> None:
        """Store the margins' inner edges, and the region where the function is used unchanged."""
        self.lower_edge, self.upper_edge = lower_edge, upper_edge
        offset = BOUND_TEST_FRACTION * self.distances
        low, high = (
            np.maximum(self.lower + offset, lower_edge),
            np.minimum(self.upper - offset, upper_edge),
        )
        self.interior, bounded = (low, high), np.flatnonzero((low > -np.inf) | (high < np.inf))
        self.interior_intervals = [(j, low.item(j), high.item(j)) for j in bounded.tolist()]

    def _extrapolate_value(self, x: Array) -> Any:
        is_within_bounds = (self.lower <= x) & (x <= self.upper)
        edge = np.where(is_within_bounds, x.clip(self.lower_edge, self.upper_edge), x)
        try:
            at_edge = self.function(edge.copy())
            if (edge == x).all():
                return at_edge
            near = np.asarray(at_edge, float)
            change = near - np.asarray(self.function(2 * edge - x), float)
            return self.function(x) if abs(change).sum() > MAX_EXTRAPOLATION else near + change
        except ArithmeticError:
            return np.nan

    def _find_margin(self, x: Array, inward: Array) -> None:
        """If the function is undefined at `x`, which is on bounds, find a margin inside them.

        Toward a finite limit, the change across a margin shrinks with it. Toward log 0 it does not.
        """
        for fraction in () if np.isfinite(np.sum(self._extrapolate_value(x))) else MARGIN_FRACTIONS:
            edge = x + fraction * self.distances * inward
            near, far = (np.ravel(self._extrapolate_value(point)) for point in (edge, 2 * edge - x))
            if not np.isfinite(change := abs(far - near).sum()) and fraction == MARGIN_FRACTIONS[0]:
                return  # the function is undefined here for another reason
            if change < MAX_MARGIN_CHANGE:
                lower_edge = np.where(inward > 0, edge, self.lower_edge)
                self._set_edges(lower_edge, np.where(inward < 0, edge, self.upper_edge))
                return
        self.tested.add(inward.tobytes())
