"""Work in pieces: on the workers of a Dask cluster if there is one, and otherwise on this process's threads."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar
from uuid import uuid4

from threadpoolctl import threadpool_limits

from rcsim import progress, simulate, toolchains

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

# Calls a function of (shared, item) on each item, and yields the results in the items' order as they come.
Map = Callable[[Callable[[Shared, Any], Any], Sequence[Any]], Iterator[Any]]

_SECONDS_TO_CONNECT = 10
# Dask's settings belong to the whole process.
_configuring = threading.Lock()


def require_client(client: Any) -> Any:
    """A Dask client or None."""
    if client is not None and not isinstance(client, _distributed().Client):
        raise ValueError(
            f"client={client!r} is not allowed: give a dask.distributed.Client, such as Client(address), or None."
        )
    if client is not None and client.status != "running":
        raise ValueError(f"The Dask client is {client.status}. Connect a new one, or leave client out.")
    if client is not None and not client.nthreads():
        progress.warn(UserWarning("The cluster has no workers, so the work waits until one joins."))
    return client


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at that address, or None without one."""
    if address is None:
        yield None
        return
    distributed = _distributed()
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(
            f"No Dask scheduler answers at {address!r}: {error}. `dask scheduler` starts one and prints its address."
        ) from None
    with client:
        yield client


def slots(client: Any) -> int:
    """How many pieces run at once."""
    return simulate.thread_count() if client is None else max(1, sum(client.nthreads().values()))


@contextmanager
def workers(client: Any, shared: Shared, at_once: int | None = None) -> Iterator[Map[Shared]]:
    """`shared` goes to each worker once. Pieces start when they are handed over, and end with the block.

    In this process, `at_once` pieces share the threads; by default as many as are handed over together.
    """
    with _in_process(shared, at_once) if require_client(client) is None else _on_cluster(client, shared) as spread:
        yield spread


@contextmanager
def _in_process(shared: Shared, at_once: int | None) -> Iterator[Map[Shared]]:
    stop, splits_time, count = threading.Event(), simulate.may_split_time(), simulate.thread_count()

    def spread(work: Callable[[Shared, Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        threads = max(1, count // (at_once or max(1, len(items))))

        def alone(item: Item) -> Result:
            with simulate.options(threads=threads, parallel_in_time=splits_time):
                return work(shared, item)

        return pool.map(progress.stopped_by(stop, alone), items)

    # BLAS's threads only get in each other's way on matrices of a reservoir's size.
    with threadpool_limits(1, "blas"):
        pool = ThreadPoolExecutor(at_once or count)
        try:
            yield spread
        finally:
            stop.set()  # After an error or Ctrl-C, the others end at their next checkpoint.
            pool.shutdown(cancel_futures=True)


def _parcel(content: Item) -> Callable[[], Item]:
    """Dask looks for tasks inside lists, dictionaries and dataclasses, but not inside a function."""
    return lambda: content


@contextmanager
def _on_cluster(client: Any, shared: Shared) -> Iterator[Map[Shared]]:
    import dask

    distributed, splits_time, futures = _distributed(), simulate.may_split_time(), []

    def submit(*call: Any) -> Any:
        # The data is meant to go as part of a task, whatever its size.
        with _configuring, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
            futures.append(client.submit(*call, key=f"rcsim-{uuid4().hex}"))
        return futures[-1]

    def spread(work: Callable[[Shared, Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return results([submit(_on_worker, work, sent, _parcel(item), splits_time) for item in items])

    def results(submitted: list[Any]) -> Iterator[Any]:
        for future in submitted:
            try:
                yield future.result()
            except distributed.KilledWorker as error:
                raise ValueError(
                    f"The same piece of work has ended {error.allowed_failures + 1} workers, as a rule for want of "
                    "memory. Give them more, or use a smaller model."
                ) from None
            future.release()

    # As a task and not scattered, so that the scheduler can make it again when its worker dies.
    sent = submit(_parcel(shared))
    try:
        yield spread
    finally:
        if client.status == "running":
            client.cancel([future for future in futures if future.status == "pending"])


def _on_worker(work: Callable[..., Result], shared: Any, parcel: Callable[[], Any], splits: bool) -> Result:
    with simulate.options(threads=1, parallel_in_time=splits):
        return work(shared, parcel())


def _distributed() -> ModuleType:
    return toolchains.package("distributed", ValueError)
