"""A Dask cluster whose machines share a file system with this one."""

import logging
import pickle
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sixdof_data.core.errors import SixdofError
from sixdof_data.core.paths import PathLike

Submit = Callable[[Callable[[Any], Any], Any], Future[Any]]
_CONNECT_S = 10  # our choice: ample for a scheduler that is running
_AGAIN = "and run the same command; what was finished is kept."
_UnfitWorker = ChildProcessError  # a built-in class, which a worker without sixdof can raise


def shared_path(path: PathLike, scheduler: str | None) -> Path:
    """A cluster's workers have working folders of their own."""
    return Path(path).absolute() if scheduler else Path(path)


def _no_traceback(record: logging.LogRecord) -> bool:
    """The error that sixdof raises says what happened."""
    return not record.exc_info


def _in_time(connect: Callable[[], Any]) -> Any:
    """Dask waits for ever at a port that accepts and says nothing, as its dashboard's does."""
    outcome = Future[Any]()

    def attempt() -> None:
        try:
            outcome.set_result(connect())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return outcome.result(2 * _CONNECT_S)


@dataclass(frozen=True, slots=True)
class Cluster:
    address: str
    shared: Sequence[Path]  # what every worker must see

    @staticmethod
    def at(address: str | None, *shared: Path) -> "Cluster | None":
        return Cluster(address, shared) if address else None

    @contextmanager
    def connect(self) -> Iterator[Submit]:
        """Yield a function that submits a job. Dask's failures become errors that give a remedy."""
        try:
            import distributed
        except ImportError:
            raise SixdofError(
                'A scheduler needs Dask; in sixdof\'s checkout, run `pip install ".[dask]"`.'
            ) from None
        try:
            distributed.comm.resolve_address(self.address)  # a Client that fails at this cannot be closed
            client: Any = _in_time(
                lambda: distributed.Client(self.address, timeout=_CONNECT_S, set_as_default=False)
            )
        except (OSError, ValueError, TypeError) as error:
            raise SixdofError(
                f"No Dask scheduler answers at {self.address} ({str(error) or 'no reply'}); start one, "
                "and give the address that it prints, such as tcp://node1:8786."
            ) from None
        logging.getLogger("distributed.client").addFilter(_no_traceback)
        try:
            if not client.nthreads():
                logging.getLogger("sixdof").warning("Waiting for workers to join %s.", self.address)
            executor = client.get_executor(pure=False)
            run = self._runner()
            # As bytes, so that the scheduler needs no sixdof, and a worker is checked before it reads them.
            yield lambda work, job: executor.submit(run, pickle.dumps((work, job)))
        except distributed.KilledWorker:
            raise SixdofError(
                f"Several workers of {self.address} died on one job; give each more memory, {_AGAIN}"
            ) from None
        except _UnfitWorker as error:
            raise SixdofError(f"{error.args[0]}, {_AGAIN}") from None
        except Exception as error:
            if not isinstance(error, CancelledError) and client.status == "running":
                raise
            raise SixdofError(f"The scheduler at {self.address} stopped; start one, {_AGAIN}") from None
        finally:
            client.close()
            logging.getLogger("distributed.client").removeFilter(_no_traceback)

    def _runner(self) -> Callable[[bytes], Any]:
        """The function that a worker runs: it checks its release and its folders, and then does the job."""
        release = version("sixdof")
        shared = [str(path) for path in self.shared]

        def sixdof(task: bytes) -> Any:
            """Nested, so that it is sent as code and can tell that sixdof is missing."""
            from importlib.metadata import distributions
            from platform import node

            found = next((one.version for one in distributions(name="sixdof")), "missing")
            if found != release:
                raise _UnfitWorker(f"On the worker {node()} sixdof is {found}; install {release} there")
            for path in shared:
                if not Path(path).exists():
                    raise _UnfitWorker(
                        f"The worker {node()} cannot see {path}; use folders with one path on all machines"
                    )
            work, job = pickle.loads(task)
            from threadpoolctl import threadpool_limits

            threadpool_limits(1)  # as in a local worker; it is not undone, since jobs may overlap
            return work(job)

        return sixdof
