import numpy as np
import pyomo.environ as pyo
import pytest

import mlekit as mk

pytestmark = pytest.mark.ipopt


def build_quadratic(sense=pyo.minimize):
    """±((x − 3)² + (y − 3)² + (z − 3)²), with x + 0 <= 1, y <= 2 and z >= 5."""
    model = pyo.ConcreteModel()
    model.x, model.y, model.z = pyo.Var(), pyo.Var(bounds=(0, 2)), pyo.Var(bounds=(5, None))
    height = (model.x - 3) ** 2 + (model.y - 3) ** 2 + (model.z - 3) ** 2
    model.height = pyo.Objective(expr=height if sense == pyo.minimize else -height, sense=sense)
    model.limit = pyo.Constraint(expr=model.x <= 1)
    return model


@pytest.mark.parametrize(("sense", "sign"), [(pyo.minimize, 1), (pyo.maximize, -1)])
def test_point_and_duals(sense, sign, capfd):
    model = build_quadratic(sense)
    for name in ("dual", "ipopt_zL_out", "ipopt_zU_out"):
        model.add_component(name, pyo.Suffix(direction=pyo.Suffix.IMPORT))
    results = mk.ipopt(tol=1e-10).solve(model)
    pyo.assert_optimal_termination(results)
    np.testing.assert_allclose([model.x.value, model.y.value, model.z.value], [1, 2, 5], atol=1e-7)
    duals = [model.dual[model.limit], model.ipopt_zU_out[model.y], model.ipopt_zL_out[model.z]]
    np.testing.assert_allclose(duals, sign * np.array([-4, -2, 4]), atol=1e-6)
    assert capfd.readouterr() == ("", "")


def test_tee_prints_the_log(capsys):
    mk.ipopt().solve(build_quadratic(), tee=True)
    assert "EXIT: Optimal Solution Found" in capsys.readouterr().out


def test_a_stray_options_file_has_no_effect(tmp_path, monkeypatch):
    (tmp_path / "ipopt.opt").write_text("max_iter 0\n")
    monkeypatch.chdir(tmp_path)
    assert pyo.check_optimal_termination(mk.ipopt().solve(build_quadratic()))


def test_equations_with_no_objective():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(initialize=1)
    model.root = pyo.Constraint(expr=model.x**2 == 2)
    assert pyo.check_optimal_termination(mk.ipopt().solve(model))
    assert model.x.value == pytest.approx(2**0.5)


def make_solver_fail(model, condition):
    if condition == "infeasible":
        model.more = pyo.Constraint(expr=model.x >= 2)
    elif condition == "unbounded":
        model.height.sense = pyo.maximize
    elif condition == "error":
        model.height.expr = -pyo.log(model.x)
    elif condition == "invalidProblem":
        model.more = pyo.Constraint(range(5), rule=lambda m, i: m.x + i * m.y**2 == i)


@pytest.mark.parametrize(
    ("condition", "remedy"),
    [
        ("infeasible", "satisfies all the constraints"),
        ("unbounded", "sense=pyo.maximize"),
        ("error", "initialize="),
        ("invalidProblem", "more equality constraints"),
        ("maxIterations", "max_iter"),
    ],
)
def test_a_failure_says_why_and_keeps_the_point(condition, remedy, caplog, capfd):
    model = build_quadratic()
    make_solver_fail(model, condition)
    results = mk.ipopt().solve(
        model, options={"max_iter": 1} if condition == "maxIterations" else None
    )
    assert results.solver.termination_condition == condition
    assert not pyo.check_optimal_termination(results)
    assert remedy in results.solver.message and remedy in caplog.text
    assert condition in ("error", "invalidProblem") or model.z.value > 5
    assert capfd.readouterr().out == ""


def test_a_missing_linear_solver_is_named():
    with pytest.raises(ValueError, match="does not have the linear solver 'ma27'"):
        mk.ipopt(linear_solver="ma27", tol=1e-6).solve(build_quadratic())


@pytest.mark.parametrize("name", ["Hunan", "wage_inf", "σ model", "two\nlines"])
def test_any_name_for_the_model(name):
    model = build_quadratic()
    model.name = name
    assert pyo.check_optimal_termination(mk.ipopt().solve(model))


def test_options_and_output_under_a_directory_with_an_accent(tmp_path, monkeypatch):
    (directory := tmp_path / "José Núñez").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(directory))
    monkeypatch.chdir(directory)
    results = mk.ipopt(max_iter=1, output_file="my log.txt", file_print_level=5).solve(
        build_quadratic()
    )
    assert results.solver.termination_condition == "maxIterations"
    assert "Maximum Number of Iterations" in (directory / "my log.txt").read_text()


@pytest.mark.parametrize(
    "options", [{"tool": 1}, {"tol": -1}, {"tol": "small"}, {"sb": 1}], ids=str
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(ValueError, match=f"options {next(iter(options))}="):
        mk.ipopt(**options).solve(build_quadratic())


def test_options_as_people_type_them():
    solver = mk.ipopt(max_iter=1e3, tol=1, hessian_approximation="limited-memory")
    solver.options["tol"] = "1e-7"
    assert pyo.check_optimal_termination(solver.solve(build_quadratic()))


def test_models_that_ipopt_cannot_solve():
    with pytest.raises(TypeError, match="Pyomo model"):
        mk.ipopt().solve(lambda x: x)
    with pytest.raises(ValueError, match="create_instance"):
        mk.ipopt().solve(pyo.AbstractModel())
    with pytest.raises(ValueError, match="nothing to solve"):
        mk.ipopt().solve(pyo.ConcreteModel())
    model = build_quadratic()
    model.second = pyo.Objective(expr=model.x)
    with pytest.raises(ValueError, match="height and second"):
        mk.ipopt().solve(model)
    model = build_quadratic()
    model.y.domain = pyo.Integers
    with pytest.raises(ValueError, match="y must be integer"):
        mk.ipopt().solve(model)
    model = build_quadratic()
    model.height.expr += np.nan * model.x
    with pytest.raises(ValueError, match="NaN"):
        mk.ipopt().solve(model)


def test_a_constraint_on_fixed_variables_alone():
    model = build_quadratic()
    model.x.fix(0.5)
    model.same = pyo.Constraint(expr=2 * model.x == 1)
    assert pyo.check_optimal_termination(mk.ipopt().solve(model))
    model.x.fix(7)
    assert mk.ipopt().solve(model).solver.termination_condition == "infeasible"


def test_conditional_and_inverse_hyperbolic_functions():
    model = pyo.ConcreteModel()
    model.x = pyo.Var(initialize=-1)
    height = pyo.Expr_if(model.x >= 0, pyo.asinh(model.x), model.x)
    model.loss = pyo.Objective(expr=(height - 2) ** 2)
    pyo.assert_optimal_termination(mk.ipopt().solve(model))
    assert model.x.value == pytest.approx(np.sinh(2))


def test_scaling_factors_change_neither_point_nor_duals():
    model = build_quadratic()
    model.dual = pyo.Suffix(direction=pyo.Suffix.IMPORT)
    model.scaling_factor = pyo.Suffix(direction=pyo.Suffix.EXPORT)
    model.scaling_factor.update([(model.x, 100), (model.limit, 0.1), (model.height, 7)])
    pyo.assert_optimal_termination(mk.ipopt(tol=1e-10).solve(model))
    np.testing.assert_allclose([model.x.value, model.dual[model.limit]], [1, -4], rtol=1e-6)


def test_an_sos_constraint_is_rejected():
    model = build_quadratic()
    model.w = pyo.Var([1, 2], bounds=(0, 1))
    model.one_nonzero = pyo.SOSConstraint(var=model.w, sos=1)
    with pytest.raises(ValueError, match="one_nonzero"):
        mk.ipopt().solve(model)


def test_an_integer_outside_the_solved_block_is_rejected():
    model = pyo.ConcreteModel()
    model.count, model.part = pyo.Var(domain=pyo.Integers), pyo.Block()
    model.part.loss = pyo.Objective(expr=(model.count - 1.5) ** 2)
    with pytest.raises(ValueError, match="count"):
        mk.ipopt().solve(model.part)


@pytest.mark.parametrize("constrained", [False, True])
def test_a_long_objective(constrained):
    points = np.random.default_rng(0).normal([3, 4], size=(3000, 2))
    model = pyo.ConcreteModel()
    model.a, model.b = pyo.Var(initialize=1), pyo.Var(initialize=0)
    squares = sum((a - model.a) ** 2 + (b - model.b) ** 2 for a, b in points.tolist())
    model.fit = pyo.Objective(expr=-squares, sense=pyo.maximize)
    answer = points.mean(axis=0)
    if constrained:
        model.circle = pyo.Constraint(expr=model.a**2 + model.b**2 == 1)
        answer /= np.linalg.norm(answer)
    # So few iterations suffice only with the right Hessian.
    assert pyo.check_optimal_termination(mk.ipopt(max_iter=12 if constrained else 2).solve(model))
    np.testing.assert_allclose([model.a.value, model.b.value], answer, rtol=1e-7)
