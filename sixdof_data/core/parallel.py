"""Running independent jobs: in this process, on several cores, or on a Dask cluster."""

import os
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TypeVar

import loky
import psutil
from threadpoolctl import threadpool_limits

from sixdof_data.core.cluster import Cluster, Submit
from sixdof_data.core.errors import SixdofError

Job = TypeVar("Job")
Result = TypeVar("Result")
Progress = Callable[[float, float], None]  # work done, work in all
Workers = int | Cluster
MAX_DEFAULT_WORKERS = 8  # more only queue for the disk
_MIN_PARALLEL_BYTES = 400 << 20  # less is written before worker processes would have started

# Jobs are sent a few at a time, so that memory does not grow with their number. These are our choices.
_MAX_WAITING_ON_A_CLUSTER = 2000  # enough to keep hundreds of workers busy
_MAX_WAITING_A_PROCESS = 4
_MAX_SENT_AT_ONCE = 100  # so that the first results are not kept waiting
_POLL_S = 0.1  # too short for a person to notice


def default_workers() -> int:
    return min(int(loky.cpu_count()), MAX_DEFAULT_WORKERS)


def workers_for(size_bytes: float) -> int:
    """For work that the disk limits: one process for a little of it, and otherwise the default."""
    return default_workers() if size_bytes > _MIN_PARALLEL_BYTES else 1


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: Workers, progress: Progress | None = None
) -> Generator[tuple[Job, Result]]:
    """Yield each job with its result, as it finishes. Closing the iterator stops the workers.

    A cluster repeats a job whose worker it lost, and that worker may still be running.
    """
    with closing(_run(work, jobs, workers)) as results:
        for done, result in enumerate(results, 1):
            yield result
            if progress:
                progress(done, len(jobs))


def _run(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: Workers
) -> Generator[tuple[Job, Result]]:
    if isinstance(workers, Cluster) and jobs:
        return _run_in_pool(work, jobs, workers.connect(), _MAX_WAITING_ON_A_CLUSTER)
    processes = min(workers, len(jobs)) if isinstance(workers, int) else 0
    if processes > 1:
        return _run_in_pool(work, jobs, _local_pool(processes), _MAX_WAITING_A_PROCESS * processes)
    return _run_here(work, jobs)


def _run_here(work: Callable[[Job], Result], jobs: Sequence[Job]) -> Generator[tuple[Job, Result]]:
    with threadpool_limits(1):  # as in a worker, so that results are the same to the bit
        for job in jobs:
            yield job, work(job)


def _run_in_pool(
    work: Callable[[Job], Result], jobs: Sequence[Job], pool: AbstractContextManager[Submit], max_waiting: int
) -> Generator[tuple[Job, Result]]:
    """Keep up to `max_waiting` jobs in the pool, and yield each as it finishes."""
    unsent = iter(jobs)
    waiting: dict[Future[Result], Job] = {}
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    with pool as submit:
        while True:
            room = min(max_waiting - len(waiting), _MAX_SENT_AT_ONCE)
            for job in islice(unsent, room):
                future = submit(work, job)
                waiting[future] = job
                future.add_done_callback(finished.put)
            if not waiting:
                return
            try:
                future = finished.get(timeout=_POLL_S)  # Windows delivers no Ctrl-C to an endless wait
            except Empty:
                continue
            yield waiting.pop(future), future.result()


@contextmanager
def _local_pool(processes: int) -> Iterator[Submit]:
    """loky starts workers without running the caller's script again, so that needs no `__main__` guard."""
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
    pool = loky.ProcessPoolExecutor(
        processes, initializer=_follow_parent, initargs=(os.getpid(),), env=one_thread
    )
    finished = False
    try:
        yield pool.submit
        finished = True
    except loky.BrokenProcessPool:
        raise SixdofError(
            "A worker process was killed, perhaps for lack of memory; run this again, with fewer --workers."
        ) from None
    finally:
        pool.shutdown(kill_workers=not finished)


def _follow_parent(parent_pid: int) -> None:
    """Leave Ctrl-C to the parent, and exit when it does, however it ends."""

    def wait() -> None:
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(parent_pid)
            # Its launcher may not reap it until this process has closed their shared output.
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
