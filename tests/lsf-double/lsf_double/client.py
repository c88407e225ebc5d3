"""Hands a command line to the daemon, starting one if need be, and plays back its reply."""

from __future__ import annotations

import json
import os
import signal
import sys
import time
from typing import Any

from . import spool


def ensure_daemon(state: str) -> None:
    if os.path.exists(os.path.join(state, "served")):
        return
    lock = spool.claim(state)
    if lock is None:
        return
    import subprocess

    # With none of the caller's variables, so that nothing takes the daemon for part of the caller's tree.
    main = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "main.py")
    with open(os.path.join(state, "daemon.log"), "a") as log:
        subprocess.Popen(
            [sys.executable, "-I", "-S", main, "daemon"],
            env={"LSF_DOUBLE": state},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[lock],
            start_new_session=True,
        )
    os.close(lock)


def environment() -> dict[str, str]:
    """As the caller gave it: Python adds to its own."""
    with open("/proc/self/environ", "rb") as file:
        pairs = [os.fsdecode(entry).partition("=") for entry in file.read().split(b"\0") if entry]
    return {name: value for name, _, value in pairs}


def ask(state: str, request: dict[str, Any]) -> dict[str, Any]:
    name = f"{time.time_ns()}.{os.getpid()}"
    replies = os.path.join(state, "replies")
    spool.put(os.path.join(state, "requests", name), request)
    looks = 0
    while name not in os.listdir(replies):
        if looks % 50 == 0:
            ensure_daemon(state)
        looks += 1
        time.sleep(0.01)
    with open(os.path.join(replies, name)) as file:
        reply: dict[str, Any] = json.load(file)
    os.unlink(os.path.join(replies, name))
    return reply


def main(program: str, args: list[str]) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not os.environ.get("LSF_DOUBLE"):
        print(f"{program}: set LSF_DOUBLE to a directory for the double's state", file=sys.stderr)
        return 255
    state = os.path.abspath(os.environ["LSF_DOUBLE"])
    spool.prepare(state)
    if program == "daemon" or (program, args) == ("lsf-double", ["serve"]):
        from . import daemon

        return daemon.serve(state, foreground=program != "daemon")

    umask = os.umask(0o022)
    request = {"program": program, "args": args, "env": environment(), "cwd": os.getcwd(), "umask": umask}
    reply = ask(state, {**request, "uid": os.getuid(), "stdin": None})
    if reply["wants_stdin"]:
        reply = ask(state, {**request, "uid": os.getuid(), "stdin": sys.stdin.read()})
    os.write(2, os.fsencode(reply["waiting"]))
    while reply["held_by"] and os.path.exists(reply["held_by"]):
        time.sleep(0.05)
    sys.stderr.buffer.write(os.fsencode(reply["stderr"]))
    sys.stderr.flush()
    sys.stdout.buffer.write(os.fsencode(reply["stdout"]))
    return int(reply["status"])
