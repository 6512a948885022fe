"""LightGBM on neighbourhood features, as a practitioner would write it. Nothing here calls nodecwr's learners.

The table has a node's columns, with words reduced to 48 components; their mean and maximum over neighbours and their
mean at two hops; the degree; the classes' shares of the known labels at up to three hops; and, given words, a logistic
regression's probabilities. A labelled row gets the last two with its own tenth of the labels hidden. Five folds give
the stopping points and the temperature, and their mean gives the answer.
"""

import lightgbm
import numpy as np
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array, diags_array
from scipy.special import log_softmax, softmax
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold

from nodecwr.core.arrays import GraphArrays
from nodecwr.core.types import Labelled

SETTINGS = {
    "objective": "multiclass",
    "num_leaves": 15,
    "learning_rate": 0.06,
    "feature_fraction": 0.3,
    "verbosity": -1,
}
WORDS_FROM = 100  # columns


def neighbourhood_table(graph: GraphArrays, known: Labelled, classes: int) -> np.ndarray:
    sources, targets = graph.edge_index
    links = (csr_array((sources != targets, (targets, sources)), (graph.num_nodes,) * 2) > 0).astype(np.float32)
    degrees, has_words = links.sum(1), graph.x.shape[1] >= WORDS_FROM
    mean = diags_array(1 / degrees.clip(1)) @ links
    own = TruncatedSVD(48, random_state=0).fit_transform(graph.x) if has_words else csr_array(graph.x).toarray()
    highest = [own[row].max(0) if len(row) else own[0] * np.nan for row in np.split(links.indices, links.indptr[1:-1])]

    def from_labels(shown: Labelled) -> np.ndarray:
        votes, columns = np.zeros((graph.num_nodes, classes)), []
        votes[shown.nodes, shown.labels] = 1
        for _ in range(3):
            votes = mean @ votes
            columns.append(votes / (votes.sum(1, keepdims=True) + 1e-9))
        if has_words:
            regression, chances = LogisticRegression(C=10, max_iter=300), np.zeros_like(votes)
            regression.fit(graph.x[shown.nodes], shown.labels)
            chances[:, regression.classes_] = regression.predict_proba(graph.x)
            columns.append(chances)
        return np.hstack(columns)

    labelled = from_labels(known)
    for shown, hidden in KFold(10).split(known.nodes):
        labelled[known.nodes[hidden]] = from_labels(known[shown])[known.nodes[hidden]]
    return np.hstack([own, mean @ own, highest, mean @ (mean @ own), degrees[:, None], labelled])


def boosted_probabilities(graph: GraphArrays, known: Labelled, classes: int, seed: int) -> np.ndarray:
    """Of every node. `known` is in random order."""
    table, settings = neighbourhood_table(graph, known, classes), SETTINGS | {"num_class": classes, "seed": seed}
    logits, left_out = 0, np.zeros((len(known.nodes), classes))
    for train, val in KFold(5).split(known.nodes):
        data = [lightgbm.Dataset(table[known.nodes[rows]], known.labels[rows]) for rows in (train, val)]
        booster = lightgbm.train(
            settings, data[0], 1000, data[1:], callbacks=[lightgbm.early_stopping(30, verbose=False)]
        )
        own = booster.predict(table, raw_score=True)
        logits, left_out[val] = logits + own / 5, own[known.nodes[val]]

    def log_loss(temperature: float) -> float:
        return -log_softmax(left_out / temperature, 1)[np.arange(len(left_out)), known.labels].mean()

    return softmax(logits / minimize_scalar(log_loss, bounds=(0.05, 20)).x, 1)
