"""The fit of a user-defined function, which knows that function's arguments and data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.core.validation.model_function import find_row_labels, get_data_variables
from mlekit.data.frames import to_frame
from mlekit.data.numbers import get_row_labels, to_finite_floats
from mlekit.estimators.custom_model import copy_data, iter_numeric_columns
from mlekit.estimators.fit import Fit
from mlekit.inference.effects.custom_model import (
    CustomModelVariables,
    Effect,
    Predictor,
    drop_unused_parameters,
)
from mlekit.inference.effects.delta_method import apply_delta_method
from mlekit.inference.effects.index_model import build_effects_frame
from mlekit.inference.fit_statistics import FitStatistics
from mlekit.inference.student import combine_dof
from mlekit.inference.wald import compute_wald_interval
from mlekit.progress import track_progress


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class CustomFit(Fit):
    """A Fit with its own copy of any `data`, from which it can predict."""

    data: Any = None

    def predict(
        self,
        mean: Callable[..., Any],
        new: Any = None,
        *,
        at: Any = None,
        level: float | None = None,
    ) -> Any:
        """`mean` at the estimates. It has the likelihood's arguments, and predicts each row.

        `new` takes the place of the fit's data; `at={"x": 2}` sets columns in every row. With a
        `level`, a frame gives each `prediction` its `std_error`, `lower` and `upper`.
        """
        if new is not None and isinstance(self.data, pd.DataFrame):
            new = to_frame(new, "The new data")
        elif isinstance(new, Mapping):
            new = {name: np.asarray(x) if isinstance(x, list) else x for name, x in new.items()}
        predictor, predictions = self._build_predictor(
            mean, self.data if new is None else copy_data(new)
        )
        predict = (
            predictor if at is None else CustomModelVariables(predictor, self.values, at).predict
        )
        if level is None:
            predictions.iloc[:] = predict(self.values)
            return predictions
        values, std_errors, dof = self._apply_delta_method(lambda x: predict(x).ravel())
        interval = compute_wald_interval(values, std_errors, level, dof)
        row_labels = (
            predictions.index
            if predictions.ndim == 1
            else pd.MultiIndex.from_product(predictions.axes)
        )
        return pd.DataFrame({"prediction": values, "std_error": std_errors} | interval, row_labels)

    def marginal_effects(
        self, mean: Callable[..., Any], *, at: Any = None, level: float | None = None
    ) -> pd.DataFrame:
        """The average effect on `mean` of each column of the data, with its standard error.

        `mean` has the likelihood's arguments and returns a prediction for each row, or a column of
        them for each outcome. A continuous variable gets the average derivative; a category, or a
        variable that is 0 or 1, the average change from its base level.

        `at={"x": 2}` first sets columns in every row. A `level` adds `lower` and `upper`.
        """
        predictor, predictions = self._build_predictor(mean, self.data)
        variables, options = (
            CustomModelVariables(predictor, self.values, at),
            self.covariance_estimate.options,
        )
        effects, totals = list(variables.iter_effects()), options.sample.totals
        if not effects or (totals is not None and len(totals) != len(predictions)):
            raise ValueError(
                f"mean must predict each row of the data from its columns, but it returns "
                f"{len(predictions):,} values that no column moves. It must use its argument data, "
                "and "
                f"not a variable from outside. {' '.join(variables.notes)}".strip()
            )
        is_finite = (
            np.isfinite(variables.predict(self.values)).reshape(len(predictions), -1).all(axis=1)
        )
        w = np.where(is_finite, 1.0 if totals is None else totals, 0.0)
        if not (is_used := w > 0).any():
            raise ValueError("mean is not a finite number in any row.")
        notes = [*variables.variables.notes, *variables.notes]
        if not is_finite.all():
            notes.append(f"{(~is_finite).sum():,} rows have no prediction, and are left out.")

        def compute_average(effect: Effect, x: Array) -> Array:
            return np.atleast_1d(w[is_used] @ effect(x)[is_used] / w.sum())

        results = [
            self._apply_delta_method(partial(compute_average, effect))
            for _, effect in track_progress(effects, "Effects")
        ]
        values, std_errors, dof = map(np.concatenate, zip(*results))
        outcomes = (
            [""] if predictions.ndim == 1 else [f" on {outcome}" for outcome in predictions.columns]
        )
        labels = [f"{label}{outcome}" for label, _ in effects for outcome in outcomes]
        return build_effects_frame(
            self, options.type.value, labels, values, std_errors, dof, level, notes
        )

    def _apply_delta_method(self, function: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        """Return the values of `function`, their standard errors and their degrees of freedom."""
        values, std_errors = apply_delta_method(function, self.values, self.covariance)
        dof = self.dof
        if isinstance(dof, np.ndarray):
            dof = combine_dof(dof, self._linearize_function(function)[1], self.covariance)
        return values, std_errors, np.broadcast_to(dof, len(values))

    def _build_predictor(self, mean: Any, data: Any) -> tuple[Predictor, Any]:
        """The function, and its predictions at the estimates as a Series or a frame."""
        if not callable(mean):
            raise TypeError(
                "The first argument must be a function that has the likelihood's arguments and "
                f"returns a prediction for each row, not a {type(mean).__name__}."
            )
        self.layout.validate_signature(mean := drop_unused_parameters(mean, self.layout), data)
        predictor = Predictor(mean, self.layout, data)
        result = predictor.evaluate_raw(self.values, {})
        values = to_finite_floats(result, "The result of mean", allow_missing=True)
        if values.ndim > 2:
            raise ValueError(
                f"mean must return a prediction for each row, not shape {values.shape}."
            )
        values = np.array(values, ndmin=1)
        row_labels = get_row_labels(result)
        row_labels = (
            find_row_labels(get_data_variables(data), len(values))
            if row_labels is None
            else row_labels
        )
        if values.ndim == 1:
            return predictor, pd.Series(values, row_labels, name="prediction")
        return predictor, pd.DataFrame(values, row_labels, getattr(result, "columns", None))

    def _compute_statistics(self) -> FitStatistics:
        sample = self.problem.sample
        columns = iter_numeric_columns(get_data_variables(self.data), sample.rows)
        return super()._compute_statistics().with_columns(columns, sample)
