"""What makes an id mean the same test in every process."""

import os
import sys
from pathlib import Path
from typing import Any, Optional

from ...protocol import at_start, start_again
from .job import Job

# These select or order tests by what pytest's cache holds, which differs between machines and changes as shards run.
CACHE_OPTIONS = ("lf", "failedfirst", "newfirst", "stepwise", "stepwise_skip", "stepwise_reset")


def own_hash_seed() -> Optional[str]:
    variables = dict(os.fsdecode(entry).partition("=")[::2] for entry in at_start("environ")) or os.environ
    seed = variables.get("PYTHONHASHSEED", "")
    return seed if seed.isdigit() and not sys.flags.ignore_environment else None


def is_started_as_pytest() -> bool:
    """Whether this process is only pytest. A script that calls `pytest.main` may not be safe to repeat."""
    main = Path(getattr(sys.modules["__main__"], "__file__", None) or "")
    return (main.parent.name if main.name == "__main__.py" else main.name) in ("pytest", "py.test")


def start_as_planned(config: Any, job: Job) -> None:
    """pytest starts again if a wrapper has dropped the job's seed, or has kept it from its watcher."""
    own = own_hash_seed()
    # xdist's workers inherit it.
    wanted = os.environ["PYTHONHASHSEED"] = job.hash_seed or own or "0"
    changes = {} if own == wanted or sys.flags.ignore_environment else {"PYTHONHASHSEED": wanted}
    if is_started_as_pytest():
        start_again(job.directory, str(config.invocation_params.dir), changes)


def settle_options(config: Any, job: Job) -> None:
    for name in CACHE_OPTIONS:
        if hasattr(config.option, name):
            setattr(config.option, name, False)
    # pytest-randomly seeds `random` before the collection, so parameters can depend on it.
    if getattr(config.option, "randomly_seed", None) in ("default", "last"):
        config.option.randomly_seed = job.randomly_seed
    config.option.loadgroup = False  # It would add "@group" to the ids.
