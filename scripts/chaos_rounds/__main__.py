"""Runs tests/examples/fpga under seeded faults, with orphan-reaper and prune running all the while.

Each round is a build with one or two faults, at times a rerun of what failed, and then a clean build, which
mostly has the same designs and reuses what it can. What the programs say is held against a ledger that the tests
themselves write. A seed fixes the faults and the events at which they strike, but not the scheduler, so a failure may
take several tries to come again. The first failure ends the run with status 1, and its directory is kept.

SHARDYARD_BIN names the programs' directory (default: a debug build), and SHARDYARD_TEST_PYTHON a Python with pytest.
"""

from __future__ import annotations

import argparse
import collections
import os
import random
import signal
import sys
import time
from typing import Counter

from . import checks, faults
from .pipeline import Build
from .site import Broken, Site

# prune keeps unfinished builds for a month, so a site is not used for ever.
ROUNDS_ON_A_SITE = 10


def play(site: Site, seed: int, tally: Counter[str]) -> str:
    dice = random.Random(seed)
    bug = dice.choice(checks.TESTS) if dice.random() < 0.2 else None
    strikes = faults.draw(dice)
    site.log(f"seed {seed}: {', '.join(map(str, strikes))}; the failing test is {bug}")
    build = Build(site, bug, new_image=dice.random() < 0.3)
    with faults.striking(build, strikes):
        build.run()
    checks.nothing_is_left(site)
    verdict = checks.verdict(build)
    checks.ran_once(build)
    checks.packages(build)

    if verdict == "red" and dice.random() < 0.4:
        build.rerun()
        checks.passed(build, is_first_try=False)
        verdict = "red, then green on a rerun"

    with site.cron_must_be_quiet():
        clean = Build(site, like=build if dice.random() < 0.7 else None)
        clean.run()
        checks.passed(clean, is_first_try=True)

    landed = [strike.kind for strike in strikes if strike.has_landed]
    reused = len(checks.TESTS) - len(clean.noted("start"))
    tally.update([*landed, f"builds: {verdict}", *["tests reused by clean builds"] * reused])
    return f"{' + '.join(landed) or 'no fault landed'}{', a failing test' if bug else ''}: {verdict}"


def main() -> int:
    parser = argparse.ArgumentParser(
        "scripts/chaos", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=200, help="how many (default: 200)")
    parser.add_argument("--seed", type=int, default=1, help="of the first round; the others count on (default: 1)")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    seeds = range(options.seed, options.seed + options.rounds)
    tally: Counter[str] = collections.Counter()
    for first in range(0, len(seeds), ROUNDS_ON_A_SITE):
        with Site() as site:
            for seed in seeds[first : first + ROUNDS_ON_A_SITE]:
                start = time.monotonic()
                try:
                    story = play(site, seed, tally)
                except Broken as why:
                    print(f"FAILED seed {seed}: {why}\n\n{site.keep()}")
                    return 1
                print(f"ok     seed {seed} ({time.monotonic() - start:.0f} s) {story}", flush=True)
    print("\n".join(f"{count:5} {what}" for what, count in sorted(tally.items())))
    print(f"{len(seeds)} rounds passed, in {sum(os.times()[:4]):.0f} s of CPU besides the cluster's")
    return 0


sys.exit(main())
