"""Check that a GPU agrees with the CPU, then time it against stock PyG, alone and with four processes on the card.

python benchmarks/gpu.py [--device cuda]

It needs neither Ray, MLflow nor a download. `--device cpu` rehearses it with the torch ops on the CPU.
"""

from argparse import ArgumentParser
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from multiprocessing import get_context
from statistics import mean
from threading import Barrier

import numpy as np
from epochs import BACKBONES, LOSSES, OBJECTIVES, our_epoch, peer_epoch
from generated import Shape, generated_task
from peers import stock_epoch

from nodecwr.core import ops
from nodecwr.core.config import TrainConfig
from nodecwr.core.fitting import fit_seeds

SMALL = Shape(nodes=500, degree=6, features=80, classes=3, labelled=0.3)
LIKE_CORA = Shape(nodes=2_708, degree=4, features=1_433, classes=7, labelled=0.1, words=18)
LIKE_PUBMED = Shape(nodes=19_717, degree=4, features=500, classes=3, labelled=0.02, words=50)
TOLERANCE = 5e-3


def torch_ops(device: str) -> AbstractContextManager[None]:
    return ops.torch_form_on_cpu() if device == "cpu" else nullcontext()


def check(device: str) -> None:
    """Dropout masks are the same on every device, so whole learning curves must agree."""
    recipes = [
        {**keys, "objective": OBJECTIVES[turn % 3], "loss": LOSSES[turn % 4]} for turn, keys in enumerate(BACKBONES)
    ]
    for shape in SMALL, replace(SMALL, words=8):
        graph, task = generated_task(shape)
        tasks = [replace(task, seed=seed) for seed in range(3)]
        for keys in [*recipes, {"backbone": "appnp", "consistency": 1}]:
            config = TrainConfig.from_keys({**keys, "max_epochs": 40, "lr": 1e-3})
            on_cpu = fit_seeds(graph, config, tasks)
            with torch_ops(device):
                on_device = fit_seeds(graph, config, tasks, device=device)
                logits = on_cpu[0].model.scores(graph, device=device).logits
            for ours, theirs in zip(on_device, on_cpu, strict=True):
                np.testing.assert_allclose(ours.curve, theirs.curve, TOLERANCE, TOLERANCE, err_msg=str(keys))
            np.testing.assert_allclose(logits, on_cpu[0].model.scores(graph).logits, TOLERANCE, TOLERANCE)
    print(f"{device} agrees with the CPU")


def timed(shape: Shape, device: str, epochs: int, barrier: Barrier) -> tuple[float, float]:
    graph, task = generated_task(shape)
    config = TrainConfig.from_keys({"objective": "cost"})
    stock = stock_epoch(graph, config, task, device)
    with torch_ops(device):
        our_epoch(graph, config, task, 1, device)
        barrier.wait()
        ours = our_epoch(graph, config, task, epochs, device)
    barrier.wait()
    return ours, peer_epoch(stock, 3)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--epochs", type=int, default=500)
    options = parser.parse_args()
    check(options.device)
    context = get_context("spawn")
    for processes in 1, 4:
        with context.Manager() as manager, context.Pool(processes) as pool:
            for shape in LIKE_CORA, LIKE_PUBMED:
                job = shape, options.device, options.epochs, manager.Barrier(processes)
                ours, stock = map(mean, zip(*pool.starmap(timed, [job] * processes, chunksize=1), strict=True))
                times = f"{1000 * ours:.2f} ms an epoch against {1000 * stock:.1f}"
                print(f"{shape}; {processes} at once: {times}, {stock / ours:.1f}x", flush=True)


if __name__ == "__main__":
    main()
