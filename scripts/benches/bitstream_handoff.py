"""Publishing 1 GB against `zip -r`, and a package over 4 GB against other readers."""

from __future__ import annotations

import os
import random
import shutil
import sys
from pathlib import Path
from typing import Callable

from .measure import Bench

ZIP = "root/artifacts/ci_runs/soc/1/zips/default/U250.zip"
MEGABYTE = 1 << 20
FRAME = 404  # bytes in a configuration frame of a 7-series FPGA


def write_bitstream(path: Path, megabytes: int, seed: int) -> None:
    """Like a design that fills half of its device: frames that are empty, sparse or dense."""
    generator = random.Random(seed)
    sparse = bytes(0 if byte < 170 else 1 << byte % 8 for byte in range(256))
    with path.open("wb") as file:
        for _ in range(megabytes):
            frames = []
            for kind in generator.choices("0sd", (5, 4, 1), k=MEGABYTE // FRAME + 1):
                frame = bytes(FRAME) if kind == "0" else generator.randbytes(FRAME)
                frames.append(frame.translate(sparse) if kind == "s" else frame)
            file.write(b"".join(frames)[:MEGABYTE])


def write_noise(path: Path, megabytes: int, _seed: int = 0) -> None:
    """Like an encrypted bitstream."""
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(MEGABYTE))


def hand_off(bench: Bench) -> tuple[float, float]:
    """Stages, publishes and fetches `deploy`. Gives the seconds until it is published, and the peak memory."""
    stage = bench.cost(["bitstream-handoff", "stage", "--board", "U250", "deploy"])
    publish = bench.cost(["bitstream-handoff", "publish"])
    fetch = bench.cost(["bitstream-handoff", "fetch", "--board", "U250", "fetched"])
    bench.run(["diff", "-r", "deploy", "fetched/deploy"])
    bench.note(f"stage {stage.seconds:.1f}s, publish {publish.seconds:.1f}s, fetch {fetch.seconds:.1f}s")
    return stage.seconds + publish.seconds, max(stage.megabytes, publish.megabytes, fetch.megabytes)


def against_zip(bench: Bench, name: str, write: Callable[[Path, int, int], None]) -> None:
    deploy, peer = bench.scratch / "deploy", bench.scratch / "peer.zip"
    deploy.mkdir()
    # Deflate looks back 32 KB, so copies are as much work as different files.
    write(deploy / "0.bit", 64, 0)
    for model in range(1, 16):
        shutil.copy(deploy / "0.bit", deploy / f"{model}.bit")
    os.sync()
    seconds, memory = hand_off(bench)
    size = (bench.scratch / ZIP).stat().st_size
    bench.note(f"1 GB of {name}: stage and publish take {seconds:.1f}s, for a zip of {size >> 20} MB")
    bench.target(f"1 GB of {name}: {memory:.0f} MB at the peak", "under 100 MB", memory < 100)
    # Our own level, and zip's default. zip uses one core, and we use all.
    for level in ("-2", "-6"):
        zipped = bench.run(["zip", "-qr", level, peer, "deploy"])
        figure = f"{zipped / seconds:.1f} times as fast as zip {level}, whose file has {peer.stat().st_size >> 20} MB"
        bench.target(figure, "2 times", zipped >= 2 * seconds)
        peer.unlink()
    for tree in ("deploy", "root/artifacts", "fetched"):
        shutil.rmtree(bench.scratch / tree)


def over_four_gigabytes(bench: Bench) -> None:
    deploy = bench.scratch / "deploy"
    deploy.mkdir()
    write_noise(deploy / "big.bit", 4200)
    (deploy / "last.txt").write_text("lies beyond 4 GB\n")
    _, memory = hand_off(bench)
    bench.run(["unzip", "-tq", ZIP])
    bench.run([sys.executable, "-c", "import sys, zipfile; sys.exit(zipfile.ZipFile(sys.argv[1]).testzip())", ZIP])
    size = (bench.scratch / ZIP).stat().st_size
    figure = f"a zip of {size / (1 << 30):.1f} GB, in {memory:.0f} MB, passes unzip -t and Python's zipfile"
    bench.target(figure, "over 4 GB, under 100 MB", size > 1 << 32 and memory < 100)


def main(bench: Bench) -> None:
    bench.env.update(SHARDYARD_JOB="soc", SHARDYARD_BUILD="1", SHARDYARD_LOG="warn")
    against_zip(bench, "bitstreams", write_bitstream)
    if bench.setting("SHARDYARD_BENCH_LONG", "1 for 1 GB of noise and a zip over 4 GB, which needs 13 GB of space"):
        against_zip(bench, "noise", write_noise)
        over_four_gigabytes(bench)
