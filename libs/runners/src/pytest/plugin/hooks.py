"""The hooks that pytest finds in this file. They register the rest."""

import glob
import os
from typing import Any, Dict, Generator, List, Tuple

import pytest

from .controller import Controller
from .job import HERE, IS_EMBEDDED, Job, embedded_job, find_job
from .listing import Lister
from .problems import Problems
from .seeds import settle_options, start_as_planned
from .unmeasured import hide_from_coverage
from .worker import Worker


def require_xdist(pluginmanager: Any, job: Job) -> None:
    if job.workers > 1 and not hasattr(pluginmanager.hook, "pytest_xdist_make_scheduler"):
        raise pytest.UsageError(f"the plan has {job.workers} workers: install pytest-xdist, or plan with one worker")


def without_ours(config: Any, args: List[str]) -> List[str]:
    return [arg for arg in args if (config.invocation_params.dir / arg).name != HERE.name]


def pytest_plugin_registered() -> None:
    # For each plug-in, since a conftest that is loaded after us may be the first to import coverage.py.
    if IS_EMBEDDED:
        hide_from_coverage()


def pytest_addoption(parser: Any, pluginmanager: Any) -> None:
    if not IS_EMBEDDED:
        parser.addoption("--shardyard-collect", metavar="FILE", help="write shardyard's inventory to FILE, run nothing")
        return
    parser.addoption("--shardyard-planned", action="store_true", help="makes pytest fail if this plug-in is not loaded")
    config = pluginmanager.get_plugin("pytestconfig")
    known = config.known_args_namespace
    if not without_ours(config, known.file_or_dir):
        # Our directory was the only path, which kept pytest from loading the conftests that it loads when given none.
        known.file_or_dir = []
        config.pytest_load_initial_conftests(config)
    # pytest would only say that it does not know --numprocesses.
    require_xdist(pluginmanager, embedded_job())


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, None, None]:
    # pytest-cov decides here whether there will be workers. Only a carried copy is loaded in time to be called.
    known, workers = early_config.known_args_namespace, int(os.environ.get("SHARDYARD_WORKERS", "1"))
    if workers > 1 and hasattr(known, "numprocesses") and "SHARDYARD_PYTEST_ACTIVE" not in os.environ:
        known.numprocesses = workers
    yield


def default_paths(config: Any, job: Job) -> List[str]:
    """Where to look if no path was given."""
    files = [config.rootpath / name for name in sorted({job.node_id(test).split("::")[0] for test in job.tests})]
    if job.by_file and files and all(file.is_file() for file in files):
        return [str(file) for file in files]
    patterns = config.getini("testpaths") if config.invocation_params.dir == config.rootpath else []
    if config.option.pyargs and patterns:
        return list(patterns)
    found = [path for pattern in patterns for path in sorted(glob.glob(pattern, recursive=True))]
    return found or [str(config.invocation_params.dir)]


# Each with the user's --dist, which xdist is about to change.
JOBS: Dict[int, Tuple[Job, str]] = {}


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    job, is_worker = find_job(config), hasattr(config, "workerinput")
    if not job:
        yield
        return
    if not is_worker:
        start_as_planned(config, job)
    JOBS[id(config)] = job, getattr(config.option, "dist", "no")
    settle_options(config, job)
    if IS_EMBEDDED:
        config.args = without_ours(config, config.args) or default_paths(config, job)
    if job.inventory:
        config.option.collectonly = True
        yield
        return
    if job.workers > 1 and not is_worker and hasattr(config.option, "numprocesses"):
        config.option.numprocesses = job.workers
    problems = Problems(config, job)
    config.pluginmanager.register(problems)
    raised = (yield).excinfo
    problems.check_ending(raised[1] if raised else None)


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "shard(number): keep this test on that shard, counted from 0")
    config.addinivalue_line("markers", "shardyard(timeout, seeds, memory, inputs, watch): what this test needs")
    config.addinivalue_line("markers", "xdist_group(name): keep these tests on one worker, in order")
    if id(config) not in JOBS:
        return
    job, dist = JOBS.pop(id(config))
    require_xdist(config.pluginmanager, job)
    # The hooks of a conftest apply only below its directory, so these are plug-ins of their own.
    if job.inventory:
        config.pluginmanager.register(Lister(config, job.inventory, dist))
    elif getattr(config.option, "dist", "no") != "no" and config.option.tx and not config.option.collectonly:
        config.pluginmanager.register(Controller(config, job))
    else:
        config.pluginmanager.register(Worker(config, job))
