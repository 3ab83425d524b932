"""The `regraft` command."""

from regraft.cli.commands import main

__all__ = ["main"]
