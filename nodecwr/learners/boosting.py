"""This module is the only caller of LightGBM. It trains one forest on a table, and knows nothing of graphs."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil
from types import ModuleType
from typing import Any

import numpy as np

from nodecwr.core.types import FloatArray, IntArray, Progress
from nodecwr.errors import NodecwrError

# LightGBM's threads meet at every split, so on a small table more of them mostly wait, and dozens make it many times
# slower. Fewer rows a thread would help only a lone forest on an idle machine. Set by judgement.
ROWS_PER_THREAD = 4_000

LabelledTable = tuple[FloatArray, IntArray]  # the rows (nodes, columns), and their labels


@dataclass(frozen=True)
class Boosted:
    """This is what one run of LightGBM gives."""

    dump: dict[str, Any]  # the trees up to the best round, from `Booster.dump_model`
    best_round: int  # 0 without validation rows
    curve: FloatArray  # (rounds, 2): the log-loss on the training and validation rows; empty without the latter


def boost(
    params: Mapping[str, Any],
    train: LabelledTable,
    val: LabelledTable | None,
    *,
    max_rounds: int,
    patience: int,
    threads: int,
    progress: Progress,
    weights: FloatArray | None = None,
) -> Boosted:
    """Train a forest with LightGBM's `params`, on at most `threads` threads, whose number changes no result.

    With validation rows, it stops `patience` rounds after their log-loss was lowest. `weights` are the training rows'.
    """
    lightgbm = _import_lightgbm()
    params = {
        **params,
        "num_threads": _lightgbm_threads(len(train[0]), threads),
        "deterministic": True,
        "force_col_wise": True,  # or LightGBM times two ways to build histograms, and its choice varies
        "verbosity": -1,
    }
    train_set = lightgbm.Dataset(*train, weight=weights)
    watched_sets = []
    history: dict[str, dict[str, list[float]]] = {}
    callbacks: list[Callable[..., None]] = [lambda state: progress((state.iteration + 1) / max_rounds)]
    if val is not None:
        watched_sets = [train_set, train_set.create_valid(*val)]
        callbacks.append(lightgbm.record_evaluation(history))
        callbacks.append(lightgbm.early_stopping(patience, verbose=False))
    booster = lightgbm.train(params, train_set, max_rounds, watched_sets, callbacks=callbacks)
    losses_by_set = [losses for metrics in history.values() for losses in metrics.values()]
    return Boosted(booster.dump_model(), booster.best_iteration, np.array(losses_by_set, np.float32).T)


def _lightgbm_threads(num_rows: int, available: int) -> int:
    """Return how many threads LightGBM gets.

    It keeps that number in one variable for the whole process, so forests that train side by side must agree on it.
    They have equal numbers of rows but not of columns, which is why only the rows count.
    """
    if sys.platform == "darwin":
        # There torch and LightGBM each load a copy of OpenMP, and LightGBM's worker threads crash the process
        # (pytorch/pytorch#191933, lightgbm-org/LightGBM#6595). With one thread it starts no worker.
        return 1
    return min(available, ceil(num_rows / ROWS_PER_THREAD))


def _import_lightgbm() -> ModuleType:
    """Import LightGBM, which is slow to import, and whose wheels for macOS and Linux leave OpenMP to the system."""
    try:
        import lightgbm
    except OSError as error:  # its shared library did not load
        raise NodecwrError.of(
            "lightgbm_cannot_load",
            "LightGBM, which trains the trees, could not load. It needs the OpenMP library: install that with "
            "`brew install libomp` on macOS, or `apt install libgomp1` on Debian and Ubuntu. A network, such as "
            "backbone=sage, trains without it. The system said: {cause}",
            cause=str(error),
        ) from error
    return lightgbm
