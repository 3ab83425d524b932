"""Compiles the hot core with mypyc. Without a C compiler, the same source runs as plain Python."""

import os
import re
import runpy
from pathlib import Path

from setuptools import Extension, setup

# A deallocator that does not begin by leaving the garbage collector: that of an acyclic class.
ACYCLIC_DEALLOCATOR = re.compile(
    r"(_dealloc\([^\n]*\)\n\{\n(?:(?!\}\n|.*PyObject_GC_UnTrack).*\n)*?)"
    r" *CPy_TRASHCAN_BEGIN.*\n((?:.*\n)*?) *CPy_TRASHCAN_END.*\n"
)


def remove_trashcans(source: Path) -> None:
    """Works round a fault of mypyc's `acyclic=True`, which corrupts memory when deep trees die.

    CPython's "trashcan" defers nested deallocations by chaining objects through their collector
    headers. mypyc uses it even for acyclic classes, which have no such header, so the chain
    overwrites the object next door. Our terms nest through tuples, whose own trashcan is enough.
    """
    source.write_text(ACYCLIC_DEALLOCATOR.sub(r"\1\2", source.read_text("utf-8")), "utf-8")


def extensions() -> list[Extension]:
    if os.environ.get("REGRAFT_PURE_PYTHON"):
        return []
    from mypyc.build import mypycify

    sources = runpy.run_path("tools/core.py")["SOURCES"]
    # The rest of the package is type-checked elsewhere, with its dependencies installed.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    modules = mypycify(
        [*flags, *sources], debug_level="0", multi_file=False, group_name="regraft.core"
    )
    for module in modules:
        module.optional = True
        for source in module.sources:
            if Path(source).name.startswith("__native"):
                remove_trashcans(Path(source))
    return modules


setup(ext_modules=extensions())
