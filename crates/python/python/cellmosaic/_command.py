"""The `cellmosaic` command."""

import sys

from . import _core


def main() -> int:
    return _core.command(["cellmosaic", *sys.argv[1:]])
