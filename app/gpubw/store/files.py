"""Files that a reader sees whole or not at all."""

import errno
import os
import secrets
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    draft = _draft_for(path)
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def why_not_writable(path: Path) -> str | None:
    """Creates the folder and tries a write beside `path`: permission bits do not tell all."""
    try:
        if path.is_dir():
            return os.strerror(errno.EISDIR)
        path.parent.mkdir(parents=True, exist_ok=True)
        probe = _draft_for(path)
        try:
            probe.write_bytes(b"\n")
        finally:
            probe.unlink(missing_ok=True)
    except FileExistsError:
        return os.strerror(errno.ENOTDIR)
    except OSError as error:
        return error.strerror
    return None


def _draft_for(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}")
