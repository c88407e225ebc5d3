"""bjobs and bhist."""

from __future__ import annotations

import fnmatch
import json
import time

from .cluster import Cluster
from .model import HOST, Job, Refusal, Reply, Request


def parse(args: list[str], switches: set[str], with_value: set[str]) -> tuple[dict[str, str], list[int]]:
    """The options and the job ids of bjobs, bhist or bkill."""
    options, words = {}, list(args)
    while words and words[0].startswith("-"):
        flag = words.pop(0)[1:]
        if flag in with_value and words:
            options[flag] = words.pop(0)
        elif flag in switches:
            options[flag] = ""
        else:
            raise Refusal(f"invalid option -- '{flag[:1]}'")
    for word in words:
        if not word.isdigit():
            raise Refusal(f"{word}: Illegal job ID.")
    return options, [int(word) for word in words]


def matching(cluster: Cluster, request: Request, options: dict[str, str]) -> list[Job]:
    user = options.get("u", request.user)
    prefix, star, _ = options.get("J", "*").partition("*")
    jobs = [job for job in cluster.remembered() if user in ("all", job.request.user)]
    if cluster.is_ibm:
        return [job for job in jobs if fnmatch.fnmatchcase(job.name, options.get("J", "*"))]
    # volclava ignores whatever follows the first star.
    return [job for job in jobs if (job.name.startswith(prefix) if star else job.name == prefix)]


def fields(cluster: Cluster, job: Job) -> dict[str, str]:
    known = {"JOBID": str(job.id), "STAT": job.shown_state, "JOB_NAME": job.name, "USER": job.request.user}
    known.update(QUEUE=job.queue, EXEC_HOST=HOST if job.started and job.state != "PEND" else "")
    if cluster.is_ibm:
        known.update(EXIT_CODE=str(job.code) if (job.code or 0) > 0 else "", EXIT_REASON=cluster.exit_reason(job))
    return known


def table(cluster: Cluster, jobs: list[Job], options: dict[str, str]) -> list[str]:
    lines = ["JOBID   USER    STAT  QUEUE      FROM_HOST   EXEC_HOST   JOB_NAME   SUBMIT_TIME"]
    for job in jobs:
        name = job.name if len(job.name) <= 10 or "w" in options else f"*{job.name[-9:]}"
        start = f"{job.id:<7} {job.request.user:<7} {job.state:<5} {job.queue:<10} {HOST:<11}"
        lines.append(f"{start} {fields(cluster, job)['EXEC_HOST']:<11} {name:<10} {time.strftime('%b %d %H:%M')}")
        if "p" in options:
            lines.append(f" {job.pending_reason}")
        elif job.state == "RUN":
            lines.extend([f"{'':45}{HOST}"] * (int(job.options.get("n", 1)) - 1))
    return lines


def bjobs(cluster: Cluster, request: Request) -> Reply:
    if request.args == ["-V"]:
        return Reply(stderr="IBM Spectrum LSF 10.1.0.0\n") if cluster.is_ibm else Reply("volclava 2.2\n")
    switches = {"a", "p", "w", "json"} | ({"noheader"} if cluster.is_ibm else set())
    options, ids = parse(request.args, switches, {"o", "u", "J"})
    columns = options.get("o", "").upper().split()
    for column in columns:
        if column not in fields(cluster, Job(0, "", "", {}, request)):
            raise Refusal(f"<{column}> in the format string is not a valid field name.", 99)
    if ids:
        jobs = [job for job in map(cluster.find, ids) if job]
    else:
        jobs = [job for job in matching(cluster, request, options) if "a" in options or not job.is_over]
    if "p" in options:
        jobs = [job for job in jobs if job.state in ("PEND", "PSUSP")]
    unknown = [number for number in ids if not cluster.find(number)]
    records = [{column: fields(cluster, job)[column] for column in columns} for job in jobs]

    if "json" in options:
        records += [{"JOBID": str(number), "ERROR": f"Job <{number}> is not found"} for number in unknown]
        text = json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent="\t")
        return Reply(f"{text}\n", status=0 if jobs or cluster.is_ibm else 255)
    if not jobs and not unknown:
        kind = "pending " if "p" in options else "" if "a" in options else "unfinished "
        words = f"Job <{options['J']}> is not found" if "J" in options else f"No {kind}job found"
        raise Refusal(words, 0 if cluster.is_ibm else 254)
    lines = [" ".join(columns), *(" ".join(value or "-" for value in record.values()) for record in records)]
    lines = (lines if columns else table(cluster, jobs, options))["noheader" in options :]
    stdout = "".join(f"{line}\n" for line in lines) if jobs else ""
    return Reply(stdout, "".join(f"Job <{number}> is not found\n" for number in unknown), 255 if unknown else 0)


def wrap(line: str) -> str:
    """At column 79, even in the middle of a word."""
    return "\n".join([line[:79], *(" " * 21 + line[at : at + 58] for at in range(79, len(line), 58))])


def bhist(cluster: Cluster, request: Request) -> Reply:
    _, ids = parse(request.args, {"l"}, {"n"})
    lines = []
    for job in (job for job in cluster.jobs if job.id in ids):
        about = f"Job Name <{job.name}>, User <{job.request.user}>, Project <default>, Command <{job.command}>"
        lines += ["", f"Job <{job.id}>, {about}", *map(wrap, job.events)]
        lines += ["", f"Summary of time in seconds spent in various states by  {time.strftime('%a %b %d %H:%M:%S')}"]
    return Reply("".join(f"{line}\n" for line in lines)) if lines else Reply("No matching job found\n", status=255)


def bparams(cluster: Cluster, request: Request) -> Reply:
    parse(request.args, {"a", "l"}, set())
    per_task = f"\tRESOURCE_RESERVE_PER_TASK = {cluster.settings.reserve_per_task}\n" if cluster.is_ibm else ""
    return Reply(f"\tMBD_SLEEP_TIME = 10\n{per_task}")
