"""Puts the built program into the wheel, which then fits only its kind of system."""

import os
import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        glibc = os.environ["PACKAGE_GLIBC"].replace(".", "_")
        build_data["tag"] = f"py3-none-manylinux_{glibc}_{platform.machine()}"
        build_data["pure_python"] = False
        build_data["force_include"][os.environ["PACKAGE_CONTENTS"]] = "toolbooth_program"
