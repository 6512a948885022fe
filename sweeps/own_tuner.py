"""A Tuner of your own, with Optuna and ASHA: python sweeps/own_tuner.py [DATA] [TRIALS] [GPUS_PER_TRIAL]"""

import sys

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

import nodecwr


def search(data: str = "digits", trials: int | str = 20, gpus: float | str = 0) -> tune.ResultGrid:
    trainable = nodecwr.trainable(data, objective="cost", rescale=True, max_epochs=300)
    return tune.Tuner(
        tune.with_resources(trainable, {"cpu": 1, "gpu": float(gpus)}),
        param_space={"objective.cost": 0.3, "lr": tune.loguniform(1e-3, 3e-2), "smoothing": tune.uniform(0, 0.6)},
        tune_config=tune.TuneConfig(
            metric="val_risk",
            mode="min",
            num_samples=int(trials),
            search_alg=OptunaSearch(seed=0),
            scheduler=ASHAScheduler(time_attr="epoch", grace_period=30, max_t=301, reduction_factor=3),
            reuse_actors=True,  # or each trial imports torch again
        ),
    ).fit()


if __name__ == "__main__":
    best = search(*sys.argv[1:]).get_best_result()
    print(best.config, best.metrics["val_risk"])
