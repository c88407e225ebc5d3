"""The licences of the code that is linked into the programs, which ask to be passed on with them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

LICENCE_FILE = re.compile(r"(licen[cs]e|copying|notice|unlicense)", re.IGNORECASE)
OPENING = """\
The programs hold code from Rust's standard library (MIT OR Apache-2.0), from the crates below, and from the C library
of the machine that built them. If that is the GNU C Library, it is under the LGPL, version 2.1 or later; to link the
programs with another copy of it, build them from their source.
"""


def linked_crates(metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """Other people's packages that the root package depends on, apart from those that only build or test it."""
    nodes = {node["id"]: node for node in metadata["resolve"]["nodes"]}
    packages = {package["id"]: package for package in metadata["packages"]}
    seen, left = set(), [metadata["resolve"]["root"]]
    while left:
        current = left.pop()
        if current not in seen and packages[current]["targets"][0]["kind"] != ["proc-macro"]:
            seen.add(current)
            left += [dep["pkg"] for dep in nodes[current]["deps"] if any(not it["kind"] for it in dep["dep_kinds"])]
    return sorted((packages[it] for it in seen if packages[it]["source"]), key=lambda it: (it["name"], it["version"]))


def render(metadata: dict[str, Any]) -> str:
    listed = []
    users: dict[str, list[str]] = {}
    for crate in linked_crates(metadata):
        listed.append(f"{crate['name']} {crate['version']}: {crate['license']}")
        top = Path(crate["manifest_path"]).parent
        # A crate that wraps a C library has that one's licence a level down.
        for file in sorted([*top.glob("*"), *top.glob("*/*")]):
            if file.is_file() and LICENCE_FILE.match(file.name):
                users.setdefault(file.read_text("utf-8", "replace").strip(), []).append(crate["name"])
    texts = [f"{'=' * 79}\n{', '.join(dict.fromkeys(names))}\n\n{text}\n" for text, names in users.items()]
    return "\n".join([OPENING, *listed, "", *texts])
