"""The processes that a test has started."""

import os
import signal
from contextlib import suppress
from typing import Dict, Set

from .job import REAL

# A variable that is unique to a test. By it we know the test's processes whose parents have ended.
TOKEN = "SHARDYARD_PYTEST_TOKEN"
SECONDS_FROM_TERM_TO_KILL = 2.0


def process_file(pid: int, name: str) -> bytes:
    try:
        with REAL.open(f"/proc/{pid}/{name}") as file:
            return bytes(file.readall())
    except OSError:
        return b""


def living_processes() -> Dict[int, int]:
    """Each with its parent."""
    pids = (int(name) for name in REAL.listdir("/proc") if name.isdigit())
    facts = {pid: process_file(pid, "stat").rpartition(b")")[2].split() for pid in pids}
    return {pid: int(fields[1]) for pid, fields in facts.items() if fields and fields[0] != b"Z"}


def own_children() -> Set[int]:
    own = os.getpid()
    try:
        # Reading every process before every test is slow, and most tests begin with no child.
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return set()
    return {pid for pid, parent in living_processes().items() if parent == own}


def processes_of_test(token: str, spared: Set[int], known: Set[int]) -> Set[int]:
    """Our children but the `spared`, whatever has the token or is `known`, and all that is below those."""
    own, parents, entry = os.getpid(), living_processes(), f"{TOKEN}={token}".encode()
    found = {pid for pid, parent in parents.items() if pid in known or (parent == own and pid not in spared)}
    found |= {pid for pid in parents if pid != own and entry in process_file(pid, "environ").split(b"\0")}
    while True:
        below = {pid for pid, parent in parents.items() if parent in found} - found
        if not below:
            return found
        found |= below


def send_signal(pids: Set[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def stop_processes_of_test(token: str, spared: Set[int]) -> None:
    """TERM comes first, so that a simulator can write its last lines and return its licence."""
    pids, deadline = processes_of_test(token, spared, set()), REAL.clock() + SECONDS_FROM_TERM_TO_KILL
    send_signal(pids, signal.SIGTERM)
    while pids and REAL.clock() < deadline:
        REAL.sleep(0.05)
        pids = processes_of_test(token, spared, pids)
    send_signal(pids, signal.SIGKILL)
