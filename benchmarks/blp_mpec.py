"""BLP as MPEC on Nevo's cereal data: `fit_pyomo` against the bare solve of the `ipopt` program."""

import shutil
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyomo.environ as pyo

import mlekit as mk
from benchmarks.harness import Result, format_durations, measure_process_memory, time_call
from mlekit.arrays import Array

# Nevo's starting values, by characteristic and by the consumer's draw or demographic.
START = {
    ("constant", "nodes0"): 0.3302, ("prices", "nodes1"): 2.4526, ("sugar", "nodes2"): 0.0163,
    ("mushy", "nodes3"): 0.2441, ("constant", "income"): 5.4819, ("constant", "age"): 0.2037,
    ("prices", "income"): 15.8935, ("prices", "income_squared"): -1.2, ("prices", "child"): 2.6342,
    ("sugar", "income"): -0.2506, ("sugar", "age"): 0.0511, ("mushy", "income"): 1.265,
    ("mushy", "age"): -0.8091,
}  # fmt: skip
PYBLP_PRICE_ESTIMATE = -62.730, 14.803  # the coefficient and its standard error
CONTRACTION_STEPS = 300
MEMORY_SCRIPT = "from benchmarks.blp_mpec import *\nfit_model(*build_model()).summary()"


def run_benchmarks() -> Iterator[Result]:
    fits: list[Any] = []
    arguments = build_model()
    seconds = time_call(lambda: fits.append(fit_model(*arguments)))
    estimate = fits[0].params["alpha"], fits[0].std_errors["alpha"]
    np.testing.assert_allclose(estimate, PYBLP_PRICE_ESTIMATE, rtol=1e-3)
    if shutil.which("ipopt"):
        model, W = build_model()
        set_feasible_start(model)
        add_objective(model, W)
        peer_seconds = time_call(partial(pyo.SolverFactory("ipopt").solve, model))
        np.testing.assert_allclose(model.alpha.value, estimate[0], rtol=1e-3)
        detail = format_durations(seconds, peer_seconds)
        yield Result("fit over the program's solve", seconds / peer_seconds, 2, True, detail=detail)
    yield Result(
        "its table, with the check of identification", time_call(fits[0].summary), unit=" s"
    )
    yield Result("peak memory", measure_process_memory(MEMORY_SCRIPT) / 1e6, 1500, True, " MB")


def fit_model(model: Any, W: Array) -> Any:
    return mk.fit_pyomo(model, moments=model.moment, weighting=W)


def build_model() -> tuple[Any, Array]:
    """Return the model and W = (ZᵀZ)⁻¹. Each log-sum is a variable, which keeps it sparse."""
    products = mk.datasets.load("cereal_products").assign(constant=1.0)
    agents = mk.datasets.load("cereal_agents")
    Z = products.filter(like="demand_instruments")
    Z = (Z - Z.groupby(products.product_ids).transform("mean")).to_numpy()
    product, agent = products.to_dict("index"), agents.to_dict("index")
    offered, buyers = (table.groupby("market_ids").groups for table in (products, agents))
    brands = products.groupby("product_ids").groups
    outside = 1 - products.groupby("market_ids").shares.transform("sum")

    m = pyo.ConcreteModel()
    m.alpha, m.theta = pyo.Var(initialize=-30), pyo.Var(list(START), initialize=START)
    m.delta = pyo.Var(list(product), initialize=np.log(products.shares / outside).to_dict())
    m.log_sum, m.effect = pyo.Var(list(agent), initialize=0.5), pyo.Var(list(brands), initialize=0)
    theta = list(m.theta.items())

    def build_probability(i: int, j: int) -> Any:
        taste = sum(product[j][x] * agent[i][trait] * b for (x, trait), b in theta)
        return pyo.exp(m.delta[j] - m.log_sum[i] + taste)

    def build_adding_up(m: Any, i: int) -> Any:
        inside = sum(P[i, j] for j in offered[agent[i]["market_ids"]])
        return pyo.log(pyo.exp(-m.log_sum[i]) + inside) == 0

    def build_share(m: Any, j: int) -> Any:
        share = sum(agent[i]["weights"] * P[i, j] for i in buyers[product[j]["market_ids"]])
        return pyo.log(share) == np.log(product[j]["shares"])

    def build_xi(m: Any, j: int) -> Any:
        return m.delta[j] - m.alpha * product[j]["prices"] - m.effect[product[j]["product_ids"]]

    P = {(i, j): build_probability(i, j) for t in offered for i in buyers[t] for j in offered[t]}
    m.adding_up = pyo.Constraint(list(agent), rule=build_adding_up)
    m.share = pyo.Constraint(list(product), rule=build_share)
    m.xi = pyo.Expression(list(product), rule=build_xi)
    m.centred = pyo.Constraint(list(brands), rule=lambda m, b: sum(m.xi[j] for j in brands[b]) == 0)
    m.moment = pyo.Expression(
        list(product), range(Z.shape[1]), rule=lambda m, j, k: Z[j, k].item() * m.xi[j]
    )
    return m, np.linalg.inv(Z.T @ Z)


def add_objective(m: Any, W: Array) -> Any:
    """Add gᵀW g, with each moment's sum as a variable, so that the Hessian stays sparse."""
    indices = range(len(W))
    totals = [sum(m.moment[:, k]) for k in indices]
    m.g = pyo.Var(indices, initialize=lambda _, k: pyo.value(totals[k]))
    m.total = pyo.Constraint(indices, rule=lambda m, k: m.g[k] == totals[k])
    m.criterion = pyo.Objective(
        expr=sum(W[k, h].item() * m.g[k] * m.g[h] for k in indices for h in indices)
    )
    return m


def set_feasible_start(m: Any) -> None:
    """Solve the equalities by Berry's contraction. Without that, the program does not converge."""
    products = mk.datasets.load("cereal_products").assign(constant=1.0)
    agents = mk.datasets.load("cereal_agents")
    for market, offered in products.groupby("market_ids"):
        buyers = agents[agents.market_ids == market]
        taste = sum(b * np.outer(buyers[trait], offered[x]) for (x, trait), b in START.items())
        delta, weights, shares = (
            np.zeros(len(offered)),
            buyers.weights.to_numpy(),
            offered.shares.to_numpy(),
        )
        for _ in range(CONTRACTION_STEPS):
            log_sum = np.log1p(np.exp(delta + taste).sum(axis=1))
            delta += np.log(shares / (weights @ np.exp(delta + taste - log_sum[:, None])))
        m.delta.set_values(dict(zip(offered.index, delta.tolist())))
        m.log_sum.set_values(dict(zip(buyers.index, log_sum.tolist())))
    residuals = [m.delta[j].value for j in products.index] - m.alpha.value * products.prices
    m.effect.set_values(residuals.groupby(products.product_ids).mean().to_dict())
