"""The `toolbooth` program. It is apart from the client, so that starting it imports nothing."""

import os
import sys
from pathlib import Path


def program() -> str:
    """The program's path, for an MCP client that starts servers by itself."""
    return str(Path(__file__).parent / "bin" / "toolbooth")


def main() -> None:
    os.execv(program(), ["toolbooth", *sys.argv[1:]])
