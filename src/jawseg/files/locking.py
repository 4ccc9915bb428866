"""One writer at a time, whichever user it is."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: How a file system says that it has no locks, as some network ones do.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_FOR_EVERYONE = 0o666


@contextmanager
def sole_use(lock: Path, busy: Exception) -> Iterator[None]:
    """Holds the file `lock` for the block, or raises `busy`. Its folder is made if need be.

    The file is removed while it is still held, and a lock counts only on the file that has the name then. So nothing
    is left for the next user to stumble over, and two are never let in.
    """
    from filelock import lock_descriptor

    while True:
        lock.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = _open_for_everyone(lock)
        except FileNotFoundError:  # The last holder has just removed it, or its empty folder.
            if lock.is_symlink():
                raise
            continue
        try:
            try:
                is_held = lock_descriptor(descriptor, blocking=False)
            except OSError as error:
                if error.errno not in _NO_LOCKS:
                    raise
                break
            if not is_held:
                raise busy
            if _has_name(descriptor, lock):
                try:
                    yield
                finally:
                    if os.name != "nt":
                        _remove(lock)
                return
        finally:
            os.close(descriptor)
            if os.name == "nt":  # Windows removes no file that anyone has open, which is as safe.
                _remove(lock)
    _remove(lock)
    with _sole_use_without_locks(lock.with_name(f"{lock.name}-held"), busy):
        yield


def _open_for_everyone(path: Path) -> int:
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, _FOR_EVERYONE)
    except FileExistsError:
        # One that another user's run left behind may be only readable, which is enough to lock it.
        return os.open(path, os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY)
    with suppress(OSError):
        os.fchmod(descriptor, _FOR_EVERYONE)
    return descriptor


def _has_name(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _sole_use_without_locks(marker: Path, busy: Exception) -> Iterator[None]:
    from filelock import SoftFileLock, Timeout

    try:
        held = SoftFileLock(marker).acquire(timeout=0)
    except Timeout:
        raise busy from None
    with held:
        yield
