"""Whether a function takes a statistic of all its rows, such as a mean, without their weights.

In a function that respects the weights, further rows of weight zero change no other row's value.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.validation.model_function import ModelFunction, count_rows
from mlekit.core.validation.probe import ProbeResult, to_float_array
from mlekit.core.validation.rows import ROW_RTOL, compare_values

# The rows that the test uses, how many of them it copies in turn, and how often. The copies must
# be enough to move a median.
SUBSAMPLE_SIZE, TRIAL_COUNT, COPY_COUNT = 300, 10, 50
STATISTIC_NAMES = "mean", "fmean", "std", "var"


def validate_weighted_statistics(
    function: ModelFunction, probe: ProbeResult, theta: Array, weights: Array, option_name: str
) -> None:
    """Raise a ValueError if rows of weight zero change the values of most other rows.

    If `function` cannot take other rows, a mean or a variance in the trace of `probe` decides.
    """
    averaged = [
        r.array for r in probe.reductions
        if r.is_total and r.array.shape == weights.shape and r.name in STATISTIC_NAMES
    ]  # fmt: skip
    rng = np.random.default_rng(0)
    indices = np.sort(rng.permutation(len(weights))[:SUBSAMPLE_SIZE])
    copied = [
        *rng.permutation(indices)[:TRIAL_COUNT],
        *(x.argmax() for x in averaged[:TRIAL_COUNT]),
    ]
    try:
        trials = [_evaluate_with_copies(function, theta, weights, indices, int(i)) for i in copied]
    except Exception:  # the function needs exactly its own rows
        is_unweighted = bool(averaged)
    else:
        # Values are matched in any order, since the function may sort its rows.
        changed = [~compare_values(values[:, None], trials[0]).any(axis=1) for values in trials]
        is_unweighted = int(np.sum(changed, axis=1).max()) - COPY_COUNT > len(indices) / 2
    if is_unweighted:
        raise ValueError(
            "The function takes a statistic of all rows, such as a mean or a median, which "
            f"ignores {option_name}=. Compute it before the fit, use np.average(x, weights=...), "
            "or make it a parameter."
        )


def _evaluate_with_copies(
    function: ModelFunction, theta: Array, weights: Array, indices: Array, copied_index: int
) -> Array:
    """Return the values of the rows at `indices`, and of copies of one row with weight zero."""
    rows = np.r_[indices, np.full(COPY_COUNT, copied_index)]
    is_original = np.arange(len(rows)) < len(indices)
    extended = function.select_rows(len(weights), rows)
    values = to_float_array(
        extended.map_variables(partial(_clear_weights, weights[rows], is_original))(theta)
    )
    if len(values) != len(rows):
        raise ValueError(f"The function returned {len(values)} values for {len(rows)} rows.")
    return values.reshape(len(rows), -1).sum(axis=1)


def _clear_weights(weights: Array, is_kept: Array, x: Any) -> Any:
    """Return `x`, with zero outside `is_kept` in any column that is a multiple of `weights`."""
    if count_rows(x) != len(weights):
        return x
    if isinstance(x, pd.DataFrame):
        return x.apply(partial(_clear_weights, weights, is_kept))
    array = np.asarray(x)
    if array.dtype.kind not in "iuf" or array.size != len(weights):
        return x
    if not np.allclose(array.ravel() * weights.sum(), weights * array.sum(), ROW_RTOL, 0):
        return x
    return (array * is_kept).tolist() if isinstance(x, list) else x * is_kept.reshape(x.shape)
