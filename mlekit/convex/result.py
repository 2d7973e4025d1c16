"""The results of `convex_fit`."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from mlekit.display import convex_plots
from mlekit.display.table import Summary, SummaryMixin, Table, format_number
from mlekit.errors import format_list, format_suggestion
from mlekit.optimize.search import Search

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_WEIGHTS_SHOWN = 20


class ConvexMethod(StrEnum):
    EXACT = "exact"
    FRANK_WOLFE = "frank-wolfe"
    AWAY_STEP = "away-step"


@dataclass(frozen=True, repr=False, eq=False)
class ConvexFit(SummaryMixin):
    """The convex combination of the columns of A that is closest to b.

    Attributes
    ----------
    weights, fitted : ndarray or Series
        x and Ax; Series if A is a DataFrame.
    rss, objective, duality_gap : float
        |Ax - b|^2; that plus lam |x|^2; an upper bound on `objective` minus its minimum.
    unique : bool
        Whether the minimiser is unique.
    lam : float
        The penalty.
    cv : Series or None
        The cross-validation loss by penalty.
    search : Search
        The iterations. Their `criterion` is the duality gap.
    faint_rows : list
        The rows of A - b whose magnitude is negligible relative to the largest.
    cv_interrupted : bool
        Whether an interrupt ended cross-validation early.
    """

    weights: Any
    fitted: Any
    rss: float
    objective: float
    duality_gap: float
    unique: bool
    lam: float
    cv: pd.Series | None
    search: Search
    faint_rows: Sequence[Hashable] = ()
    cv_interrupted: bool = False

    @property
    def converged(self) -> bool:
        return self.search.converged

    @property
    def iterations(self) -> int:
        return self.search.iterations

    @property
    def lam_on_edge(self) -> bool:
        """Whether lam is the largest or smallest tried, so that a better one may lie beyond."""
        if self.cv is None or len(self.cv) == 1 or self.lam == 0:
            return False
        return self.lam in (self.cv.index.min(), self.cv.index.max())

    @property
    def notes(self) -> list[str]:
        """The caveats printed under the summary."""
        notes = []
        if not self.converged:
            notes.append(
                f"Not converged: {self.search.message}. The objective may still be above its "
                'minimum by as much as the duality gap. Use method="exact", or raise max_iter.'
            )
        if not self.unique:
            notes.append(
                "The weights are not unique: others fit equally well, as happens when the target "
                "is inside the hull or two columns are equal."
                + " These are the ones of smallest norm."
                * self.converged
            )
        if self.cv_interrupted:
            notes.append("Cross-validation was interrupted, so λ uses only its completed part.")
        if self.faint_rows:
            notes.append(
                f"In row {format_list(self.faint_rows)}, A - b is below 1e-9 of its largest "
                "element, so the fit may ignore the row. Standardise rows with different units."
            )
        if self.cv is not None and self.lam_on_edge:
            side = "smallest" if self.lam == self.cv.index.min() else "largest"
            notes.append(
                f"The loss is lowest at the {side} λ of the grid, so its minimum may be outside "
                "the grid. Pass a wider grid as lam."
            )
        return notes

    def summary(self) -> Summary:
        """Return the fit statistics and the nonzero weights."""
        # The gap of an exact solution is rounding error, which differs between processors.
        is_exact = self.search.method == ConvexMethod.EXACT
        header_fields = {
            "Method": self.search.method,
            "λ": f"{self.lam:.4g}" + ", by cross-validation" * (self.cv is not None),
            "Objective": f"{self.objective:.6g}",
            "Residual sum of squares": f"{self.rss:.6g}",
            "Duality gap": "0, up to rounding" if is_exact else f"{self.duality_gap:.3g}",
        }
        return Summary(
            "Convex fit", [build_weights_table(self.weights, "column")], header_fields, self.notes
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot the nonzero weights as bars."""
        return convex_plots.plot_weights(sort_nonzero_weights(self.weights), ax)

    def plot_cv(self, ax: Axes | None = None) -> Axes:
        """Plot the cross-validation loss against the penalty."""
        if self.cv is None:
            raise ValueError('lam was not chosen by cross-validation. Fit with lam="cv" or a grid.')
        return convex_plots.plot_loss(self.cv, self.lam, ax)

    def plot_search(self, ax: Axes | None = None) -> Axes:
        """Plot the duality gap by iteration."""
        if self.search.method == ConvexMethod.EXACT:
            raise ValueError('method="exact" records no steps. Fit with method="frank-wolfe".')
        gaps = [step.criterion for step in self.search.steps]
        return convex_plots.plot_duality_gap(gaps, self.search.method, ax)


@dataclass(frozen=True, repr=False, eq=False)
class ConvexFits(SummaryMixin):
    """A fit for each of several targets. `fits[target]` is one ConvexFit.

    `weights`, `fitted` and `cv` have a column for each target. `rss`, `objective`, `duality_gap`,
    `unique`, `lam`, `lam_on_edge`, `converged`, `iterations` and `search` have an entry for each.
    """

    fits: dict[Hashable, ConvexFit]
    labelled: bool

    def __getitem__(self, target: Hashable) -> ConvexFit:
        if not isinstance(target, Hashable) or target not in self.fits:
            raise KeyError(f"There is no target {target!r}. {format_suggestion(target, self.fits)}")
        return self.fits[target]

    def __iter__(self) -> Any:
        return iter(self.fits.values())

    def __len__(self) -> int:
        return len(self.fits)

    def _collect_columns(self, name: str) -> Any:
        table = pd.DataFrame({target: getattr(fit, name) for target, fit in self.fits.items()})
        return table if self.labelled else table.to_numpy()

    def _collect_entries(self, name: str) -> Any:
        entries = [getattr(fit, name) for fit in self]
        return (
            pd.Series(entries, list(self.fits), name=name) if self.labelled else np.array(entries)
        )

    weights = property(lambda self: self._collect_columns("weights"))
    fitted = property(lambda self: self._collect_columns("fitted"))
    rss = property(lambda self: self._collect_entries("rss"))
    objective = property(lambda self: self._collect_entries("objective"))
    duality_gap = property(lambda self: self._collect_entries("duality_gap"))
    unique = property(lambda self: self._collect_entries("unique"))
    lam = property(lambda self: self._collect_entries("lam"))
    lam_on_edge = property(lambda self: self._collect_entries("lam_on_edge"))
    converged = property(lambda self: self._collect_entries("converged"))
    iterations = property(lambda self: self._collect_entries("iterations"))
    search = property(lambda self: self._collect_entries("search"))

    @property
    def cv(self) -> pd.DataFrame | None:
        """The loss by penalty. It is NaN at a penalty that was tried only for other targets."""
        losses = {target: fit.cv for target, fit in self.fits.items() if fit.cv is not None}
        return pd.DataFrame(losses) if losses else None

    def summary(self) -> Summary:
        """A row for each target, with the column that has the most weight in its fit."""
        rows = []
        notes: dict[str, list[Hashable]] = {}
        for target, fit in self.fits.items():
            column, weight = next(iter(sort_nonzero_weights(fit.weights).items()))
            rows.append(
                [
                    str(target),
                    f"{fit.lam:.4g}",
                    f"{fit.rss:.6g}",
                    str(column),
                    format_number(weight),
                ]
            )
            for note in fit.notes:
                notes.setdefault(note, []).append(target)
        header = ["target", "λ", "residual sum of squares", "heaviest column", "its weight"]
        lines = [f"For {format_list(targets)}: {note}" for note, targets in notes.items()]
        return Summary("Convex fits", [Table(header, rows)], notes=lines)


def sort_nonzero_weights(weights: Any) -> pd.Series:
    """Return the nonzero `weights` in descending order; ties keep their order."""
    weights = pd.Series(weights)
    nonzero = weights[weights > 0]
    return nonzero.iloc[np.argsort(-nonzero.to_numpy().round(9), kind="stable")]


def build_weights_table(weights: Any, noun: str) -> Table:
    """Return a table of the largest `weights` and the sum of the others."""
    nonzero = sort_nonzero_weights(weights)
    rows = [
        [str(name), f"{weight:.4f}"] for name, weight in nonzero.iloc[:MAX_WEIGHTS_SHOWN].items()
    ]
    if omitted_count := len(weights) - len(rows):
        rows.append(
            [
                f"{omitted_count} other{'s' * (omitted_count > 1)}",
                f"{nonzero.iloc[MAX_WEIGHTS_SHOWN:].sum():.4f}",
            ]
        )
    return Table([noun, "weight"], rows)
