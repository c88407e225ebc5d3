"""What makes an id mean the same test in every process."""

import os
import sys
from pathlib import Path
from typing import Any, List, Optional

from .job import Job

# These select or order tests by what pytest's cache holds, which differs between machines and changes as shards run.
CACHE_OPTIONS = ("lf", "failedfirst", "newfirst", "stepwise", "stepwise_skip", "stepwise_reset")


def at_start(name: str) -> List[bytes]:
    """The `cmdline` or `environ` with which this process began. A conftest may have changed Python's copies since."""
    try:
        return Path("/proc/self", name).read_bytes().split(b"\0")[:-1]
    except OSError:
        return []


def own_hash_seed() -> Optional[str]:
    variables = dict(os.fsdecode(entry).partition("=")[::2] for entry in at_start("environ")) or os.environ
    seed = variables.get("PYTHONHASHSEED", "")
    return seed if seed.isdigit() and not sys.flags.ignore_environment else None


def is_started_as_pytest() -> bool:
    """Whether this process is only pytest. A script that calls `pytest.main` may not be safe to repeat."""
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    return (main.parent.name if main.name == "__main__.py" else main.name) in ("pytest", "py.test")


def adopt_hash_seed(config: Any, job: Job) -> None:
    """If a wrapper dropped the job's seed, pytest starts again with it."""
    own = own_hash_seed()
    # xdist's workers inherit it.
    wanted = os.environ["PYTHONHASHSEED"] = job.hash_seed or own or "0"
    words = at_start("cmdline")
    if own != wanted and words and is_started_as_pytest() and not sys.flags.ignore_environment:
        variables = dict(entry.partition(b"=")[::2] for entry in at_start("environ") if entry.find(b"=") > 0)
        variables[b"PYTHONHASHSEED"] = wanted.encode()
        os.chdir(config.invocation_params.dir)
        os.execve(sys.executable, [os.fsencode(sys.executable), *words[1:]], variables)


def settle_options(config: Any, job: Job) -> None:
    for name in CACHE_OPTIONS:
        if hasattr(config.option, name):
            setattr(config.option, name, False)
    # pytest-randomly seeds `random` before the collection, so parameters can depend on it.
    if getattr(config.option, "randomly_seed", None) in ("default", "last"):
        config.option.randomly_seed = job.randomly_seed
    config.option.loadgroup = False  # It would add "@group" to the ids.
