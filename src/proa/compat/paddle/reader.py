"""Functions that make readers from readers. A reader is a function that returns an iterator."""

from __future__ import annotations

import functools
import itertools
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from proa._lib import paths
from proa._lib.workers.readers import chunks

__all__ = [
    "cache", "map_readers", "buffered", "compose", "chain", "shuffle", "ComposeNotAligned", "firstn", "xmap_readers",
    "multiprocess_reader",
]  # fmt: skip

Reader = Callable[[], Iterable[Any]]
_END = object()


class ComposeNotAligned(ValueError):
    """The readers of `compose` have different lengths."""


def cache(reader: Reader) -> Reader:
    """Reads everything once, on first use, and then from memory."""
    samples = functools.cache(lambda: tuple(reader()))
    return lambda: iter(samples())


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """`func` of one sample from each reader."""
    return lambda: map(func, *(reader() for reader in readers))


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Each run of `buf_size` samples in an order from Python's `random`."""

    def shuffled() -> Iterator[Any]:
        for samples in chunks(reader(), max(int(buf_size), 1), False):
            random.shuffle(samples)
            yield from samples

    return shuffled


def chain(*readers: Reader) -> Reader:
    """The samples of each reader in turn."""
    return lambda: itertools.chain(*(reader() for reader in readers))


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """One sample from each reader, as one flat tuple."""

    def composed() -> Iterator[Any]:
        for parts in itertools.zip_longest(*(reader() for reader in readers), fillvalue=_END):
            if any(part is _END for part in parts):
                if check_alignment:
                    raise ComposeNotAligned("compose: the readers have different lengths.")
                return
            yield tuple(field for part in parts for field in (part if isinstance(part, tuple) else (part,)))

    return composed


def firstn(reader: Reader, n: int) -> Reader:
    """The first `n` samples."""
    return lambda: itertools.islice(reader(), n)


def _ahead(calls: Iterable[Callable[[], Any]], threads: int, size: int) -> Iterator[Any]:
    """The results of `calls` in order, of which `threads` work out up to `size` in advance."""
    pool, pending = ThreadPoolExecutor(max(threads, 1)), deque[Any]()
    try:
        for call in calls:
            pending.append(pool.submit(call))
            if len(pending) > size:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(cancel_futures=True)


def buffered(reader: Reader, size: int) -> Reader:
    """Reads up to `size` samples ahead, on a thread."""

    def read() -> Iterator[Any]:
        calls = itertools.repeat(functools.partial(next, iter(reader()), _END))
        return itertools.takewhile(lambda sample: sample is not _END, _ahead(calls, 1, size))

    return read


def xmap_readers(
    mapper: Callable[[Any], Any], reader: Reader, process_num: int, buffer_size: int, order: bool = False
) -> Reader:
    """`mapper` of each sample, on `process_num` threads. The order is always kept."""
    return lambda: _ahead((functools.partial(mapper, sample) for sample in reader()), process_num, buffer_size)


def multiprocess_reader(readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000) -> Reader:
    """The samples of all readers, which take turns. Each reads ahead on a thread of its own."""

    def merged() -> Iterator[Any]:
        ahead = [buffered(reader, queue_size // len(readers))() for reader in readers]
        turns = itertools.chain.from_iterable(itertools.zip_longest(*ahead, fillvalue=_END))
        return (sample for sample in turns if sample is not _END)

    return merged


paths.provide(__name__, {"decorator": __name__})
__path__: list[str] = []  # so that it can be imported
