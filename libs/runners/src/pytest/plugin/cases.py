"""Which case an id such as test_it[case0] means. It tells only a place, and not all processes have the same order."""

import hashlib
import os
import re
from collections import defaultdict
from itertools import islice
from typing import Any, Dict, List

from .groups import without_parameters

# pytest makes the id of such a parameter from its value.
PLAIN = (str, bytes, int, float, type(None))
DEEPEST = 4
MOST_PARTS = 50


def description_of(value: Any, depth: int = DEEPEST) -> str:
    """The same for equal values in every process."""
    if isinstance(value, (*PLAIN, os.PathLike, type)):
        return repr(value)
    parts: List[Any] = []
    if isinstance(value, (set, frozenset)):
        return str(sorted(description_of(part, depth - 1) for part in value)) if depth else ""
    if isinstance(value, (list, tuple, dict)):
        parts = list(islice(value.items() if isinstance(value, dict) else value, MOST_PARTS))
    elif type(value).__repr__ is object.__repr__:
        parts = [getattr(value, "__dict__", None), [getattr(value, it) for it in getattr(value, "__slots__", ())]]
    else:
        return re.sub(" at 0x[0-9a-f]+", "", repr(value))
    return type(value).__name__ + str([description_of(part, depth - 1) for part in parts if depth])


def cases_of(config: Any, items: List[Any]) -> Dict[str, str]:
    """By id: a digest of all its function's parameters, and the place of its own when they are sorted."""
    functions: Dict[str, List[Any]] = defaultdict(list)
    for item in {item.nodeid: item for item in items if hasattr(item, "callspec")}.values():
        functions[without_parameters(item)].append(item)
    cases: Dict[str, str] = {}
    for function, own in functions.items():
        if len(own) == 1 or all(isinstance(value, PLAIN) for item in own for value in item.callspec.params.values()):
            continue
        try:
            described = [str([description_of(it) for it in item.callspec.params.values()]) for item in own]
        except Exception:
            continue  # A project's own `repr` has failed, so that the id is all that is known.
        described = [it.replace(str(config.rootpath), "") for it in described]
        digest = hashlib.sha256(ascii([function, sorted(described)]).encode()).hexdigest()[:12]
        ranked = sorted(range(len(own)), key=described.__getitem__)
        cases.update((own[at].nodeid, f"{digest}-{rank}") for rank, at in enumerate(ranked))
    return cases
