"""Threads over a long list, in constant memory."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def in_order[A, B](
    work: Callable[[A], B], items: Iterable[A], threads: int, stopping: threading.Event | None = None
) -> Iterator[B]:
    """Like `Executor.map`, which would queue every item at once. An error comes after the results before it.

    No more items are taken once `stopping` is set. It is set at the end, so that work which is waiting can give up.
    """
    stopping = stopping or threading.Event()
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[B]] = deque()
    remaining = iter(items)
    try:
        while not stopping.is_set():
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                pending.append(Future())
                pending[-1].set_exception(error)
                break
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        stopping.set()
        pool.shutdown(cancel_futures=True)
