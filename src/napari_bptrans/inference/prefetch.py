"""Works ahead in threads, by a bounded amount."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor


def prefetch[T, R](work: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """Each item's result, in order. Python 3.12's ``Executor.map`` would take every item first."""
    running: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
