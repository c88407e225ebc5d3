"""The memory that a process and those below it hold, and the sampler: a program that looks at it again and again."""

import os
import struct
import sys
import time
from contextlib import suppress
from typing import Dict, List, Tuple

from .job import REAL
from .processes import living_processes, process_file

PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
HAS_LISTS_OF_CHILDREN = os.path.exists("/proc/thread-self/children")
SECONDS_BETWEEN_SAMPLES = 0.05
# A sample is followed by a pause this many times as long. Telling shared pages apart is slow in a large process.
PAUSE_FACTOR = 50
# A worker shares a file with its sampler. First comes the worker's count of its tests; then the sampler's answer, which
# is that count and the test's peak so far.
COUNT, ANSWER = struct.Struct("Q"), struct.Struct("QQ")


def bytes_in(pid: int, file: str, name: bytes) -> int:
    """What a line such as `Pss: 12 kB` says, or 0."""
    return int((process_file(pid, file).partition(b"\n" + name)[2].split(None, 1) or [b"0"])[0]) << 10


def processes_below(root: int) -> List[int]:
    found = [root]
    parents = {} if HAS_LISTS_OF_CHILDREN else living_processes()
    for parent in found:
        found += [pid for pid in parents if parents[pid] == parent]
        with suppress(OSError):
            for thread in REAL.listdir(f"/proc/{parent}/task"):
                found += map(int, process_file(parent, f"task/{thread}/children").split())
    return found[1:]


def held_by(pids: List[int], known_peak: int = 0) -> int:
    memories: Dict[Tuple[bytes, ...], Tuple[int, int]] = {}
    for pid in pids:
        fields = process_file(pid, "stat").rpartition(b")")[2].split()
        if len(fields) > 25:
            # After `vfork` two processes are one memory, with the same sizes and the same stack.
            memories[fields[20], fields[21], fields[25]] = pid, int(fields[21]) * PAGE_BYTES
    sizes = [resident for _, resident in memories.values()] or [0]
    # The sum counts a page once for each process that shares it, which matters only if it could be much.
    if sum(sizes) <= known_peak or sum(sizes) - max(sizes) <= sum(sizes) // 20:
        return sum(sizes)
    return max(*sizes, sum(bytes_in(pid, "smaps_rollup", b"Pss:") or resident for pid, resident in memories.values()))


def sample_until_gone() -> None:
    """The sampler. Its arguments are the worker's pid, and the descriptor of their file."""
    worker, file = map(int, sys.argv[1:])
    test, peak = 0, 0
    while bytes_in(worker, "status", b"VmRSS:"):
        before, count = time.process_time(), os.pread(file, COUNT.size, 0)
        if COUNT.unpack(count)[0] != test:
            test, peak = COUNT.unpack(count)[0], 0
        held = held_by([worker, *processes_below(worker)], peak)
        if held > peak and os.pread(file, COUNT.size, 0) == count:
            peak = held
            os.pwrite(file, ANSWER.pack(test, peak), COUNT.size)
        time.sleep(max(SECONDS_BETWEEN_SAMPLES, (time.process_time() - before) * PAUSE_FACTOR))
