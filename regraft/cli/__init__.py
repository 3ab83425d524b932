"""The `regraft` command."""

from regraft.cli import inspecting  # noqa: F401 (It adds its commands.)
from regraft.cli.commands import main

__all__ = ["main"]
