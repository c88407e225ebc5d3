"""bkill, with its trap: id 0 means every job."""

from __future__ import annotations

import signal

from .cluster import Cluster
from .model import Job, Refusal, Reply, Request
from .queries import matching, parse


def kill(cluster: Cluster, job: Job, user: str, options: dict[str, str]) -> None:
    job.log(f"Signal <{options.get('s', 'KILL')}> requested by user or administrator <{user}>;")
    reason = "TERM_OWNER" if user == job.request.user else "TERM_ADMIN"
    if "r" in options:
        cluster.send(job, signal.SIGKILL)
        job.exit_reason = "TERM_FORCE_OWNER"
        cluster.finish(job)
    elif job.state in ("UNKWN", "ZOMBI"):
        job.state = "ZOMBI"
    elif job.stuck:
        pass
    elif options.get("s", "KILL") not in ("KILL", "TERM", "INT"):
        cluster.send(job, signal.Signals[f"SIG{options['s']}"])
    elif "s" in options:
        cluster.terminate(job, reason)
        job.signals = [(0, signal.Signals[f"SIG{options['s']}"])]
    else:
        cluster.terminate(job, reason)


def run(cluster: Cluster, request: Request) -> Reply:
    options, ids = parse(request.args, {"r"}, {"s", "J", "u"})
    if not ids and not {"J", "u"} & set(options):
        raise Refusal("Job ID or one of '-m', '-u' '-q' and '-J' must be specified.")
    if not ids or 0 in ids:
        every = [job.id for job in matching(cluster, request, options) if not job.is_over]
        ids = every[-1:] if cluster.is_ibm and not ids else every
        if not ids:
            raise Refusal("No unfinished job found")
    reply = Reply()
    for number in ids:
        job = cluster.find(number)
        if job is None:
            problem = "No matching job found"
        elif request.user not in (job.request.user, cluster.settings.admin):
            problem = "User permission denied"
        elif job.is_over:
            problem = "Job has already finished"
        else:
            kill(cluster, job, request.user, options)
            reply.stdout += f"Job <{number}> is being {'signaled' if 's' in options else 'terminated'}\n"
            continue
        reply.stderr += f"Job <{number}>: {problem}\n"
        reply.status = 255
    return reply
