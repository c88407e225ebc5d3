"""Runs a project's run.py with VUnit's main step replaced: `driver.py list|inputs|serve|NUMBER RUN_PY [ARGUMENT...]`.

list    writes inventory.jsonl.
inputs  does so too, with each test's sources.
serve   compiles, writes `ready`, and forks for each number that arrives on the pipe `pipes/requests`. NUMBER.request
        names the tests, their output goes to `pipes/NUMBER`, and their results to NUMBER.result. When nobody reads
        that pipe any more, the simulation is killed. The request `end` runs the project's post_run.
NUMBER  runs that one request, for a run.py that must see the request's seed from its first line.

All these files are beside this one, as is `misfit`, which says why this VUnit cannot be driven.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import functools
import hashlib
import inspect
import io
import itertools
import json
import os
import re
import runpy
import select
import signal
import sys
import sysconfig
import time
import traceback
from pathlib import Path
from typing import Any, Callable, Iterator, NoReturn

import vunit  # type: ignore
from vunit import VUnit, ostools
from vunit.test import report as reports  # type: ignore

HERE = Path(__file__).resolve().parent
FIRST_DIRECTORY, FIRST_ENVIRONMENT = os.getcwd(), dict(os.environ)
MODE, *PROJECT_COMMAND = sys.argv[1:]
SCRIPT = os.path.abspath(PROJECT_COMMAND[0])
STDOUT = sys.stdout.buffer
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
PR_SET_CHILD_SUBREAPER = 36
# Where the interfaces of VUnit's simulators note what post_run may merge.
COVERAGE_SETS = ("_coverage_files", "_coverage_test_dirs")
NO_MORE_REQUESTS = "end"
# For a file that VUnit compiles: the file that it was preprocessed from, and those that it includes.
ORIGINS: dict[str, set[str]] = {}


def write_json(name: str, value: Any) -> None:
    (HERE / f"{name}.new").write_text(json.dumps(value))
    (HERE / f"{name}.new").rename(HERE / name)


def read_json(name: str) -> Any:
    return json.loads((HERE / name).read_text(encoding="utf-8"))


@contextlib.contextmanager
def noting_misfit() -> Iterator[None]:
    try:
        yield
    except (AttributeError, TypeError) as error:
        if traceback.extract_tb(error.__traceback__)[-1].filename == __file__:
            write_json("misfit", [vunit.__version__, str(error)])
        raise


def parameters(function: Any, known: str) -> set[str]:
    """Those that this VUnit's function has, if they are all known."""
    found = set(inspect.signature(function).parameters)
    if found - set(known.split()):
        raise TypeError(f"{function.__qualname__} takes {', '.join(sorted(found))}")
    return found


def share_output_directory(project: Any, clean: bool) -> None:
    """Replaces VUnit's preparation of that directory, which deletes what others' simulations still read."""
    project._printer = vunit.color_printer.NO_COLOR_PRINTER
    vars(project._args).update(list=False, files=False, compile=False, export_json=None)
    preprocessed = Path(project._preprocessed_path)
    preprocessed.mkdir(parents=True, exist_ok=True)
    if not hasattr(VUnit, "compile_lock"):
        VUnit.compile_lock = open(Path(project._output_path) / "compile.lock", "a")  # noqa: SIM115
        fcntl.flock(VUnit.compile_lock, fcntl.LOCK_EX)
    write_file, file_exists, written = ostools.write_file, ostools.file_exists, set()

    def write_if_changed(name: Any, contents: str, encoding: str = "utf-8") -> None:
        written.add(str(name))
        is_source = Path(name).parent.parent in (preprocessed, Path(project.codecs_path))
        if not (is_source and file_exists(name) and Path(name).read_bytes() == contents.encode(encoding)):
            write_file(name, contents, encoding)

    for name, module in list(sys.modules.items()):
        if name.startswith("vunit.") and getattr(module, "write_file", None) is write_file:
            vars(module)["write_file"] = write_if_changed
    # VUnit gives a preprocessed file another name if its own is taken.
    ostools.file_exists = lambda it: str(it) in written if Path(it).parent.parent == preprocessed else file_exists(it)


def note_origins() -> None:
    verilog = vunit.parsing.verilog.parser.VerilogParser
    preprocess, parse = VUnit._preprocess, verilog.parse

    def noting_original(project: Any, library: str, name: Any, preprocessors: Any) -> Any:
        result = preprocess(project, library, name, preprocessors)
        ORIGINS.setdefault(os.path.abspath(result), set()).add(os.path.abspath(name))
        return result

    def noting_includes(parser: Any, name: Any, *args: Any, **options: Any) -> Any:
        result = parse(parser, name, *args, **options)
        ORIGINS.setdefault(os.path.abspath(name), set()).update(map(os.path.abspath, result.included_files))
        return result

    VUnit._preprocess, verilog.parse = noting_original, noting_includes


def input_finder(project: Any) -> Callable[[str | None], list[str]]:
    """For a testbench's file: run.py, the project's modules that it imported, the file, and all that it depends on."""
    graph, files = project._project.create_dependency_graph(True), project._project.get_source_files_in_order()
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    scripts = {SCRIPT, *(os.path.abspath(it) for it in modules if isinstance(it, str))}
    others = [sysconfig.get_path("stdlib"), *vunit.__path__, project._output_path, HERE]
    foreign = tuple(os.path.join(spell(it), "") for it in others for spell in (os.path.abspath, os.path.realpath))

    def is_of_project(path: str) -> bool:
        return not (path.startswith(foreign) or re.search("/(site|dist)-packages/", path)) and os.path.isfile(path)

    @functools.lru_cache(maxsize=None)
    def inputs_of(testbench: str | None) -> list[str]:
        own = {it for it in files if testbench and os.path.abspath(it.name) == os.path.abspath(testbench)}
        names = {os.path.abspath(it.name) for it in (graph.get_dependencies(own) | own if own else files)}
        paths = scripts.union(names, *(ORIGINS.get(name, ()) for name in names))
        return sorted(re.sub(f"^{re.escape(FIRST_DIRECTORY)}/", "", path) for path in paths if is_of_project(path))

    return inputs_of


def write_inventory(project: Any) -> None:
    inputs_of = input_finder(project) if MODE == "inputs" else lambda _: []
    with open(HERE / "inventory.jsonl", "w", encoding="utf-8") as inventory:
        for suite in project._create_tests(None):
            configuration = getattr(suite, "_test_case", suite)._configuration
            group = None if hasattr(suite, "_test_case") else suite.name
            # A VHDL configuration may bind any file.
            paths = inputs_of(None if getattr(configuration, "vhdl_configuration_name", None) else suite.file_name)
            for name, test in suite.test_information.items():
                tags = sorted({it[1:] for it in (*test.attribute_names, *configuration.attributes) if it[:1] == "."})
                print(json.dumps({"id": name, "tags": tags, "group": group, "known_inputs": paths}), file=inventory)


class Output(io.TextIOWrapper):
    """The file that keeps a simulation's output, without colours, and passes it on at once."""

    def write(self, text: str) -> int:
        for buffer in (self.buffer, STDOUT):
            buffer.write(COLOUR.sub("", text).encode("utf-8", "replace"))
            buffer.flush()
        return len(text)


def claim_test_directory(parent: Path, suite_name: str, seed: str | None) -> Path:
    """An empty directory where VUnit would put it, unless another stage is running the same test there."""
    name = re.sub(r"[^A-Za-z0-9._]", "_", suite_name)[:150] + "_" + hashlib.sha1(suite_name.encode()).hexdigest()
    for number in itertools.count():
        path = parent / (name + (f"_seed_{seed}" if seed else "") + (f"_{number}" if number else ""))
        path.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(BlockingIOError):
            # It is held until this process ends.
            fcntl.flock(os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
    ostools.renew_path(path)
    return path


def simulate(project: Any, simulator: Any, suites: dict[str, Any], number: str) -> None:
    """Runs one request. A test that VUnit does not have gets no status."""
    request = read_json(f"{number}.request")
    seed, names = request["environment"].get("SHARDYARD_SEED"), set(request["tests"])
    result: dict[str, Any] = {"statuses": {}}
    suite = next((suites[name] for name in request["tests"] if name in suites), None)
    if suite:
        suite.keep_matches(lambda name, attribute_names: name in names)
        log = claim_test_directory(Path(project._output_path, "test_output"), suite.name, seed) / "output.txt"
        sys.stdout = sys.stderr = Output(log.open("wb"))
        started = time.monotonic()
        more = {"run_script_path": SCRIPT} if "run_script_path" in RUN_PARAMETERS else {}
        try:
            statuses = suite.run(output_path=str(log.parent), read_output=lambda: log.read_text("utf-8"), **more)
        except BaseException:
            traceback.print_exc()
            statuses = dict.fromkeys(suite.test_names, reports.FAILED)
        result = {
            "statuses": {name: status.name for name, status in statuses.items()},
            "seconds": (time.monotonic() - started) / len(statuses),
            "output": str(log),
            "suite": suite.name,
            "coverage": {it: [str(path) for path in getattr(simulator, it, ())] for it in COVERAGE_SETS},
        }
    write_json(f"{number}.result", result)


def exit_after(work: Callable[[], object]) -> NoReturn:
    """Ends a forked process without returning into run.py."""
    try:
        work()
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def kill_descendants() -> None:
    """Orphans become our children, so this reaches the whole tree, a generation at a time."""
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError, IndexError):
                if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                    os.kill(int(stat.parent.name), signal.SIGKILL)
        time.sleep(0.01)


def watch_request(number: str, run_here: Callable[[], None]) -> None:
    """Runs a request in a child, until that ends or nobody reads its output."""
    pipe = os.open(HERE / "pipes" / number, os.O_WRONLY)
    os.dup2(pipe, 1)
    os.dup2(pipe, 2)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    environment = read_json(f"{number}.request")["environment"]
    has_ended, held_by_child = os.pipe()
    os.set_inheritable(held_by_child, True)

    def run_in_child() -> None:
        if "SHARDYARD_SEED" in environment:
            os.chdir(FIRST_DIRECTORY)
            words = [sys.executable, str(HERE / "driver.py"), number, *PROJECT_COMMAND]
            os.execve(sys.executable, words, {**FIRST_ENVIRONMENT, **environment})
        os.environ.update(environment)
        run_here()

    child = os.fork() or exit_after(run_in_child)
    os.close(held_by_child)
    events = select.poll()
    events.register(pipe, select.POLLERR)
    events.register(has_ended, select.POLLHUP)
    # What the child has started may hold its end of the pipe open.
    while not events.poll(500) and not os.waitpid(child, os.WNOHANG)[0]:
        pass
    kill_descendants()


def serve(run_request: Callable[[str], None]) -> list[str]:
    """Gives the numbers of the requests."""
    numbers: list[str] = []
    watchers: list[int] = []
    os.mkfifo(HERE / "pipes" / "requests")
    with open(os.open(HERE / "pipes" / "requests", os.O_RDWR), encoding="ascii") as requests:
        write_json("ready", True)
        for number in iter(lambda: requests.readline().strip(), NO_MORE_REQUESTS):
            numbers.append(number)
            watchers = [it for it in watchers if not os.waitpid(it, os.WNOHANG)[0]]
            sys.stdout.flush()
            watchers.append(
                os.fork() or exit_after(lambda: watch_request(numbers[-1], lambda: run_request(numbers[-1])))
            )
    for watcher in watchers:
        os.waitpid(watcher, 0)
    return numbers


def results_of(project: Any, simulator: Any, numbers: list[str]) -> Any:
    """What post_run is told. A simulation that was killed is not in it."""
    report = reports.TestReport(printer=project._printer)
    is_later = "seed" in inspect.signature(reports.TestResult).parameters
    for result in (read_json(f"{it}.result") for it in numbers if (HERE / f"{it}.result").exists()):
        for name, status in result["statuses"].items():
            more = {"test_suite_name": result["suite"], "start_time": 0, "seed": None} if is_later else {}
            report.add_result(name, getattr(reports, status.upper()), result["seconds"], result["output"], **more)
        for name, paths in result.get("coverage", {}).items():
            getattr(simulator, name, set()).update(paths)
    return vunit.ui.results.Results(project._output_path, simulator, report)


@noting_misfit()
def replacement_main(project: Any, post_run: Callable[..., None] | None) -> bool:
    if VUnit.compile_lock.closed:
        print("run.py calls VUnit's main() twice: give each project a run.py and a stage of its own", flush=True)
        os._exit(1)
    if MODE in ("list", "inputs"):
        write_inventory(project)
        VUnit.compile_lock.close()
        return True
    if MODE != "serve":
        project._args.seed = f"{int(os.environ['SHARDYARD_SEED']):016x}"
    simulator = project._create_simulator_if()
    suites = {name: suite for suite in project._create_tests(simulator) for name in suite.test_names}
    project._compile(simulator)
    sys.stdout.flush()
    VUnit.compile_lock.close()
    if MODE != "serve":
        exit_after(lambda: simulate(project, simulator, suites, MODE))
    numbers = serve(lambda number: simulate(project, simulator, suites, number))
    if post_run:
        post_run(results=results_of(project, simulator, numbers))
    return True


sys.argv, sys.path[0] = list(PROJECT_COMMAND), str(Path(PROJECT_COMMAND[0]).resolve().parent)
if MODE.isdigit():
    # The server has printed all this already, and it is not the test's output.
    sys.stdout = io.StringIO()
with noting_misfit():
    RUN_PARAMETERS = parameters(vunit.test.suites.TestRun.run, "self output_path read_output run_script_path")
    parameters(VUnit._create_output_path, "self clean")
    parameters(VUnit._main_run, "self post_run")
    VUnit._create_output_path, VUnit._main_run = share_output_directory, replacement_main
    if MODE == "inputs":
        note_origins()
    runpy.run_path(PROJECT_COMMAND[0], run_name="__main__")
