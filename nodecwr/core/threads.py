"""A pool for jobs that release the GIL, such as training a network or a booster, with one progress bar for all."""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from nodecwr.core.devices import allowed_threads, thread_share
from nodecwr.core.types import Progress

Result = TypeVar("Result")
# A thread job takes the number of threads that it may use, and where to report its progress.
ThreadJob = Callable[[int, Progress], Result]


def run_in_threads(jobs: Sequence[ThreadJob[Result]], threads: int, progress: Progress) -> list[Result]:
    """Run jobs of equal size at the same time, on `threads` threads in all, and return their results in order."""
    weighted_jobs = ((1 / len(jobs), job) for job in jobs)
    return run_weighted_jobs(weighted_jobs, min(threads, len(jobs)), threads, progress)


def run_weighted_jobs(
    jobs: Iterable[tuple[float, ThreadJob[Result]]], workers: int, threads: int, progress: Progress
) -> list[Result]:
    """Run up to `workers` jobs at a time, which split `threads` equally, and return their results in order.

    Each job comes with its weight, which is its share of all the work. Making a job may take much memory, so none is
    drawn from `jobs` until a worker is free.
    """
    threads = allowed_threads(threads)
    workers = min(workers, threads)
    work_done_by_job: dict[int, float] = {}
    cancelled = threading.Event()

    def run(number: int, weight: float, job: ThreadJob[Result]) -> Result:
        def report(share_done: float) -> None:
            if cancelled.is_set():  # a thread cannot be killed, so this is where Ctrl-C reaches a job
                raise InterruptedError
            work_done_by_job[number] = weight * share_done
            progress(min(1, sum(work_done_by_job.copy().values())))

        threads_per_job = threads // workers
        with thread_share(threads_per_job):
            result = job(threads_per_job, report)
        report(1)
        return result

    if workers == 1:
        return [run(number, weight, job) for number, (weight, job) in enumerate(jobs)]

    futures: list[Future[Result]] = []
    # The workers' settings also become torch's default for new threads. Leaving this share puts the caller's back.
    with thread_share(threads // workers), ThreadPoolExecutor(workers) as pool:
        try:
            for number, (weight, job) in enumerate(jobs):
                futures.append(pool.submit(run, number, weight, job))
                unfinished = [future for future in futures if not future.done()]
                if len(unfinished) == workers:
                    wait(unfinished, return_when=FIRST_COMPLETED)
            return [future.result() for future in futures]
        finally:
            cancelled.set()
