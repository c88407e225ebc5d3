"""The scheduler and its one execution host."""

from __future__ import annotations

import os
import pwd
import signal
import subprocess
import time
from typing import Iterator

from .model import HOST, Job, Settings

NEVER_TRAVEL = ("HOME", "USER", "PWD", "TERM", "LSB_JOBID")
TERM_TEXTS = {
    "TERM_OWNER": "job killed by owner",
    "TERM_ADMIN": "job killed by root or an administrator",
    "TERM_FORCE_OWNER": "job killed by owner without time for cleanup",
    "TERM_RUNLIMIT": "job killed after reaching LSF run time limit",
    "TERM_MEMLIMIT": "job killed after reaching LSF memory usage limit",
    "TERM_PRE_EXEC_FAIL": "job killed after reaching pre-execution retry limit",
    "TERM_ZOMBIE": "job exited while LSF is not available",
}


def family(leader: int) -> list[int]:
    """The processes of a job: its session, and their descendants."""
    parents: dict[int, int] = {}
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        try:
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, parent, _, session = file.read().rpartition(b") ")[2].split()[:4]
        except (OSError, ValueError):
            continue
        if state != b"Z" and int(session) == leader:
            found.append(pid)
        elif state != b"Z":
            parents[pid] = int(parent)
    for pid in found:
        found.extend(child for child, parent in parents.items() if parent == pid)
    return found


class Cluster:
    def __init__(self, state: str) -> None:
        self.state = state
        self.settings = Settings()
        self.jobs: list[Job] = []

    @property
    def is_ibm(self) -> bool:
        return self.settings.flavour == "ibm"

    def remembered(self) -> Iterator[Job]:
        """The jobs that bjobs and bkill know."""
        oldest = time.monotonic() - self.settings.clean_period
        return (job for job in self.jobs if not job.forgotten and not (job.is_over and job.ended < oldest))

    def find(self, number: int) -> Job | None:
        return next((job for job in self.remembered() if job.id == number), None)

    def busy(self) -> int:
        """How many jobs are not over, or still run a hook."""
        return sum(not job.is_over or job.process is not None for job in self.jobs)

    def tick(self) -> None:
        now = time.monotonic()
        free = self.settings.slots - sum(int(job.options.get("n", 1)) for job in self.jobs if job.process)
        for job in self.jobs:
            if job.process is not None:
                self.tend(job, job.process, now)
            elif job.state == "PEND" and now >= job.not_before:
                if "select[mem>99999999]" in job.options.get("R", ""):
                    job.pending_reason = "Job's resource requirements not satisfied: 1 host;"
                elif free < int(job.options.get("n", 1)):
                    job.pending_reason = "Job slot limit reached: 1 host;"
                else:
                    free -= int(job.options.get("n", 1))
                    self.dispatch(job, now)

    def dispatch(self, job: Job, now: float) -> None:
        job.state, job.started, job.code = "RUN", now, None
        job.log(f"Dispatched to <{HOST}>;")
        # The job's shell outlives a signal, so it reports its command's death as 128 + N.
        trap = "trap : HUP INT TERM USR1 USR2"
        steps = [
            ("queue-pre", self.settings.pre_exec),
            ("pre", job.options.get("E", "")),
            ("job", f"{trap}\n{self.settings.starter} {job.command}\nExitStat=$?\nwait\nexit $ExitStat"),
            ("post", job.options.get("Ep", "")),
            ("queue-post", self.settings.post_exec),
        ]
        job.steps = [(step, text) for step, text in steps if text]
        self.start_step(job)

    def start_step(self, job: Job) -> None:
        job.process = None
        if not job.steps:
            return
        job.step, text = job.steps.pop(0)
        env = {name: value for name, value in job.request.env.items() if name not in NEVER_TRAVEL}
        env.update(HOME=self.state, USER=job.request.user, LSB_JOBID=str(job.id), LSB_JOBINDEX="0")
        env.update(LSB_JOBNAME=job.name, LSB_QUEUE=job.queue, LSB_EXIT_PRE_ABORT="99")
        if env.get("DISPLAY", "").startswith(":"):
            env["DISPLAY"] = HOST + env["DISPLAY"]
        if job.step != "job":
            code = job.code or 0
            env["LSB_JOBEXIT_STAT"] = str(code << 8 if code >= 0 else -code)
        if job.step.endswith("post") and job.state == "PEND":
            env["LSB_JOBPEND"] = " "
        cwd = job.request.cwd if os.path.isdir(job.request.cwd) else "/tmp"
        if job.step.startswith("queue"):
            cwd, env["PATH"] = "/tmp", "/bin:/usr/bin:/sbin:/usr/sbin"
        out, err = self.spooled(job) if job.step == "job" else (os.devnull, os.devnull)
        other = job.request.uid != os.getuid()
        with open(out, "a") as stdout, open(err if "e" in job.options else out, "a") as stderr:
            job.process = subprocess.Popen(
                ["/bin/sh", "-c", text],
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                umask=job.request.umask,
                user=job.request.uid if other else None,
                group=pwd.getpwuid(job.request.uid).pw_gid if other else None,
            )

    def spooled(self, job: Job) -> tuple[str, str]:
        stem = os.path.join(self.state, "spool", f"{self.jobs.index(job)}.{job.id}")
        return f"{stem}.out", f"{stem}.err"

    def tend(self, job: Job, process: subprocess.Popen[bytes], now: float) -> None:
        *hours, minutes = job.options.get("W", "0").split(":")
        limit = (int(hours[0]) * 60 if hours else 0) + int(minutes)
        if limit and job.state == "RUN" and not job.exit_reason and now > job.started + limit * self.settings.minute:
            self.terminate(job, "TERM_RUNLIMIT", signal.SIGUSR2)
        while job.signals and job.signals[0][0] <= now:
            self.send(job, job.signals.pop(0)[1])
        code = process.poll()
        if code is None or job.state in ("UNKWN", "ZOMBI") or (job.stuck and not job.is_over):
            return
        if job.step == "job" and not job.is_over and not job.exit_reason and family(process.pid):
            # What the command left behind keeps the job alive.
            return
        if job.step == "job" or (job.step.endswith("pre") and (code != 0 or job.exit_reason)):
            self.send(job, signal.SIGKILL)
            job.steps = [step for step in job.steps if step[0].endswith("post")]
            job.code, job.signals = code, []
            if job.step != "job" and code != 99 and not job.exit_reason:
                job.steps = []
                self.pend(job, "The job's pre-exec command exited with non-zero status: 1 host;")
            elif job.requeue or code == self.settings.requeue_exit:
                self.pend(job, "Job has been requeued;")
            elif not job.is_over:
                self.finish(job)
        self.start_step(job)

    def pend(self, job: Job, reason: str) -> None:
        if job.exit_reason == "TERM_REQUEUE_OWNER":
            job.seems_over_until = time.monotonic() + 2
        job.state, job.pending_reason, job.exit_reason, job.requeue = "PEND", reason, "", False
        job.not_before = max(time.monotonic(), job.seems_over_until) + 0.3
        job.log(f"Pending: {reason}")

    def send(self, job: Job, number: int) -> None:
        for pid in family(job.process.pid) if job.process else []:
            try:
                os.kill(pid, number)
            except ProcessLookupError:
                pass

    def terminate(self, job: Job, reason: str, first: int = signal.SIGINT) -> None:
        """Starts LSF's sequence of signals."""
        job.exit_reason = reason
        if job.process is None:
            return self.finish(job)
        now, gap = time.monotonic(), self.settings.kill_interval
        sequence = [(now, first), (now, signal.SIGCONT), (now + gap, signal.SIGTERM), (now + 2 * gap, signal.SIGKILL)]
        job.signals = job.signals or sequence

    def exit_reason(self, job: Job) -> str:
        if not (self.is_ibm and job.is_over and job.exit_reason):
            return ""
        return f"{job.exit_reason}: {TERM_TEXTS.get(job.exit_reason, 'job killed')}"

    def finish(self, job: Job) -> None:
        job.state, job.ended = "DONE" if job.code == 0 and not job.exit_reason else "EXIT", time.monotonic()
        if job.state == "DONE":
            ending = "Done successfully."
        elif not job.code:
            ending = "Exited"
        else:
            ending = f"Exited with exit code {job.code}." if job.code > 0 else f"Exited by signal {-job.code}."
        job.log(f"{ending} The CPU time used is 0.0 seconds;" if job.code is not None else ending)
        if self.exit_reason(job):
            job.log(f"Completed <exit>; {self.exit_reason(job)};")
        if job.code is not None:
            self.deliver(job, "Successfully completed." if job.state == "DONE" else ending)

    def deliver(self, job: Job, ending: str) -> None:
        """Output reaches its files only now, after a report. An unreachable path loses it."""
        rule = "-" * 60
        report = (
            f"Sender: LSF System <daemon@{HOST}>\n"
            f"Subject: Job {job.id}: <{job.name}> {'Done' if job.state == 'DONE' else 'Exited'}\n\n"
            f"Your job looked like:\n\n{rule}\n# LSBATCH: User input\n{job.command}\n{rule}\n\n"
            f"{self.exit_reason(job)}\n{ending}\n\nThe output (if any) follows:\n\n"
        )
        for flag, head, source in zip("oe", (report, ""), self.spooled(job)):
            if flag in job.options:
                target = os.path.join(job.request.cwd, job.options[flag].replace("%J", str(job.id)))
                try:
                    with open(target, "ab") as file, open(source, "ab+") as output:
                        output.seek(0)
                        file.write(os.fsencode(head) + output.read())
                except OSError:
                    pass
