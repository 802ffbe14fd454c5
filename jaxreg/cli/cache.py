"""JAX's compiled programs, kept between runs of the command."""

import os
import warnings
from pathlib import Path

import platformdirs

_MAX_BYTES = 128 * 2**20


def keep_compiled_programs() -> None:
    """Call before JAX is imported, which is when it reads these variables."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    folder = platformdirs.user_cache_path("jaxreg", appauthor=False)
    if not _made_private(folder):
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_MAX_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    # A full disk or a damaged entry costs only a compilation.
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _made_private(folder: Path) -> bool:
    """The entries are machine code, so nobody else may be able to write them."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    is_shared = os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o077)
    return not is_shared and os.access(folder, os.W_OK)
