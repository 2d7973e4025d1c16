"""The covariance of a user's likelihood, which is valid even if that is a rescaled sum."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from mlekit.arrays import Array
from mlekit.core.criterion import FunctionCriterion
from mlekit.core.diagnosis.status import Status
from mlekit.core.multistart import LocalOptimum
from mlekit.core.problem import Problem
from mlekit.core.validation.mean_detection import validate_precision
from mlekit.core.validation.partition import BlockContributions, find_row_structure
from mlekit.core.validation.summands import recover_contributions
from mlekit.data.sample import Sample
from mlekit.display.notes import NoteCode
from mlekit.estimators.custom_model import CustomModel
from mlekit.inference.covariance import CovarianceOptions
from mlekit.inference.covariance_estimate import CovarianceEstimate, compute_covariance
from mlekit.inference.information import check_information_equality

# A partition costs a call for each block. The first number of blocks reveals a wrong scale; the
# second gives the sandwich to about 2%.
SCREENING_BLOCK_COUNT, MAX_BLOCK_COUNT = 128, 2000


@dataclass(frozen=True, eq=False)
class RecoveredCriterion(FunctionCriterion):
    """Searches use the user's own sum, and scores use the slower recovered contributions."""

    summed_function: Callable[[Array], Any] = field(kw_only=True)

    @property
    def evaluate_contributions(self) -> Callable[[Array], Any]:  # type: ignore[override]
        return self.summed_function if self.weights is None else super().evaluate_contributions


class RowProblem(NamedTuple):
    """A problem, and its number of observations if its rows are recovered from a sum."""

    problem: Problem
    observation_count: int | None = None


def compute_valid_covariance(
    model: CustomModel, problem: Problem, optimum: LocalOptimum, options: CovarianceOptions
) -> tuple[CovarianceEstimate, RowProblem]:
    """Return the covariance and its problem: of the contributions, if a sum needs the sandwich."""
    rows, find_counts = RowProblem(problem), model.find_count_multiplier
    if not problem.criterion.has_scores and optimum.status == Status.OK:
        # An explicit covariance needs only the test, for its note.
        block_count = MAX_BLOCK_COUNT if options.is_automatic else SCREENING_BLOCK_COUNT
        rows = _build_row_problem(model, problem, optimum, block_count)
        options = replace(options, sample=rows.problem.sample)
    covariance = compute_covariance(rows.problem, optimum, options, find_counts)
    if not (options.is_automatic or options.cluster_count or problem.sample.weights is not None):
        note = check_information_equality(
            rows.problem, optimum, covariance.bread_factor, find_counts
        )
        if note and (note.code == NoteCode.COUNT_MULTIPLIER or not options.is_robust):
            covariance = replace(covariance, notes=(*covariance.notes, note))
    return covariance, rows if covariance.options.is_robust else RowProblem(problem)


def _build_row_problem(
    model: CustomModel, problem: Problem, optimum: LocalOptimum, max_block_count: int
) -> RowProblem:
    """Return the problem of a sum's contributions if they can be found, and else `problem`."""
    objective, function = problem.build_objective(), model.user_function

    def build_problem(contributions: Callable[[Array], Array], count: int) -> Problem:
        criterion = RecoveredCriterion(contributions, summed_function=objective.function)
        return replace(problem, criterion=criterion, sample=Sample(count))

    if contributions := recover_contributions(objective, optimum):
        return RowProblem(build_problem(contributions, contributions(optimum.x).size))
    validate_precision(problem, optimum, model.probe, function.variables)
    if (structure := find_row_structure(function, objective, optimum)) is None:
        return RowProblem(problem)
    row_count = structure.row_count
    count = min(row_count, SCREENING_BLOCK_COUNT)
    blocks = build_problem(BlockContributions(function, structure, count), count)
    if not check_information_equality(blocks, optimum, optimum.inverse_hessian_factor):
        return RowProblem(problem)
    if count < (refined_count := min(row_count, max_block_count)):
        blocks = build_problem(
            BlockContributions(function, structure, refined_count), refined_count
        )
    return RowProblem(blocks, row_count)
