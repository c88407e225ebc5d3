"""One build, step for step as the example's Jenkinsfile runs it, with an agent for each shard."""

from __future__ import annotations

import itertools
import json
import signal
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from .site import EXAMPLE, Ran, Site

# Each with its chip.
BOARDS = {"icestick": "1k", "icebreaker": "5k"}
DESIGNS = ("adder", "mac")
NETLISTS = [f"{design}.net" for design in DESIGNS]
ROUTES = [f"{board}/{design}" for board in BOARDS for design in DESIGNS]
FLOWS = [*NETLISTS, *ROUTES]
NEEDS = {"coverage": ["unit"], "synth": ["lint"], "route": ["bench", "synth"]}


class Build:
    def __init__(self, site: Site, bug: str | None = None, new_image: bool = False, like: Build | None = None) -> None:
        """With `like`, it has the designs of that build, which must be the last, and may reuse what passed there."""
        site.builds += 1
        site.images += new_image
        self.site, self.number = site, site.builds
        self.version: int = like.version if like else self.number
        self._reusable = like.passes() & set(FLOWS) if like else set()
        self.env = {"BUILD_TAG": f"jenkins-netc-{self.number}", "JOB_NAME": "netc", "BUILD_NUMBER": str(self.number)}
        self.is_aborted = False
        # Whether the Jenkinsfile's `finally` still runs.
        self.has_controller = True
        # What Jenkins would show.
        self.is_green = True
        self._steps = 0
        self.hardware: dict[str, int] = {}
        self._agents: dict[str, Path] = {}
        site.ledger.write_text("")
        site.bug.write_text(bug or "")
        site.log(f"build {self.number}")

    def noted(self, event: str) -> list[str]:
        """The tests for which the ledger has this event, once for each time."""
        lines = (line.partition(" ") for line in self.site.ledger.read_text().splitlines())
        return [test for kind, _, test in lines if kind == event]

    def passes(self) -> set[str]:
        """The tests that have really passed on this build's designs."""
        return self._reusable | set(self.noted("pass"))

    def progress(self) -> int:
        return 2 * self._steps + self.site.ledger.read_text().count("\n")

    def _checkout(self, agent: str) -> Path:
        """The designs hold their version, so that a stale bitstream shows."""
        workspace = self.site.workspace(agent)
        for design in (EXAMPLE / "designs").iterdir():
            (workspace / "designs" / design.name).write_text(f"{design.read_text()}version[16] = {self.version}\n")
        recipe = (EXAMPLE / "Containerfile").read_text()
        (workspace / "Containerfile").write_text(f"{recipe}LABEL version={self.site.images}\n")
        return workspace

    def ask(self, text: str, agent: str = "first", **env: str) -> Ran:
        """Runs shell text for this build, but not as one of its steps."""
        if agent not in self._agents:
            self._agents[agent] = self._checkout(agent)
        return self.site.run(text, self._agents[agent], {**self.env, **env})

    def _step(self, text: str, agent: str = "first", even_so: bool = False) -> Ran:
        ran = Ran(-1, "")
        if not self.is_aborted or (even_so and self.has_controller):
            ended = self.site.dir / "ended" / uuid.uuid4().hex
            self._steps += 1
            ran = self.ask(text, agent, CHAOS_STEP_ENDED=str(ended))
            ended.touch()
            # Jenkins signals what a step has left on its agent.
            for process in self.site.processes() if self.has_controller else ():
                if process.step_ended == ended and not process.is_on_cluster:
                    process.signal(signal.SIGTERM)
        self.is_green &= ran.status == 0
        return ran

    def _shards(self) -> None:
        listed = self._step("shard-plan list --json")
        if listed.status != 0:
            return
        shards = json.loads(listed.stdout)["shards"]
        runs: dict[str, list[Future[bool]]] = {}

        def run(shard: str, stage: str) -> bool:
            has_passed = [started.result() for need in NEEDS.get(stage, []) for started in runs.get(need, [])]
            is_skipped = stage != "coverage" and not all(has_passed)
            return not is_skipped and self._step(f". ci/shims; shard-plan run {shard}", shard).status == 0

        with ThreadPoolExecutor(len(shards)) as pool:
            for shard in shards:
                runs.setdefault(shard["stage"], []).append(pool.submit(run, shard["name"], shard["stage"]))
            for started in itertools.chain(*runs.values()):
                started.result()
        self._step("timing-merge update || true; timing-merge report")

    def _publish(self) -> None:
        self._step("orphan-reaper --this-build || true", even_so=True)
        self._step("bitstream-handoff publish", even_so=True)
        # The hardware job follows, and has a result of its own.
        for board in () if self.is_aborted else BOARDS:
            self._steps += 1
            self.hardware[board] = self.ask(f"ci/hardware {board}", "lab").status

    def run(self) -> None:
        planning = ("shard-plan check", "ci/image", ". ci/shims; shard-plan make")
        if all(self._step(text).status == 0 for text in planning):
            self._shards()
        self._publish()

    def rerun(self) -> None:
        """Someone mends the failing test, and runs again what failed or never ran."""
        self.site.bug.write_text("")
        self.is_aborted, self.has_controller, self.is_green = False, True, True
        if self._step("shard-plan rerun").status == 0:
            self._shards()
        self._publish()
