"""cache-fetch against cp, sha256sum, zstd and gzip."""

from __future__ import annotations

import os
import shutil
import subprocess
import tarfile
from pathlib import Path

from .measure import Bench

GIGABYTE = 1 << 30
STREAM_BYTES = 400 << 20

# An engine that only passes the stream on, so that the figures are ours and the codecs', not an engine's.
ENGINE = """#!/bin/sh
case $1 in
image) [ -e present ] && echo 0123456789abcdef ;;
info) echo host=bench store= ;;
save) exec cat image.tar ;;
load) cat >/dev/null && : >present ;;
esac
"""


def main(bench: Bench) -> None:
    bench.note(f"load average at the start: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    small_hit(bench)
    large_hit(bench)
    image_stream(bench)


def remove(bench: Bench, *names: str) -> None:
    subprocess.run(["rm", "-rf", *names], cwd=bench.scratch, check=True)


def small_hit(bench: Bench) -> None:
    (bench.scratch / "small").write_bytes(os.urandom(4096))
    bench.run(["cache-fetch", "put", "small", "small"])
    # Whole paths, so that neither pays for a search of PATH.
    ours, cp = (shutil.which(name, path=bench.env["PATH"]) or name for name in ("cache-fetch", "cp"))
    hit, copy = bench.race(
        [[ours, "get", "small", "dest"], [cp, "small", "dest"]],
        rounds=300,
        before=lambda: (bench.scratch / "dest").unlink(missing_ok=True),
    )
    figure = f"a hit of 4 KB: {hit * 1000:.2f} ms, {hit / copy:.2f} times cp's {copy * 1000:.2f} ms"
    bench.target(figure, "at most 3 times", hit <= 3 * copy)


def large_hit(bench: Bench) -> None:
    with open(bench.scratch / "large", "wb") as large:
        for _ in range(GIGABYTE >> 20):
            large.write(os.urandom(1 << 20))
        os.fsync(large.fileno())
    bench.run(["cache-fetch", "put", "large", "large"])
    get = ["cache-fetch", "get", "large", "dest"]
    peer = ["sh", "-c", "cp large dest && sha256sum dest"]
    hit, copy = bench.race([get, peer], rounds=3, before=lambda: remove(bench, "dest"))
    figure = f"a verified hit of 1 GB: {hit:.2f} s, {hit / copy:.2f} of the {copy:.2f} s of cp then sha256sum"
    bench.target(figure, "at most 0.5", hit <= copy / 2)
    remove(bench, "dest")
    megabytes = bench.cost(get).megabytes
    bench.run(["cmp", "large", "dest"])
    bench.target(f"its peak memory: {megabytes:.1f} MB", "under 50 MB", megabytes < 50)
    remove(bench, "large", "dest", "root/cache")


def write_stream(path: Path) -> None:
    """A tar archive of this machine's programs and libraries, which is what an image holds."""
    with tarfile.open(path, "w") as archive:
        for top in ("/usr/bin", "/usr/lib", "/usr/share"):
            for file in sorted(Path(top).rglob("*")):
                if not file.is_symlink() and file.is_file() and os.access(file, os.R_OK):
                    archive.add(file)
                if archive.offset >= STREAM_BYTES:
                    return


def image_stream(bench: Bench) -> None:
    write_stream(bench.scratch / "image.tar")
    engine = bench.scratch / "engine" / "podman"
    engine.parent.mkdir()
    engine.write_text(ENGINE)
    engine.chmod(0o755)
    bench.env.update(PATH=f"{engine.parent}:{bench.env['PATH']}", HOME=str(bench.scratch), SHARDYARD_LOG="warn")

    image = ["cache-fetch", "image", "bench", "--engine", "podman"]
    # Our own codec and level, which leaves what we add; and gzip, which most scripts use.
    peers = {"zstd -T0": "image.zst", "gzip": "image.gz"}
    # Their files are flushed too, as ours is. They go first, so that our last entry is there for the loads.
    save = [["sh", "-c", f"podman save | {peer} >{file} && sync {file}"] for peer, file in peers.items()]
    save.append([*image, "--", "touch", "present"])
    *saves, our_save = bench.race(save, rounds=2, before=lambda: remove(bench, "present", "root/images"))
    load = [["sh", "-c", f"{peer} -dc {file} | podman load"] for peer, file in peers.items()]
    *loads, our_load = bench.race([*load, image], rounds=5, before=lambda: remove(bench, "present"))

    stream = (bench.scratch / "image.tar").stat().st_size >> 20
    stored = sum(file.stat().st_size for file in bench.scratch.glob("root/images/*/content.*")) >> 20
    bench.note(f"an image of {stream} MB: saved in {our_save:.2f} s, loaded in {our_load:.2f} s, stored in {stored} MB")
    for (peer, file), saving, loading in zip(peers.items(), saves, loads):
        worse = max(our_save / saving, our_load / loading)
        figure = f"saving takes {our_save / saving:.2f} and loading {our_load / loading:.2f} of the time of {peer}"
        figure += f", whose file has {(bench.scratch / file).stat().st_size >> 20} MB"
        if peer == "gzip":
            bench.note(figure)
        else:
            bench.target(figure, "at most 2, with a digest made and checked", worse <= 2)
