"""Compiling loops over voxels and triangles with Numba, and keeping the compiled form for the next run.

Numba's own cache fails where no folder can be written. And it looks only at a kernel's own file, although the
compiled form also holds the constants and kernels that it uses from other files.
"""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching
from numba.core.dispatcher import Dispatcher


def kernel(signature: str | None = None, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit`, for a function that runs from threads and is compiled once for each machine."""

    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(nogil=True, **options)(function)
        if isinstance(dispatcher, Dispatcher):  # NUMBA_DISABLE_JIT leaves the function as it is.
            dispatcher._cache = _Cache(dispatcher)  # type: ignore[attr-defined]
            if signature:
                dispatcher.compile(signature)
                dispatcher.disable_compile()
        return dispatcher

    return compiled


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """Where nothing can be written, a kernel may still have been compiled when the package was installed."""

    def ensure_cache_path(self) -> None:
        """There is nothing to make."""


class _Storage(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CacheImpl._locator_classes, _ReadOnlyLocator]  # noqa: RUF012


class _Cache(caching.FunctionCache):
    _impl_class = _Storage

    def __init__(self, dispatcher: Dispatcher) -> None:
        super().__init__(dispatcher.py_func)
        self._dispatcher = dispatcher

    def _guard_against_spurious_io_errors(self) -> Any:
        """A cache that cannot be read or written, as on a full disk, costs only time."""
        return suppress(OSError)

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        ingredients = repr(list(_ingredients(self._dispatcher, set())))
        return *super()._index_key(sig, codegen), hashlib.sha256(ingredients.encode()).hexdigest()


def _ingredients(value: Any, seen: set[int]) -> Iterator[object]:
    """What Numba compiles in for `value`, in a form that is the same in every run and holds no line numbers."""
    match value:
        case Dispatcher() if id(value) not in seen:
            seen.add(id(value))
            function = value.py_func
            cells = [cell.cell_contents for cell in function.__closure__ or ()]
            parts = [*value.targetoptions.items(), function.__code__, function.__defaults__, *cells]
            yield from _ingredients((*parts, *_globals_used(function.__code__, function.__globals__)), seen)
        case CodeType():
            yield value.co_code, value.co_names
            yield from _ingredients(value.co_consts, seen)
        case tuple():
            yield len(value), getattr(value, "_fields", ())
            for item in value:
                yield from _ingredients(item, seen)
        case set() | frozenset():
            yield sorted(map(repr, value))
        case np.ndarray():
            yield value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()
        case type():
            yield value.__qualname__, getattr(value, "_fields", ())
        case None | int() | float() | complex() | str() | bytes() | slice() | np.generic() | np.dtype():
            yield value


def _globals_used(code: CodeType, namespace: dict[str, Any]) -> Iterator[object]:
    """The values that `code` may read from its module or, as in `stage.CERTAIN`, from another."""
    for name in (name for name in code.co_names if name in namespace):
        yield namespace[name]
        if isinstance(namespace[name], ModuleType):
            yield from (vars(namespace[name]).get(attribute) for attribute in code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_used(inner, namespace)
