"""Exercises of lesson 20, Demand estimation."""

import numpy as np

from mlekit.arrays import Array
from mlekit.exercises.checker import Exercise, Question


def compute_mean_utilities(quantities: Array, market_size: float) -> Array:
    return np.log(quantities / (market_size - quantities.sum()))


inversion = Exercise(
    "From sales to utilities",
    compute_mean_utilities,
    hints=[
        "A share is a quantity divided by `market_size`. The outside good has what is left.",
        "The mean utility is the log of a cereal's share, less the log of the outside good's.",
    ],
    mistakes={
        lambda quantities, market_size: np.log(quantities / market_size): (
            "That is the log of the share. Subtract the log of the outside good's share."
        ),
        lambda quantities, market_size: np.log(quantities / (market_size - quantities)): (
            "1 − s is the share of everything else, rival cereals included. The outside good has "
            "one less the sum of all the cereals' shares."
        ),
        lambda quantities, market_size: np.log(quantities / quantities.sum()): (
            "Those are shares of the cereal sold, which leave nothing for the outside good. "
            "Divide by `market_size`."
        ),
    },
    cases=lambda: [(np.array([10.0, 45.0, 20.0]), 100.0), (np.array([3.0, 1.0]), 12.0)],
    lesson="Every mean utility depends on the market size, which is an assumption.",
    gives="the mean utility",
)


def predict_shares(m: Array, mu: Array, weights: Array) -> Array:
    numerators = np.exp(m[:, None] + mu)
    return numerators / (1 + numerators.sum(axis=0)) @ weights


def _drop_outside_good(m: Array, mu: Array, weights: Array) -> Array:
    numerators = np.exp(m[:, None] + mu)
    return numerators / numerators.sum(axis=0) @ weights


def _sum_over_consumers(m: Array, mu: Array, weights: Array) -> Array:
    numerators = np.exp(m[:, None] + mu)
    return numerators / (1 + numerators.sum(axis=1, keepdims=True)) @ weights


shares = Exercise(
    "The predicted shares",
    predict_shares,
    hints=[
        "`m[:, None] + mu` holds the utilities. Each column is one consumer's logit.",
        "Divide the exponentials by 1 plus their column's sum, and then multiply by `weights`.",
    ],
    mistakes={
        _drop_outside_good: "Your shares sum to one. Add the outside good's 1 to the denominator.",
        _sum_over_consumers: (
            "A consumer chooses among cereals, so her denominator adds up a column: `axis=0`."
        ),
        lambda m, mu, weights: predict_shares(m, (mu @ weights)[:, None], np.ones(1)): (
            "That is the choice of the average consumer. Average the probabilities, not the tastes."
        ),
        lambda m, mu, weights: predict_shares(m, mu, np.full(len(weights), 1 / len(weights))): (
            "The consumers are not equally common. Average their probabilities with `weights`."
        ),
    },
    cases=lambda: [
        (np.array([-1, 0.5]), np.array([[0.3, -1, 2], [1, 0.2, -0.6]]), np.array([0.5, 0.3, 0.2])),
        (np.array([0.2, -2, -1]), np.array([[1, -1], [0, 2], [-0.5, 0.4]]), np.array([0.1, 0.9])),
    ],
    lesson="With weights, the same function serves for lesson 15's quadrature.",
    gives="the share",
)


def compute_elasticities(alpha: float, prices: Array, shares: Array) -> Array:
    return alpha * (np.eye(len(shares)) - shares) * prices


elasticities = Exercise(
    "The logit's elasticities",
    compute_elasticities,
    hints=[
        "The elasticity is the derivative of log sⱼ with respect to pₖ, times pₖ.",
        "That derivative is α (1 − sₖ) if j = k, and −α sₖ otherwise.",
    ],
    mistakes={
        lambda alpha, prices, shares: compute_elasticities(alpha, prices, shares).T: (
            "That is the transpose. The price that rises belongs to the column."
        ),
        lambda alpha, prices, shares: alpha * (np.diag(shares) - np.outer(shares, shares)): (
            "Those are the derivatives. Multiply by the column's price, over the row's share."
        ),
        lambda alpha, prices, shares: alpha * (np.eye(len(shares)) - shares): (
            "That is the response to one dollar. For 1%, multiply by the price that rises."
        ),
        lambda alpha, prices, shares: np.diag(alpha * (1 - shares) * prices): (
            "The diagonal is right. But a rival gains when a price rises, so fill in the rest."
        ),
    },
    cases=lambda: [
        (-2.0, np.array([1.0, 2.5, 1.5]), np.array([0.1, 0.3, 0.2])),
        (-30.0, np.array([0.1, 0.15]), np.array([0.05, 0.4])),
    ],
    lesson="One parameter and the shares fix the whole matrix, whatever the products are like.",
    gives="the elasticity",
)


def compute_diversion(D: Array, j: int) -> Array:
    ratios = -D[:, j] / D[j, j]
    ratios[j] = D[:, j].sum() / D[j, j]  # the lost sales that no cereal gains
    return ratios


diversion = Exercise(
    "Who gains the lost sales?",
    compute_diversion,
    hints=[
        "Column j holds each share's response to the price of j, and −D[j, j] is the loss.",
        "Divide each rival's gain by that loss. The outside good gets the rest, so all sum to one.",
    ],
    mistakes={
        lambda D, j: compute_diversion(D.T, j): (
            "Row j is the response of one share to every price. You need column j."
        ),
        lambda D, j: -D[:, j] / D[j, j]: (
            "The rivals are right, but entry j is −1. Put there the part that no rival gains."
        ),
        lambda D, j: np.where(np.arange(len(D)) == j, 0, -D[:, j] / D[j, j]): (
            "The rivals are right. Entry j should hold the outside good's ratio, which is the rest."
        ),
    },
    cases=lambda: [
        (np.array([[-4, 1, 0.5], [2, -5, 0.3], [0.4, 1.5, -2]]), 1),
        (np.array([[-3.0, 0.5], [1.2, -2.0]]), 0),
    ],
    lesson="Diversion to a partner, times its margin, is the merged firm's gain from a price rise.",
    gives="the diversion ratio",
)


instrument = Question(
    "Choose an instrument",
    options={
        "a": "That is a Hausman instrument. A national campaign raises ξ in Boston and prices "
        "everywhere, so here it is correlated with the error term.",
        "b": "The product effects absorb all that never changes, so nothing is left to move price.",
        "c": "When a cereal's ξ rises, its rivals lose sales. Their shares are outcomes, and are "
        "as endogenous as the price.",
        "d": "It shifts costs, differs across cereals, cities and quarters, and has no evident "
        "link with advertising. You would still check its first-stage F.",
    },
    right="d",
    hints=["It must vary within a cereal, and must not respond to a campaign."],
)
