"""Running one test with several seeds."""

import copy
from typing import Any


def fresh_copy(item: Any) -> Any:
    """An item for one more run of the same test, with its own fixtures, output and instance of its class."""
    twin = copy.copy(item)
    for name in ("_report_sections", "user_properties", "own_markers"):
        setattr(twin, name, list(getattr(item, name)))
    # The stash, which pytest 6 calls its store.
    twin.stash = twin._store = stash = type(item._store)()
    for slot in type(stash).__slots__:
        getattr(stash, slot).update(getattr(item._store, slot))
    if getattr(item, "cls", None):
        twin._obj = None
        vars(twin).pop("_instance", None)
    if hasattr(twin, "_initrequest"):
        # With no request, pytest makes one as the test begins.
        twin._request = False
    return twin
