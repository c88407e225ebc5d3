"""bsub: its flags, its refusals, and how its words become a line of shell text."""

from __future__ import annotations

import re
import shlex

from .cluster import Cluster
from .model import HOST, QUEUES, Job, Refusal, Reply, Request

WITH_VALUE = ("J", "Jd", "q", "P", "n", "R", "W", "M", "o", "e", "E", "Ep")
IBM_WITH_VALUE = ("g", "cwd", "oo", "eo", "env")


def refuse(words: str) -> Refusal:
    return Refusal(f"{words}. Job not submitted.")


def parse(args: list[str], ibm: bool) -> tuple[dict[str, str], list[str]]:
    options: dict[str, str] = {}
    words = list(args)
    while words and words[0].startswith("-"):
        flag = words.pop(0)[1:]
        if flag in WITH_VALUE or (ibm and flag in IBM_WITH_VALUE):
            if not words:
                raise Refusal(f"bsub: option requires an argument -- {flag}")
            if flag == "R" and flag in options and not ibm:
                raise refuse("Invalid syntax; the -R option was used more than once")
            options[flag] = f"{options.get(flag, '') if flag == 'R' else ''} {words.pop(0)}".lstrip()
        elif flag in ("H", "r", "V") or (ibm and flag == "rn"):
            options[flag] = ""
        elif flag in ("oo", "eo", "env"):
            # volclava reads `-oo F` as `-o o`, and F as the command.
            options[flag[0]] = flag[1:]
        elif flag == "cwd":
            raise refuse("wd: Bad CPULIMIT specification")
        elif flag == "rn":
            raise Refusal("bsub: option cannot have an argument -- r")
        else:
            raise Refusal(f"bsub: illegal option -- {flag}")
    return options, words


def quote(word: str) -> str:
    """LSF's partial quoting of every word but the first."""
    if word.startswith("$") or (" " in word and ("$" in word or '"' in word)):
        return f"'{word}'"
    return f'"{word}"' if " " in word else re.sub(r"""(['"()])""", r"\\\1", word)


def check(options: dict[str, str], ibm: bool) -> None:
    name, resource = options.get("J", ""), options.get("R", "")
    if options.get("q", QUEUES[0]) not in QUEUES:
        raise refuse(f"{options['q']}: No such queue")
    if not re.fullmatch(r"[1-9]\d*([KMGT]B?)?" if ibm else r"[1-9]\d*", options.get("M", "1")):
        raise refuse(f"{options['M']}: MEMLIMT value should be a positive integer")
    if resource.count("[") != resource.count("]") or (not ibm and re.search(r"mem=\d+[A-Z]", resource)):
        raise refuse("Bad resource requirement syntax")
    if not re.fullmatch(r"[1-9]\d?", options.get("n", "1")):
        raise refuse("Too many processors requested")
    if not re.fullmatch(r"(\d+:)?\d+", options.get("W", "1")):
        raise refuse(f"{options['W']}: Bad RUNLIMIT specification")
    if len(name) > (4094 if ibm else 255) or (ibm and re.search(r"\[(?![\d,-]+\]$)", name)):
        raise refuse("Bad job name")


def run(cluster: Cluster, request: Request) -> Reply:
    options, words = parse(request.args, cluster.is_ibm)
    if "V" in options:
        # It prints its version only to a terminal.
        return Reply()
    if words:
        command = " ".join([words[0], *map(quote, words[1:])])
    elif request.stdin is None:
        return Reply(wants_stdin=True)
    else:
        command = request.stdin
        directives = [word for line in re.findall(r"^#BSUB(.*)", command, re.M) for word in shlex.split(line)]
        options = {**parse(directives, cluster.is_ibm)[0], **options}
    if not command.strip():
        raise refuse("No command is specified")
    check(options, cluster.is_ibm)
    if sum(job.state == "PEND" for job in cluster.jobs) >= cluster.settings.max_pend_jobs:
        words = f"User <{request.user}>: Pending job threshold reached"
        if request.env.get("LSB_NTRIES") == "1":
            raise refuse(words)
        return Reply(status=255, waiting=f"{words}. Retrying in 60 seconds...\n", held_by=cluster.state)

    name = cluster.settings.name_prefix + options.get("J", command)
    job = Job(cluster.settings.next_id, name, command, options, request)
    cluster.settings.next_id += 1
    job.state = "PSUSP" if "H" in options else "PEND"
    job.pending_reason = "Job was suspended by the user while pending;" if "H" in options else "New job is waiting;"
    job.log(f"Submitted from host <{HOST}>, to Queue <{job.queue}>, CWD <{request.cwd}>;")
    cluster.jobs.append(job)

    line = f"Job <{job.id}> is submitted to {'' if 'q' in options else 'default '}queue <{job.queue}>.\n"
    notice = f"{cluster.settings.esub}\n" if cluster.settings.esub else ""
    if "BSUB_QUIET" in request.env:
        return Reply(stderr=notice)
    return Reply(stderr=notice + line) if "BSUB_STDERR" in request.env else Reply(notice + line, notice)
