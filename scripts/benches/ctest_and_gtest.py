"""The runners ctest and gtest beside each tool's own parallel run, with no timings; and 50,000 empty tests."""

from __future__ import annotations

import random
from concurrent.futures import ThreadPoolExecutor

from .measure import Bench

WORKERS = 4
SECONDS = 60
TESTS = 400
# A case for each line of the file `times`, which sleeps for so many seconds.
PROGRAM = """#include <gtest/gtest.h>
#include <unistd.h>
#include <fstream>
struct Sleep : testing::Test {
  double seconds;
  explicit Sleep(double seconds) : seconds(seconds) {}
  void TestBody() override { if (seconds > 0) usleep(seconds * 1e6); }
};
int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::ifstream times("times");
  double seconds;
  for (int i = 0; times >> seconds; i++)
    testing::RegisterTest("Sleep", ("t" + std::to_string(i)).c_str(), nullptr, nullptr, __FILE__, 1,
                          [=] { return new Sleep(seconds); });
  return RUN_ALL_TESTS();
}
"""
OWN_RUNS = {
    "ctest": f"ctest --test-dir build -j {WORKERS}",
    "gtest": f"seq 0 {WORKERS - 1} | GTEST_TOTAL_SHARDS={WORKERS} xargs -P0 -I@ env GTEST_SHARD_INDEX=@ ../cases",
}
TARGETS = {"ctest": "build", "gtest": "../cases"}


def measure(outer: Bench, runner: str, how: str, times: list[float]) -> float:
    """The seconds of the tool's `own` run, or of `make` and then `run` or `work`."""
    bench = outer.nested(f"{runner}-{how}-{len(times)}")
    (bench.scratch / "build").mkdir()
    (bench.scratch / "times").write_text("".join(f"{seconds:f}\n" for seconds in times))
    tests = "".join(f"add_test(t{number} /bin/sleep {seconds:f})\n" for number, seconds in enumerate(times))
    (bench.scratch / "build/CTestTestfile.cmake").write_text(tests)
    (bench.scratch / "shardyard.toml").write_text(
        f"runner = '{runner}'\ntargets = ['{TARGETS[runner]}']\n[[stage]]\nname = 'unit'\nworkers = {WORKERS}\n"
    )
    ours = f"shard-plan make && shard-plan {'run --all' if how == 'run' else how}"
    return bench.run(["sh", "-c", OWN_RUNS[runner] if how == "own" else ours])


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_LOG="error", SHARDYARD_JOB="bench", SHARDYARD_BUILD="1")
    (bench.scratch / "cases.cc").write_text(PROGRAM)
    bench.run(["g++", "-o", "cases", "cases.cc", "-lgtest", "-pthread"])
    generator = random.Random(1)
    weights = [generator.lognormvariate(0, 0.7) for _ in range(TESTS)]
    times = [weight * SECONDS * WORKERS / sum(weights) for weight in weights]
    runs = [(runner, how) for runner in OWN_RUNS for how in ("own", "run", "work")]
    with ThreadPoolExecutor(len(runs)) as pool:
        seconds = dict(zip(runs, pool.map(lambda run: measure(bench, run[0], run[1], times), runs)))
    for runner in OWN_RUNS:
        own, run, work = (seconds[runner, how] for how in ("own", "run", "work"))
        figure = f"{runner}, {TESTS} tests: {run / own:.3f} of its own parallel run's {own:.1f} s"
        bench.target(figure, "1.05", run <= 1.05 * own)
        bench.note(f"{runner}, as an agent of `work`: {work / own:.3f}")
    for runner in OWN_RUNS:
        bench.note(f"{runner}, 50,000 empty tests: {measure(bench, runner, 'run', [0.0] * 50_000):.1f} s")
