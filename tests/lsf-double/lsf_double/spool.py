"""Clients and the daemon meet through files, so they may be on different machines that share the state directory."""

from __future__ import annotations

import fcntl
import json
import os


def put(path: str, value: object) -> None:
    """Writes a whole file or nothing."""
    with open(f"{path}.tmp", "w") as file:
        json.dump(value, file)
    os.rename(f"{path}.tmp", path)


def names(directory: str) -> list[str]:
    return sorted(name for name in os.listdir(directory) if not name.endswith(".tmp"))


def prepare(state: str) -> None:
    for name in ("requests", "replies", "spool"):
        path = os.path.join(state, name)
        if not os.path.isdir(path):
            os.makedirs(path, exist_ok=True)
            os.chmod(path, 0o777)


def claim(state: str) -> int | None:
    """The daemon's lock, if no daemon on this machine holds it."""
    descriptor = os.open(os.path.join(state, "daemon.lock"), os.O_RDONLY | os.O_CREAT, 0o644)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor
