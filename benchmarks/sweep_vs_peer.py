"""Time a whole 100-fit Cora sweep, start-up included, against stock PyG in Ray Tune with its MLflow callback.

python benchmarks/sweep_vs_peer.py [--epochs 500] [--peer-rounds 2]

The peer runs only a few fits on each core. Its time in Tune is scaled to 100 fits, and its start-up counts
once. It reports once per fit, which is cheaper than the tutorials' once per epoch.
"""

import os
import subprocess
import sys
from argparse import SUPPRESS, ArgumentParser
from time import perf_counter
from typing import Any

from sweep_utilisation import timed_sweep

from nodecwr.experiment.executors.resources import Resources, this_machine

NUM_FITS = 100


def peer_trial(config: dict[str, Any], graph: Any, task: Any) -> dict[str, float]:
    """Train stock PyG with one seed, as a trial of Ray Tune."""
    import torch
    from peers import stock_epoch

    from nodecwr.learners import learner_from_keys

    torch.manual_seed(config["seed"])
    epoch = stock_epoch(graph, learner_from_keys({"objective": "cost", "objective.cost": 0.5}), task)
    return {"val_objective": min(epoch() for _ in range(config["epochs"]))}


def peer_sweep(fits: int, epochs: int) -> float:
    """Run the peer with a trial for each fit, and return the seconds spent in Tune."""
    from nodecwr.data.encoding import Encoding
    from nodecwr.data.load import load_graph
    from nodecwr.data.splits import SplitConfig, make_split
    from nodecwr.experiment.executors.ray_settings import private_ray
    from nodecwr.experiment.executors.scratch import marks, scratch_folder
    from nodecwr.tracking.store import QUIET

    cora = load_graph("cora")
    task = make_split(cora, SplitConfig(), seed=0).task
    with scratch_folder() as scratch:
        environment, options = private_ray(scratch, Resources(), [])
        os.environ.update(QUIET | environment | marks(scratch) | {"TUNE_MAX_PENDING_TRIALS_PG": "auto"})
        # These read the environment as they are imported.
        import mlflow
        import ray
        from ray import tune
        from ray.air.integrations.mlflow import MLflowLoggerCallback

        ray.init(**options, log_to_driver=False)
        uri = f"sqlite:///{scratch}/mlflow.db"
        mlflow.MlflowClient(uri).create_experiment("peer", artifact_location=str(scratch / "artifacts"))
        tuner = tune.Tuner(
            tune.with_parameters(peer_trial, graph=Encoding.fit(cora).apply(cora), task=task),
            param_space={"seed": tune.grid_search(list(range(fits))), "epochs": epochs},
            run_config=tune.RunConfig(
                storage_path=str(scratch), verbose=0, callbacks=[MLflowLoggerCallback(uri, experiment_name="peer")]
            ),
        )
        started = perf_counter()
        results = tuner.fit()
        assert not results.errors, results.errors[0]
        seconds = perf_counter() - started
        ray.shutdown()
        return seconds


def main() -> None:
    """Time our sweep, and then the peer's in a new process, so that its start-up can be timed too."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=500)
    parser.add_argument("--peer-rounds", type=int, default=2, help="the peer's fits on each core")
    parser.add_argument("--as-peer", action="store_true", help=SUPPRESS)
    options = parser.parse_args()
    cores = int(this_machine()["CPU"])
    peer_fits = cores * options.peer_rounds
    if options.as_peer:
        print(peer_sweep(peer_fits, options.epochs))
        return

    our_seconds, fits = timed_sweep(f"max_epochs={options.epochs}", f"patience={options.epochs}")
    assert list(fits["epochs"]) == [options.epochs] * NUM_FITS
    started = perf_counter()
    output = subprocess.run([sys.executable, *sys.argv, "--as-peer"], check=True, stdout=subprocess.PIPE).stdout
    tune_seconds = float(output.split()[-1])
    start_up = perf_counter() - started - tune_seconds
    peer_seconds = start_up + tune_seconds * NUM_FITS / peer_fits
    print(f"{NUM_FITS} fits of {options.epochs} epochs on Cora, {cores} cores")
    print(f"nodecwr    {our_seconds:7.1f} s, of which training {fits['seconds'].sum() / cores:.1f} s")
    measured = f"{start_up:.1f} s of start-up and {peer_fits} fits in {tune_seconds:.1f} s"
    print(f"stock PyG  {peer_seconds:7.1f} s, from {measured}")
    print(f"ratio      {peer_seconds / our_seconds:7.1f}x")


if __name__ == "__main__":
    main()
