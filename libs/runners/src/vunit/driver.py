"""Runs a project's run.py with VUnit's main step replaced: `driver.py list|define|serve|NUMBER RUN_PY [ARGUMENT...]`.

list    writes inventory.jsonl.
define  does so too, with a digest of the names of the sources that count for each test.
serve   compiles, forks the workers, and runs the project's post_run when they have ended. A worker forks for each task,
        whose results go to NUMBER.result.
NUMBER  runs the one task in NUMBER.task, for a run.py that must see its seed from its first line.

All these files are beside this one, as is `misfit`, which says why this VUnit cannot be driven.
"""

from __future__ import annotations

import contextlib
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
import sys
import time
import traceback
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, NoReturn

import vunit  # type: ignore
from vunit import VUnit, ostools
from vunit.test import report as reports  # type: ignore

from ..protocol import Link, Task, adopt_variables, is_watched, mark, start_again, tell

HERE = Path(__file__).resolve().parent
adopt_variables(HERE)
start_again(HERE, os.getcwd(), {})
IS_WATCHED = is_watched(HERE)
FIRST_DIRECTORY, FIRST_ENVIRONMENT = os.getcwd(), dict(os.environ)
MODE, *PROJECT_COMMAND = sys.argv[1:]
SCRIPT = os.path.abspath(PROJECT_COMMAND[0])
STDOUT = sys.stdout.buffer
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Where the interfaces of VUnit's simulators note what post_run may merge.
COVERAGE_SETS = ("_coverage_files", "_coverage_test_dirs")
# What VUnit and we keep in the output directory, beside the simulator's libraries.
OWN_OUTPUT = ("codecs", "compile.lock", "preprocessed", "project_database", "test_output")
# For a file that VUnit compiles: the file that it was preprocessed from, and those that it includes.
ORIGINS: dict[str, set[str]] = {}
# The modes that the watcher has been told of, the present one last.
MODES = ["strict"]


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


def trust_output(project: Any) -> None:
    """VUnit keeps its own output up to date by its sources' content, and those count in its place."""
    top = Path(project._output_path)
    own = {*OWN_OUTPUT, Path(project._simulator_output_path).name}
    with in_mode("muted"):
        has_others = top.is_dir() and not own.issuperset(os.listdir(top))
    for path in [top / name for name in own] if has_others else [top]:
        mark("ours", path)


def share_output_directory(project: Any, clean: bool) -> None:
    """Replaces VUnit's preparation of that directory, which deletes what others' simulations still read."""
    project._printer = vunit.color_printer.NO_COLOR_PRINTER
    vars(project._args).update(list=False, files=False, compile=False, export_json=None)
    if IS_WATCHED:
        trust_output(project)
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


@contextlib.contextmanager
def in_mode(mode: str) -> Iterator[None]:
    """In "bulk" VUnit reads and compiles all sources, and each counts only for the tests that depend on it."""
    MODES.append(mode)
    if IS_WATCHED:
        mark(mode)
    try:
        yield
    finally:
        MODES.pop()
        if IS_WATCHED:
            mark(MODES[-1])


def sources_of(project: Any, suites: Iterable[Any]) -> dict[str, list[str]]:
    """By each simulation's name: its testbench's file, and all that VUnit finds that to depend on."""
    graph, files = project._project.create_dependency_graph(True), project._project.get_source_files_in_order()

    @functools.lru_cache(maxsize=None)
    def of_testbench(testbench: str | None) -> list[str]:
        own = {it for it in files if testbench and os.path.abspath(it.name) == os.path.abspath(testbench)}
        names = {os.path.abspath(it.name) for it in (graph.get_dependencies(own) | own if own else files)}
        return sorted(names.union(*(ORIGINS.get(name, ()) for name in names)))

    def of_suite(suite: Any) -> list[str]:
        # A VHDL configuration may bind any file.
        configuration = getattr(suite, "_test_case", suite)._configuration
        return of_testbench(None if getattr(configuration, "vhdl_configuration_name", None) else suite.file_name)

    return {suite.name: of_suite(suite) for suite in suites}


def digest_of_names(sources: Iterable[str]) -> str:
    """A path outside may differ between machines."""
    names = (os.path.relpath(it) if it.startswith(f"{FIRST_DIRECTORY}/") else os.path.basename(it) for it in sources)
    return hashlib.sha256(os.fsencode("\0".join(sorted(names)))).hexdigest()[:32]


def definitions_of(project: Any, suites: list[Any]) -> dict[str, str]:
    """An edit to any file may change which sources a test uses, or which no test uses. Those count for all."""
    sources, files = sources_of(project, suites), project._project.get_source_files_in_order()
    unused = digest_of_names({os.path.abspath(it.name) for it in files}.difference(*sources.values()))
    return {name: digest_of_names(own) + unused for name, own in sources.items()}


def write_inventory(project: Any) -> None:
    suites = list(project._create_tests(None))
    definitions = definitions_of(project, suites) if MODE == "define" else {}
    with open(HERE / "inventory.jsonl", "w", encoding="utf-8") as inventory:
        for suite in suites:
            configuration = getattr(suite, "_test_case", suite)._configuration
            group = None if hasattr(suite, "_test_case") else suite.name
            definition = definitions.get(suite.name)
            for name, test in suite.test_information.items():
                tags = sorted({it[1:] for it in (*test.attribute_names, *configuration.attributes) if it[:1] == "."})
                print(json.dumps({"id": name, "tags": tags, "group": group, "definition": definition}), file=inventory)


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


def simulate(project: Any, simulator: Any, suites: dict[str, Any], sources: dict[str, list[str]], number: str) -> None:
    """Runs one task. A test that VUnit does not have gets no status."""
    task = read_json(f"{number}.task")
    seed, names = task["variables"].get("SHARDYARD_SEED"), set(task["tests"])
    result: dict[str, Any] = {"statuses": {}}
    suite = next((suites[name] for name in task["tests"] if name in suites), None)
    if suite:
        for path in sources.get(suite.name, ()):
            mark("reads", path)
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
        os._exit(1)
    os._exit(0)


def run_task(link: Link, task: Task, run_here: Callable[[str], None]) -> None:
    """Runs it in a child, whose output goes both to ours and to the task's file."""
    number = str(task["number"])
    write_json(f"{number}.task", task)
    printed, held_by_child = os.pipe()

    def run_in_child() -> None:
        os.dup2(held_by_child, 1)
        os.dup2(held_by_child, 2)
        if "SHARDYARD_SEED" in task["variables"]:
            os.chdir(FIRST_DIRECTORY)
            ours = {name: value for name, value in os.environ.items() if name.startswith("SHARDYARD_")}
            words = [sys.executable, str(HERE / "driver.py"), number, *PROJECT_COMMAND]
            os.execve(sys.executable, words, {**FIRST_ENVIRONMENT, **ours})
        run_here(number)

    with link.running(task, sweeps=True) as result, open(link.output_of(task), "wb", buffering=0) as output:
        child, has_ended = os.fork() or exit_after(run_in_child), False
        os.close(held_by_child)
        # What the child has started may hold its end of the pipe open.
        while not has_ended:
            has_ended = bool(os.waitpid(child, os.WNOHANG)[0])
            data = os.read(printed, 1 << 20) if select.select([printed], [], [], 0 if has_ended else 0.1)[0] else None
            if data == b"" and not has_ended:
                has_ended = bool(os.waitpid(child, 0))
            for file in (output, STDOUT):
                file.write(data or b"")
                file.flush()
        os.close(printed)
    more = read_json(f"{number}.result") if (HERE / f"{number}.result").exists() else {}
    tell(HERE, result={**result, "outcome": "passed", "has_output": True, "more": more})


def serve(run_here: Callable[[str], None]) -> None:
    def work(number: int) -> None:
        link = Link(HERE, number, lambda *_: None)
        for unit in iter(link.take, []):
            for task in unit:
                run_task(link, task, run_here)

    count = int(os.environ["SHARDYARD_WORKERS"])
    workers = {os.fork() or exit_after(functools.partial(work, number)): number for number in range(count)}
    while workers:
        pid, status = os.wait()
        if pid in workers:
            tell(HERE, gone={"worker": workers.pop(pid), "has_crashed": bool(status), "of": "VUnit"})


def results_of(project: Any, simulator: Any) -> Any:
    """What post_run is told. A simulation that was killed is not in it."""
    report = reports.TestReport(printer=project._printer)
    is_later = "seed" in inspect.signature(reports.TestResult).parameters
    for result in (read_json(it.name) for it in sorted(HERE.glob("*.result"), key=lambda it: int(it.stem))):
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
    if MODE in ("list", "define"):
        write_inventory(project)
        VUnit.compile_lock.close()
        return True
    if MODE != "serve":
        project._args.seed = f"{int(os.environ['SHARDYARD_SEED']):016x}"
    elif re.fullmatch("[0-9a-fA-F]{16}", os.environ.get("SHARDYARD_DRAWN_SEED", "")):
        project._args.seed = os.environ["SHARDYARD_DRAWN_SEED"]
    with in_mode("bulk"):
        simulator = project._create_simulator_if()
        suites = {name: suite for suite in project._create_tests(simulator) for name in suite.test_names}
        project._compile(simulator)
        sources = sources_of(project, suites.values()) if IS_WATCHED else {}
    if IS_WATCHED:
        guards = {suites[name].name for name in read_json("guards.json") if name in suites}
        for path in {path for guard in guards for path in sources[guard]}:
            mark("apart", path)
    sys.stdout.flush()
    VUnit.compile_lock.close()
    if MODE != "serve":
        exit_after(lambda: simulate(project, simulator, suites, sources, MODE))
    serve(lambda number: simulate(project, simulator, suites, sources, number))
    if post_run:
        post_run(results=results_of(project, simulator))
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
    if MODE == "define" or IS_WATCHED:
        note_origins()
    if IS_WATCHED:
        mark("strict")
        library = vunit.ui.library.Library
        library.add_source_files = in_mode("bulk")(library.add_source_files)
        library.add_source_file = in_mode("bulk")(library.add_source_file)
    runpy.run_path(PROJECT_COMMAND[0], run_name="__main__")
