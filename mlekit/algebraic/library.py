"""Run the Ipopt library that CasADi ships, on functions written in Python."""

import io
import itertools
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

import casadi
import numpy as np
from scipy import sparse

from mlekit.algebraic.options import IpoptLog, IpoptResult, check_option_errors, prepare_options
from mlekit.algebraic.status import parse_status
from mlekit.arrays import Array
from mlekit.progress import track_progress

_LIBRARY_LOCK = threading.RLock()  # Ipopt's linear solver, MUMPS, is not thread-safe


@dataclass(frozen=True)
class NonlinearProgram:
    """Minimize f(x) with x within `bounds`, and c(x) within `constraint_bounds`.

    `compute_jacobian(x)` and `compute_hessian(x, objective_weight, multipliers)` return the
    entries of their patterns in column order. The Hessian is the Lagrangian's upper triangle.
    """

    start: Array
    bounds: tuple[Array, Array]
    constraint_bounds: tuple[Array, Array]
    compute_objective: Callable[[Array], Any]
    compute_gradient: Callable[[Array], Array]
    compute_constraints: Callable[[Array], Array]
    compute_jacobian: Callable[[Array], Array]
    compute_hessian: Callable[[Array, Array, Array], Array]
    jacobian_pattern: sparse.csc_array
    hessian_pattern: sparse.csc_array


def solve_with_library(
    nlp: NonlinearProgram,
    options: Mapping[str, Any],
    tee: bool = False,
    callback: Callable[[Array], object] | None = None,
) -> IpoptResult:
    """Solve `nlp`, passing each iterate to `callback`. Any exception in Python is re-raised."""
    errors: list[BaseException] = []
    log = IpoptLog(sys.stdout if tee else None)
    iterations = track_progress(itertools.count(), "Ipopt iterations")

    def compute_gradient(x: Array) -> Array:
        """Ipopt requests the gradient once for each iterate that it accepts."""
        with _capture_thread_output(streams):
            next(iterations)
            if callback is not None:
                callback(x)
        return nlp.compute_gradient(x)

    sizes = len(nlp.start), 0, 1, nlp.jacobian_pattern.shape[0]
    x, parameters, weight, multipliers = (casadi.MX.sym("input", size) for size in sizes)
    callbacks = [
        _Callback(nlp.compute_objective, [x], weight.sparsity(), errors),
        _Callback(nlp.compute_constraints, [x], multipliers.sparsity(), errors),
        _Callback(compute_gradient, [x], x.sparsity(), errors),
        _Callback(nlp.compute_jacobian, [x], _to_sparsity(nlp.jacobian_pattern), errors),
        _Callback(
            nlp.compute_hessian, [x, weight, multipliers], _to_sparsity(nlp.hessian_pattern), errors
        ),
    ]
    f, g, gradient, jacobian, hessian = (function(*function.inputs) for function in callbacks)
    settings: dict[str, Any] = {
        "ipopt": {
            "option_file_name": "",
            "print_level": 5 if tee else 3,
            **prepare_options(options),
        },
        "grad_f": casadi.Function("gradient", [x, parameters], [f, gradient]),
        "jac_g": casadi.Function("jacobian", [x, parameters], [g, jacobian]),
        "hess_lag": casadi.Function("hessian", [x, parameters, weight, multipliers], [hessian]),
        "no_nlp_grad": True,
        **dict.fromkeys(["print_time", "show_eval_warnings", "calc_lam_p"], False),
    }
    bounds = dict(zip(["lbx", "ubx", "lbg", "ubg"], [*nlp.bounds, *nlp.constraint_bounds]))
    with _LIBRARY_LOCK, closing(iterations), _capture_interrupts(errors):
        streams = {"stdout": sys.stdout, "stderr": sys.stderr}
        with _capture_thread_output({"stdout": log, "stderr": io.StringIO()}):
            try:
                solver = casadi.nlpsol("solver", "ipopt", {"x": x, "f": f, "g": g}, settings)
                result = solver(x0=nlp.start, **bounds)
            except RuntimeError as error:
                check_option_errors(options, log.getvalue() + str(error))
                raise
    if errors:
        raise errors[0]
    check_option_errors(options, log.getvalue())
    solution, duals, bound_duals = (result[key].full().ravel() for key in ("x", "lam_g", "lam_x"))
    status = parse_status(solver.stats()["return_status"])
    return IpoptResult(status, solution, -duals, -bound_duals)


def _to_sparsity(pattern: sparse.csc_array) -> Any:
    row_count, column_count = map(int, pattern.shape)
    offsets: list[int] = pattern.indptr.tolist()
    rows: list[int] = pattern.indices.tolist()
    return casadi.Sparsity(row_count, column_count, offsets, rows)


class _Callback(casadi.Callback):
    """A Python function for CasADi. C++ would discard its exception, so `errors` collects it.

    After an error every callback returns NaN, which makes Ipopt stop.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        inputs: Sequence[Any],
        sparsity: Any,
        errors: list[BaseException],
    ) -> None:
        super().__init__()
        self.function, self.inputs, self.sparsity, self.errors = function, inputs, sparsity, errors
        self.construct("callback", {})

    def get_n_in(self) -> int:
        return len(self.inputs)

    def get_sparsity_in(self, index: int) -> Any:
        return self.inputs[index].sparsity()

    def get_sparsity_out(self, index: int) -> Any:
        return self.sparsity

    def has_eval_buffer(self) -> bool:
        return True

    def eval_buffer(self, arguments: Any, results: Any) -> int:
        if results[0]:
            output = np.frombuffer(results[0])
            output[:] = np.nan
            try:
                if not self.errors:
                    output[:] = self.function(*(np.frombuffer(a or b"").copy() for a in arguments))
            except BaseException as error:
                self.errors.append(error)
        return 0


@contextmanager
def _capture_interrupts(errors: list[BaseException]) -> Iterator[None]:
    """Append Ctrl-C to `errors`. Raised inside CasADi, it would become a SystemError."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    handler = signal.signal(signal.SIGINT, lambda *_: errors.append(KeyboardInterrupt()))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)


@contextmanager
def _capture_thread_output(targets: Mapping[str, Any]) -> Iterator[None]:
    """Send this thread's writes on each named stream of `sys` to its target."""
    originals = {name: getattr(sys, name) for name in targets}
    for name, target in targets.items():
        setattr(sys, name, _ThreadStream(target, originals[name]))
    try:
        yield
    finally:
        for name, stream in originals.items():
            setattr(sys, name, stream)


class _ThreadStream:
    """Acts as `target` in the thread that created it, and as `default` in the others."""

    def __init__(self, target: Any, default: Any) -> None:
        self.target, self.default, self.thread_id = target, default, threading.get_ident()

    def __getattr__(self, name: str) -> Any:
        is_owner = threading.get_ident() == self.thread_id
        return getattr(self.target if is_owner else self.default, name)
