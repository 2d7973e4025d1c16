"""What every optimiser returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from mlekit.arrays import Array
from mlekit.display.table import Summary
from mlekit.optimize.objective import Calls

Rule = Literal[
    "converged", "target", "stalled", "iterations", "evaluations", "time", "callback", "interrupt"
]


class Step(NamedTuple):
    """The best point after one iteration. The first step of a search is its start."""

    x: Array
    value: float
    # The value that the stopping rule tests, such as the Newton decrement.
    criterion: float = np.nan
    population: Array | None = None
    evaluations: int = 0
    seconds: float = 0.0
    algorithm: str = ""  # for display: the name of the one that took this step


class Stop(NamedTuple):
    """The rule that ended a search, and a message for display."""

    rule: Rule
    message: str


@dataclass(frozen=True, repr=False, eq=False)
class Search:
    """The result of an optimiser: its best point, stopping rule and iterations.

    Attributes
    ----------
    method : str
        The method that was requested.
    steps : tuple of Step
        The start, and the best point after each iteration.
    stop : Stop
        The `rule` that ended the search, and a `message`.
    calls : Calls
        The numbers of `function`, `gradient` and `hessian` evaluations.
    """

    method: str
    steps: tuple[Step, ...]
    stop: Stop
    calls: Calls = field(default_factory=Calls)
    names: tuple[str, ...] | None = None
    state: Any = None  # the settings and memory from which `minimize` resumes

    @property
    def x(self) -> Array:
        """The best point."""
        return self.steps[-1].x

    @property
    def value(self) -> float:
        """The function's value at the best point."""
        return self.steps[-1].value

    @property
    def converged(self) -> bool:
        return self.stop.rule in ("converged", "target")

    @property
    def algorithm(self) -> str:
        """The algorithms that took the steps, in order."""
        names = dict.fromkeys(step.algorithm for step in self.steps if step.algorithm)
        return ", then ".join(names) or self.method

    @property
    def message(self) -> str:
        return self.stop.message

    @property
    def iterations(self) -> int:
        return len(self.steps) - 1

    @property
    def evaluations(self) -> int:
        return self.calls.function

    @cached_property
    def path(self) -> pd.DataFrame:
        """The best point after each iteration, a column for each coordinate."""
        names = self.names or [f"x[{j}]" for j in range(len(self.x))]
        points = np.array([step.x for step in self.steps])
        return pd.DataFrame(points, columns=list(names)).rename_axis("iteration")

    @cached_property
    def trace(self) -> pd.DataFrame:
        """A row for each iteration: value, stopping criterion, evaluations so far, and point."""
        columns = ["value", "criterion", "evaluations"]
        record = pd.DataFrame({c: [getattr(step, c) for step in self.steps] for c in columns})
        return pd.concat([record, self.path], axis=1).rename_axis("iteration")

    @property
    def populations(self) -> dict[int, Array]:
        """An evolution's members, a row each, by iteration."""
        steps = enumerate(self.steps)
        return {i: step.population for i, step in steps if step.population is not None}

    def report(self) -> Summary:
        """Return the convergence report."""

        def format_point(x: Array) -> str:
            shown = [f"{value:z.6g}" for value in x[:8]]
            return ", ".join([*shown, "…"] if len(x) > 8 else shown)

        fields = {
            "Algorithm": self.algorithm,
            "Start": format_point(self.steps[0].x),
            "Optimum" if self.converged else "Last point": format_point(self.x),
            "Value": f"{self.value:z.8g}",
            "Iterations": str(self.iterations),
            "Stopped because": self.message,
            "Function calls": str(self.calls.function),
            "Gradient calls": str(self.calls.gradient),
            "Hessian calls": str(self.calls.hessian),
        }
        return Summary("Converged" if self.converged else "Not converged", header_fields=fields)

    def __repr__(self) -> str:
        return repr(self.report())

    def _repr_html_(self) -> str:
        return self.report()._repr_html_()


def concatenate_searches(earlier: Search, later: Search) -> Search:
    """Join two searches, of which `later` started from a point no worse than `earlier.x`."""
    seconds = earlier.steps[-1].seconds
    steps = (step._replace(seconds=step.seconds + seconds) for step in later.steps)
    return replace(later, steps=(*earlier.steps, *steps))
