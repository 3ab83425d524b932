"""Compiles the hot core with mypyc. Without a C compiler, the same source runs as plain Python."""

import os
import runpy

from setuptools import setup


def extensions() -> list:
    if os.environ.get("REGRAFT_PURE_PYTHON"):
        return []
    from mypyc.build import mypycify

    sources = runpy.run_path("tools/core.py")["SOURCES"]
    # The rest of the package is type-checked elsewhere, with its dependencies installed.
    flags = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    modules = mypycify(
        [*flags, *sources], opt_level="3", debug_level="0", group_name="regraft.core"
    )
    for module in modules:
        module.optional = True
    return modules


setup(ext_modules=extensions())
