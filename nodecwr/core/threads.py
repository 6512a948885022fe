"""Jobs that release the GIL, side by side."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

from nodecwr.core.types import Progress

Result = TypeVar("Result")
Job = Callable[[int, Progress], Result]  # takes the number of threads that it may use


def side_by_side(jobs: Sequence[Job[Result]], threads: int, progress: Progress) -> list[Result]:
    """Jobs of equal weight, which share out the threads."""
    weighted = ((1 / len(jobs), job) for job in jobs)
    return as_threads_come_free(weighted, min(threads, len(jobs)), threads, progress)


def as_threads_come_free(
    jobs: Iterable[tuple[float, Job[Result]]], workers: int, threads: int, progress: Progress
) -> list[Result]:
    """Each job comes with its share of the work. Drawing one may take memory, so none is drawn before it can start."""
    done: dict[int, float] = {}
    abandoned = threading.Event()

    def run(number: int, weight: float, job: Job[Result]) -> Result:
        def hear(share: float) -> None:
            if abandoned.is_set():
                raise InterruptedError
            done[number] = weight * share
            progress(min(1, sum(list(done.values()))))

        result = job(threads // workers, hear)
        hear(1)
        return result

    calls = (partial(run, number, *job) for number, job in enumerate(jobs))
    if workers == 1:
        return [call() for call in calls]
    futures: list[Future[Result]] = []
    with ThreadPoolExecutor(workers) as pool:
        try:
            for call in calls:
                futures.append(pool.submit(call))
                if len(busy := [future for future in futures if not future.done()]) == workers:
                    wait(busy, return_when=FIRST_COMPLETED)
            return [future.result() for future in futures]
        finally:
            abandoned.set()
