"""Builds an archive of static programs and their manual, and a wheel of the programs, and prints their paths.

The archive unpacks to bin/, share/man/ and share/doc/. All dates are those of the last commit, or SOURCE_DATE_EPOCH.
"""

from __future__ import annotations

import argparse
import gzip
import hashlib
import io
import json
import os
import struct
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from . import man, notices, wheel

PROJECT = Path(__file__).resolve().parents[2]
PT_INTERP = 3


def output_of(*words: str) -> str:
    return subprocess.run(words, cwd=PROJECT, stdout=subprocess.PIPE, text=True, check=True).stdout


def build(target: str) -> None:
    # Naming the target keeps these flags from the macros, which cannot be static.
    crates = os.environ.get("CARGO_HOME") or Path.home() / ".cargo"
    flags = ["-Ctarget-feature=+crt-static", f"--remap-path-prefix={crates}=cargo"]
    env = {**os.environ, "CARGO_ENCODED_RUSTFLAGS": "\x1f".join(flags)}
    subprocess.run(["cargo", "build", "--release", "--locked", "--target", target], cwd=PROJECT, env=env, check=True)


def is_static(program: bytes) -> bool:
    """Whether a 64-bit ELF file names no loader."""
    order = "<" if program[5] == 1 else ">"
    start, size, count = struct.unpack_from(f"{order}Q14xHH", program, 32)
    return all(struct.unpack_from(f"{order}I", program, start + at * size)[0] != PT_INTERP for at in range(count))


def release_time() -> int:
    if os.environ.get("SOURCE_DATE_EPOCH"):
        return int(os.environ["SOURCE_DATE_EPOCH"])
    return int(output_of("git", "log", "-1", "--format=%ct") if (PROJECT / ".git").exists() else time.time())


def manual(programs: list[str], version: str, when: int) -> dict[str, bytes]:
    """Each program's page goes to section 1, and every other page to section 7."""
    files = {}
    for page in sorted({*PROJECT.glob("docs/*.md"), *(PROJECT / "docs" / f"{name}.md" for name in programs)}):
        name, section = (page.stem, 1) if page.stem in programs else (f"shardyard-{page.stem}", 7)
        text = man.render(page.read_text("utf-8"), name, section, version, time.strftime("%F", time.gmtime(when)))
        files[f"share/man/man{section}/{name}.{section}"] = text.encode()
    for file in [*PROJECT.glob("*.md"), *PROJECT.glob("LICENSE-*"), *PROJECT.glob("docs/**/*.*")]:
        files[f"share/doc/shardyard/{file.relative_to(PROJECT)}"] = file.read_bytes()
    return files


def pack(top: str, files: dict[str, bytes], when: int) -> bytes:
    """The same files give the same bytes. It is gzip, since old distributions have nothing newer."""
    directories = {parent for name in files for parent in Path(name).parents}
    packed = io.BytesIO()
    with gzip.GzipFile("", "wb", 6, packed, when) as stream:
        with tarfile.open(fileobj=stream, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for path in sorted({*directories, *map(Path, files)}):
                entry, content = tarfile.TarInfo(str(top / path)), files.get(str(path), b"")
                entry.type = tarfile.DIRTYPE if path in directories else tarfile.REGTYPE
                entry.mode = 0o755 if path in directories or path.parts[0] == "bin" else 0o644
                entry.size, entry.mtime = len(content), when
                archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def save(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)
    Path(f"{file}.sha256").write_text(f"{hashlib.sha256(content).hexdigest()}  {file.name}\n")
    print(file)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/dist", description=__doc__)
    parser.add_argument("--target", help="a Rust target, such as x86_64-unknown-linux-musl (default: this machine's)")
    parser.add_argument("--programs", type=Path, metavar="DIR", help="pack the programs in DIR as they are")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where the files go (default: target/dist)")
    options = parser.parse_args()

    target = options.target or output_of("rustc", "--print", "host-tuple").strip()
    metadata = json.loads(output_of("cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target))
    package = next(it for it in metadata["packages"] if it["id"] == metadata["resolve"]["root"])
    programs = [it["name"] for it in package["targets"] if it["kind"] == ["bin"]]
    when, built = release_time(), Path(metadata["target_directory"])

    files = manual(programs, package["version"], when)
    files["share/doc/shardyard/THIRD-PARTY-LICENSES"] = notices.render(metadata).encode()
    if not options.programs:
        build(target)
    for name in programs:
        files[f"bin/{name}"] = ((options.programs or built / target / "release") / name).read_bytes()
        if not options.programs and not is_static(files[f"bin/{name}"]):
            sys.exit(f"scripts/dist: {name} was not linked statically")

    top = f"shardyard-{package['version']}-{target.split('-')[0]}-linux"
    out = options.out or built / "dist"
    save(out / f"{top}.tar.gz", pack(top, files, when))

    contents = {name: files[f"bin/{name}"] for name in programs}
    licences = {Path(name).name: content for name, content in files.items() if "LICENSE" in Path(name).name}
    tags = wheel.platforms(target, all(map(is_static, contents.values())))
    name, packed = wheel.pack(package, tags, contents, licences, when)
    save(out / name, packed)


try:
    main()
except (OSError, subprocess.CalledProcessError) as why:
    sys.exit(f"scripts/dist: {why}")
