"""What goes wrong between a client and the scheduler."""

from __future__ import annotations

import os
from typing import Callable

from .cluster import Cluster
from .model import Reply, Request

KINDS = ("down", "hang", "wait", "ghost", "mute", "garbage", "omit", "refuse")


def gate(cluster: Cluster, program: str) -> str:
    """Calls that hang do so for as long as this file exists."""
    return os.path.join(cluster.state, f"{program}.held")


def apply(kind: str, cluster: Cluster, request: Request, serve: Callable[[], Reply]) -> Reply:
    suffix = ". Job not submitted.\n" if request.program == "bsub" else "\n"
    trying = "batch system daemon not responding ... still trying"
    waiting = "LSF is down. Please wait ..." if cluster.is_ibm else trying
    if kind == "hang" or (kind == "down" and "LSB_NTRIES" not in request.env):
        held_by = gate(cluster, request.program)
        return Reply("", f"Connection refused by server{suffix}", 255, f"{waiting}\n", held_by)
    if kind == "down":
        return Reply("", f"Connection refused by server{suffix}", 255)
    if kind == "garbage":
        return Reply("<html>503 Service Unavailable</html>\n")
    if kind == "refuse":
        return Reply("", f"A project is required\nRequest aborted by esub{suffix}", 255)

    reply = serve()
    if kind == "ghost":
        return Reply("", f"Failed in an LSF library call: Communication time out{suffix}", 255)
    if kind == "wait":
        reply.stdout = f"Cannot connect to LSF. Please wait ...\n{reply.stdout}"
    elif kind == "mute":
        reply.held_by = gate(cluster, request.program)
    elif kind == "omit":
        reply.stdout = "".join(reply.stdout.splitlines(keepends=True)[:-1])
    return reply
