"""Numba kernels, and the thread pool that runs them in chunks.

Callers choose chunks without regard to the thread count, so one seed gives one result. `prange`
is not used: on Numba's fallback threading layer, two concurrent callers abort the process.
"""

import hashlib
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable
from threadpoolctl import ThreadpoolController

from recsys.core.resources import limits, thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

_SHARED_BY_KERNELS = ("parallel.py", "simd.py", "sums.py", "top_k.py")

inlined = register_jitable(forceinline=True, error_model="numpy")
"""For a part of a kernel, which is compiled into it."""


def kernel(function: Function) -> Function:
    """Compile with exact floating-point rules."""
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """Compile so that sums may be reordered into SIMD lanes. NaN and infinity stay meaningful."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz", "arcp"})


def _compiled(function: Function, **options: Any) -> Function:
    # Numba names the cached code after the function, and by itself misses edits in other files.
    function.__qualname__ += f"_{_source_digest(function.__code__.co_filename)}"
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # the installation and the home are read-only, so each run compiles
        return cast(Function, numba.njit(**options)(function))


@cache
def _source_digest(file: str) -> str:
    paths = [Path(file), *(Path(__file__).parent / shared for shared in _SHARED_BY_KERNELS)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()[:8]


def map_chunks(function: Callable[[int, int], Result], total: int, size: int) -> list[Result]:
    """Call `function(start, stop)` over `range(total)`; results come back in order."""
    return map_jobs(lambda start: function(start, min(start + size, total)), range(0, total, size))


def map_jobs(function: Callable[[Job], Result], jobs: Iterable[Job]) -> list[Result]:
    """`map` on the thread pool. Jobs that a job starts run on its own thread."""
    queue = list(jobs)
    workers = min(thread_count(), len(queue))
    results: list[Any] = [None] * len(queue)
    waiting = iter(range(len(queue)))

    def drain() -> None:
        with limits(threads=1):
            try:
                for index in waiting:
                    results[index] = function(queue[index])
            finally:
                # After an error or Ctrl-C, leave the other threads nothing to start.
                for _ in waiting:
                    pass

    with one_blas_thread():
        if workers <= 1:
            return [function(job) for job in queue]
        others = [_pool(workers - 1).submit(drain) for _ in range(workers - 1)]
        try:
            drain()
        finally:
            wait(others)
        for other in others:
            other.result()
    return results


class _BlasLimit:
    """Holds BLAS to one thread for as long as any thread asks for it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._limit = _blas().limit(limits=1)
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limit.restore_original_limits()


one_blas_thread = _BlasLimit()


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (kernels call SciPy's BLAS, which must be loaded to be seen)

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, thread_name_prefix="recsys")
