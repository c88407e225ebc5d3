"""A wheel that holds only programs. An installer puts them into the environment's bin/, and no Python starts them."""

from __future__ import annotations

import base64
import hashlib
import io
import stat
import time
import zipfile
from typing import Any

# Where Python's name for a processor is not Rust's.
PROCESSORS = {"powerpc64": "ppc64", "powerpc64le": "ppc64le", "riscv64gc": "riscv64"}
EARLIEST_ZIP_TIME = 315532800


def platforms(target: str, is_static: bool) -> list[str]:
    """Only a static program runs with any C library. pip before 20.3 knows manylinux only by its year."""
    processor = target.split("-")[0]
    systems = ["manylinux2014", "manylinux_2_17", "musllinux_1_1"] if is_static else ["linux"]
    return [f"{system}_{PROCESSORS.get(processor, processor)}" for system in systems]


def fields(pairs: list[tuple[str, str]]) -> bytes:
    return "".join(f"{name}: {value}\n" for name, value in pairs).encode()


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def pack(
    package: dict[str, Any], tags: list[str], programs: dict[str, bytes], licences: dict[str, bytes], when: int
) -> tuple[str, bytes]:
    """The wheel's name and content, for a package of Cargo's metadata. The same files give the same bytes."""
    # A hyphen would end the version in the wheel's name. Python reads 1.0.0.rc.1 as 1.0.0rc1.
    version = package["version"].replace("-", ".")
    top = f"{package['name']}-{version}"
    info = f"{top}.dist-info"

    files = {f"{top}.data/scripts/{name}": content for name, content in sorted(programs.items())}
    executable = set(files)
    files.update({f"{info}/licenses/{name}": content for name, content in sorted(licences.items())})
    files[f"{info}/METADATA"] = fields(
        [
            ("Metadata-Version", "2.4"),
            ("Name", package["name"]),
            ("Version", version),
            ("Summary", package["description"]),
            ("Keywords", ",".join(package["keywords"])),
            # A License-Expression would have to cover all that is linked in.
            ("License", f"{package['license']}; see THIRD-PARTY-LICENSES for the code that is linked in"),
            *(("License-File", name) for name in sorted(licences)),
            ("Classifier", "Operating System :: POSIX :: Linux"),
        ]
    )
    files[f"{info}/WHEEL"] = fields(
        [
            ("Wheel-Version", "1.0"),
            ("Generator", "shardyard-dist"),
            ("Root-Is-Purelib", "false"),
            *(("Tag", f"py3-none-{tag}") for tag in tags),
        ]
    )
    files[f"{info}/RECORD"] = "".join([*(record_line(*it) for it in files.items()), f"{info}/RECORD,,\n"]).encode()

    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name, time.gmtime(max(when, EARLIEST_ZIP_TIME))[:6])
            entry.external_attr = (stat.S_IFREG | (0o755 if name in executable else 0o644)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED, 6)
    return f"{top}-py3-none-{'.'.join(tags)}.whl", packed.getvalue()
