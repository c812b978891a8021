"""The disk cache of machine code. It only saves time: whatever goes wrong with it is a miss."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

_MOST_BYTES = 256 << 20
_SUFFIX = ".kfo"


def private_folder() -> Path:
    """The cache's folder. Its files get executed, so nobody else may be able to write there."""
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("KEENFLOW_CACHE_DIR") or Path(base, "keenflow"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        raise PermissionError(f"{folder} is not private")
    return folder


def key_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> bytes | None:
    try:
        entry = (private_folder() / (key + _SUFFIX)).read_bytes()
    except OSError:
        return None
    checksum, code = entry[:32], entry[32:]
    return code if checksum == _checksum(key, code) else None


def store(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder = private_folder()
        _trim(folder)
        descriptor, name = tempfile.mkstemp(".part" + _SUFFIX, dir=folder)
        with open(descriptor, "wb") as file:
            file.write(_checksum(key, code) + code)
        os.replace(name, folder / (key + _SUFFIX))


@functools.cache
def _trim(folder: Path) -> None:
    """Deletes the oldest entries beyond the limit, once in a process."""
    entries = [(entry.stat(), entry) for entry in folder.glob("*" + _SUFFIX)]
    total = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES:
            entry.unlink(missing_ok=True)
