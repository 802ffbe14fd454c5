"""Writing files so that a failure never damages an earlier version."""

import errno
import os
import stat
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tokenize import TokenError

#: What reading a damaged archive, or using what it held, can raise.
DAMAGE = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, MemoryError, OSError, RuntimeError),
    *(SyntaxError, TypeError, ValueError, TokenError, zipfile.BadZipFile, zlib.error),
)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield an empty scratch file, and move it to `path` once the block succeeds.

    As if the file were written in place, a link is followed and permissions are kept.
    """
    target = Path(os.path.realpath(path))
    scratch = target.parent / f".{uuid.uuid4().hex}{path.suffix}"
    with _blaming(path, [target, scratch]):
        earlier = _status(target)
        # What replaces a private file must not be open to others meanwhile.
        scratch.touch(0o600 if earlier else 0o666, exist_ok=False)
        try:
            yield scratch
            if earlier:
                _copy_permissions(earlier, scratch)
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)


def _status(target: Path) -> os.stat_result | None:
    """None if there is no such file yet."""
    try:
        status = target.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        code = errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL
        raise OSError(code, "Not an ordinary file")
    return status


def _copy_permissions(earlier: os.stat_result, scratch: Path) -> None:
    if os.name == "posix":
        with suppress(OSError):  # a member may set the group, but only root the owner
            os.chown(scratch, -1, earlier.st_gid)
            os.chown(scratch, earlier.st_uid, -1)
    scratch.chmod(stat.S_IMODE(earlier.st_mode))


@contextmanager
def _blaming(path: Path, stand_ins: list[Path]) -> Iterator[None]:
    """Errors name the path that the user gave."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and str(error.filename) not in map(str, stand_ins):
            raise
        is_absent = error.errno == errno.ENOENT
        cause = "No such folder to write in" if is_absent else error.strerror or str(error)
        raise OSError(error.errno, cause, str(path)) from None
