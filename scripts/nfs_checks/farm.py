"""The double of LSF on the clients, which need Python 3.9 for it. One client is the cluster's only execution host."""

from __future__ import annotations

import base64
import contextlib
import io
import json
import tarfile
from pathlib import Path
from typing import Iterator

from .cluster import Cluster

TESTS = Path(__file__).resolve().parents[2] / "tests"
HOST = 2
# Shell text that gives a command the cluster.
LSF = 'export PATH="$PATH:$PWD/lsf-double/bin" LSF_DOUBLE="$PWD/lsf";'


def install(nfs: Cluster, source: Path) -> None:
    """Copies a small directory of this checkout, which the clients may not see, into the shared one."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        archive.add(source, source.name, filter=lambda entry: None if "__pycache__" in entry.name else entry)
    nfs.run(1, f"echo {base64.b64encode(packed.getvalue()).decode()} | base64 -d | tar -xzmo")


@contextlib.contextmanager
def serving(nfs: Cluster, settings: str = "slots=16") -> Iterator[None]:
    install(nfs, TESTS / "lsf-double")
    daemon = nfs.start(HOST, f"{LSF} mkdir lsf; : >lsf/served; echo ready; exec lsf-double serve")
    daemon.wait_for("ready")
    nfs.run(HOST, f"{LSF} lsf-double set {settings}")
    try:
        yield
    finally:
        nfs.run(HOST, f"{LSF} timeout 60 lsf-double stop", expect=None)


def states(nfs: Cluster) -> list[str]:
    """Of every job so far."""
    return [job["state"] for job in json.loads(nfs.run(HOST, f"{LSF} lsf-double show"))["jobs"]]
