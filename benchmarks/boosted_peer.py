"""This peer is LightGBM on neighbourhood features, as a practitioner would write it. It calls no learner of ours.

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

LIGHTGBM_SETTINGS = {
    "objective": "multiclass",
    "num_leaves": 15,
    "learning_rate": 0.06,
    "feature_fraction": 0.3,
    "verbosity": -1,
}
MAX_ROUNDS = 1000
PATIENCE = 30
NUM_FOLDS = 5
NUM_LABEL_FOLDS = 10
LABEL_HOPS = 3
MIN_WORD_COLUMNS = 100  # Features with this many columns are taken for a bag of words.
WORD_COMPONENTS = 48


def boosted_probabilities(graph: GraphArrays, known: Labelled, num_classes: int, seed: int) -> np.ndarray:
    """Return every node's class probabilities. `known` must be in random order, since the folds are not shuffled."""
    table = neighbourhood_table(graph, known, num_classes)
    settings = LIGHTGBM_SETTINGS | {"num_class": num_classes, "seed": seed}
    mean_logits = np.zeros((graph.num_nodes, num_classes))
    out_of_fold_logits = np.zeros((len(known.nodes), num_classes))
    for train, val in KFold(NUM_FOLDS).split(known.nodes):
        train_set = lightgbm.Dataset(table[known.nodes[train]], known.labels[train])
        val_set = lightgbm.Dataset(table[known.nodes[val]], known.labels[val])
        early_stopping = lightgbm.early_stopping(PATIENCE, verbose=False)
        booster = lightgbm.train(settings, train_set, MAX_ROUNDS, [val_set], callbacks=[early_stopping])
        logits = booster.predict(table, raw_score=True)
        mean_logits += logits / NUM_FOLDS
        out_of_fold_logits[val] = logits[known.nodes[val]]

    def log_loss(temperature: float) -> float:
        log_probabilities = log_softmax(out_of_fold_logits / temperature, axis=1)
        return -log_probabilities[np.arange(len(known.labels)), known.labels].mean()

    temperature = minimize_scalar(log_loss, bounds=(0.05, 20)).x
    return softmax(mean_logits / temperature, axis=1)


def neighbourhood_table(graph: GraphArrays, known: Labelled, num_classes: int) -> np.ndarray:
    """Return the table that the trees read, with a row for each node."""
    sources, targets = graph.edge_index
    edge_counts = csr_array((sources != targets, (targets, sources)), shape=(graph.num_nodes, graph.num_nodes))
    adjacency = (edge_counts > 0).astype(np.float32)
    degrees = adjacency.sum(axis=1)
    neighbour_mean = diags_array(1 / degrees.clip(min=1)) @ adjacency

    if _has_words(graph):
        x = TruncatedSVD(WORD_COMPONENTS, random_state=0).fit_transform(graph.x)
    else:
        x = csr_array(graph.x).toarray()
    one_hop_mean = neighbour_mean @ x
    two_hop_mean = neighbour_mean @ one_hop_mean
    no_maximum = np.full_like(x[0], np.nan)
    neighbours_by_node = np.split(adjacency.indices, adjacency.indptr[1:-1])
    one_hop_maximum = [x[nodes].max(axis=0) if len(nodes) else no_maximum for nodes in neighbours_by_node]

    label_features = _label_features(graph, neighbour_mean, known, num_classes)
    for shown, hidden in KFold(NUM_LABEL_FOLDS).split(known.nodes):
        hidden_nodes = known.nodes[hidden]
        label_features[hidden_nodes] = _label_features(graph, neighbour_mean, known[shown], num_classes)[hidden_nodes]
    return np.hstack([x, one_hop_mean, one_hop_maximum, two_hop_mean, degrees[:, None], label_features])


def _label_features(graph: GraphArrays, neighbour_mean: csr_array, shown: Labelled, num_classes: int) -> np.ndarray:
    votes = np.zeros((graph.num_nodes, num_classes))
    votes[shown.nodes, shown.labels] = 1
    columns = []
    for _ in range(LABEL_HOPS):
        votes = neighbour_mean @ votes
        columns.append(votes / (votes.sum(axis=1, keepdims=True) + 1e-9))
    if _has_words(graph):
        regression = LogisticRegression(C=10, max_iter=300).fit(graph.x[shown.nodes], shown.labels)
        probabilities = np.zeros_like(votes)
        probabilities[:, regression.classes_] = regression.predict_proba(graph.x)
        columns.append(probabilities)
    return np.hstack(columns)


def _has_words(graph: GraphArrays) -> bool:
    return graph.x.shape[1] >= MIN_WORD_COLUMNS
