"""Generates the package `weir.v1` from the repository's .proto files."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class GenerateMessages(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        if (root / "PKG-INFO").exists():
            return  # An sdist, which carries the generated code.
        protos, source = root.parents[1] / "proto", root / "src"
        package = source / "weir/v1"
        shutil.rmtree(package, ignore_errors=True)
        options = [f"--proto_path={protos}", f"--python_out={source}", f"--pyi_out={source}"]
        files = sorted(protos.glob("weir/v1/*.proto"))
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options, *files], check=True)
        (package / "__init__.py").touch()
