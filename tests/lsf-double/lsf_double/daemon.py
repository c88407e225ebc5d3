"""The one process that holds the cluster's state, and the `lsf-double` command that steers it."""

from __future__ import annotations

import dataclasses
import json
import os
import signal
import time

from . import bkill, bsub, faults, queries, spool
from .cluster import Cluster
from .model import Job, Refusal, Reply, Request

PROGRAMS = {
    "bsub": bsub.run,
    "bjobs": queries.bjobs,
    "bkill": bkill.run,
    "bhist": queries.bhist,
    "bparams": queries.bparams,
}
#: A daemon that nobody stopped ends after this many seconds without a job or a call.
IDLE_LIMIT = 600
USAGE = "usage: lsf-double start | serve | stop | set NAME=VALUE... | fault PROGRAM KIND [TIMES] | job ID EVENT | show"


class Daemon:
    def __init__(self, state: str) -> None:
        self.cluster = Cluster(state)
        self.faults: dict[str, tuple[str, float]] = {}
        self.calls: list[list[str]] = []
        self.stopping = False

    def answer(self, request: Request) -> Reply:
        def serve() -> Reply:
            try:
                if request.program in PROGRAMS:
                    return PROGRAMS[request.program](self.cluster, request)
                return Reply(self.control(request.args))
            except Refusal as refusal:
                return refusal.reply

        if request.program in PROGRAMS and request.stdin is None:
            self.calls.append([request.program, *request.args])
        kind, times = self.faults.get(request.program, ("", 0))
        if times < 1:
            return serve()
        self.faults[request.program] = (kind, times - 1)
        return faults.apply(kind, self.cluster, request, serve)

    def control(self, args: list[str]) -> str:
        verb, *rest = args or [""]
        settings = self.cluster.settings
        if verb == "set" and all(hasattr(settings, pair.partition("=")[0]) for pair in rest):
            for name, _, value in (pair.partition("=") for pair in rest):
                try:
                    setattr(settings, name, type(getattr(settings, name))(value))
                except ValueError:
                    raise Refusal(f"{name} cannot be {value!r}", 1) from None
        elif verb == "fault" and len(rest) in (2, 3) and rest[0] in PROGRAMS and rest[1] in (*faults.KINDS, "none"):
            self.set_fault(rest[0], rest[1], float(rest[2] if rest[2:] else "inf"))
        elif verb == "job" and len(rest) == 2:
            job = self.cluster.find(int(rest[0]))
            if job is None:
                raise Refusal(f"there is no job {rest[0]}", 1)
            self.befall(job, rest[1])
        elif verb == "show":
            jobs = [
                {"id": job.id, "name": job.name, "state": job.state, "user": job.request.user, "options": job.options}
                for job in self.cluster.jobs
            ]
            return f"{json.dumps({'jobs': jobs, 'calls': self.calls, 'busy': self.cluster.busy()})}\n"
        elif verb == "stop":
            self.stop()
        elif verb != "start":
            raise Refusal(USAGE, 64)
        return ""

    def set_fault(self, program: str, kind: str, times: float) -> None:
        gate = faults.gate(self.cluster, program)
        self.faults[program] = (kind, 0 if kind == "none" else times)
        open(gate, "w").close()
        if kind == "none":
            os.unlink(gate)

    def befall(self, job: Job, event: str) -> None:
        cluster = self.cluster
        if job.is_over and event in ("lose", "crash", "rerun", "requeue"):
            raise Refusal(f"job {job.id} has already finished", 1)
        if event == "suspend":
            job.state = "SSUSP" if job.process else "PSUSP"
            cluster.send(job, signal.SIGSTOP)
        elif event == "resume":
            job.state = "RUN" if job.process else "PEND"
            cluster.send(job, signal.SIGCONT)
        elif event == "unreachable":
            job.state = "UNKWN"
        elif event in ("lose", "crash", "rerun"):
            # Stopped first, so that no process outlives another for long enough to react.
            cluster.send(job, signal.SIGSTOP)
            cluster.send(job, signal.SIGKILL)
            job.steps, job.exit_reason, job.requeue = [], "TERM_ZOMBIE", event == "rerun"
            job.state = "UNKWN" if event == "lose" else "RUN"
        elif event == "requeue":
            job.requeue = True
            job.log(f"Signal <REQUEUE_PEND> requested by user or administrator <{job.request.user}>;")
            cluster.terminate(job, "TERM_REQUEUE_OWNER")
        elif event == "USR1":
            bkill.kill(cluster, job, job.request.user, {"s": event})
        elif event == "stick":
            job.stuck = True
        elif event == "forget":
            job.forgotten = True
        elif event.startswith("TERM_"):
            cluster.terminate(job, event, signal.SIGUSR2 if event == "TERM_RUNLIMIT" else signal.SIGINT)
        else:
            raise Refusal(f"{event} is not an event", 64)

    def stop(self) -> None:
        self.stopping = True
        for job in self.cluster.jobs:
            self.cluster.send(job, signal.SIGKILL)


def serve(state: str, foreground: bool) -> int:
    daemon = Daemon(state)
    requests, served = os.path.join(state, "requests"), os.path.join(state, "served")
    os.umask(0o022)
    # A job would inherit any signal that whoever started us ignores.
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
        signal.signal(number, lambda *_: daemon.stop())
    if foreground:
        open(served, "w").close()
    busy = time.monotonic()
    try:
        while not daemon.stopping and (foreground or time.monotonic() < busy + IDLE_LIMIT):
            for name in spool.names(requests):
                with open(os.path.join(requests, name)) as file:
                    request = Request(**json.load(file))
                os.unlink(os.path.join(requests, name))
                spool.put(os.path.join(state, "replies", name), dataclasses.asdict(daemon.answer(request)))
                busy = time.monotonic()
            daemon.cluster.tick()
            busy = time.monotonic() if daemon.cluster.busy() else busy
            time.sleep(0.02)
    except FileNotFoundError:
        # The state directory's removal ends the cluster.
        if os.path.isdir(requests):
            raise
    finally:
        daemon.stop()
    return 0
