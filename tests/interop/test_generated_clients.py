"""Clients generated from /openapi.json type-check, and run the programs in clients/ against a real server."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness import Server

PROGRAMS = Path(__file__).parent / "clients"
GENERATOR = "org.openapitools:openapi-generator-cli:7.17.0"
# Long enough to fetch packages on a slow link.
TIMEOUT = 900
# What each program prints, having driven one run and one schedule.
EXPECTED = ["blocked resume", "success lamp kim", "run_started", "A-17 north", "yearly a,b", "404"]


def run(folder: Path, *command: str | Path) -> str:
    done = subprocess.run(command, check=False, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def tools(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A copy of the programs, with the document and the generators."""
    folder = tmp_path_factory.mktemp("tools")
    shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
    with Server(folder) as server:
        (folder / "openapi.json").write_text(json.dumps(server.get("/openapi.json")))
    run(folder, "npm", "install", "--no-audit", "--no-fund", "--ignore-scripts")
    copy = [f"-Dartifact={GENERATOR}", "-DoutputDirectory=.", "-Dmdep.stripVersion"]
    run(folder, "mvn", "--batch-mode", "--quiet", "dependency:copy", *copy)
    return folder


@pytest.fixture
def url(tmp_path: Path) -> Iterator[str]:
    with Server(tmp_path) as server:
        yield server.url


def generate(tools: Path, language: str, *options: str) -> Path:
    arguments = [
        "generate",
        "--input-spec=openapi.json",
        f"--generator-name={language}",
        f"--output={language}",
    ]
    arguments += ["--global-property=apiTests=false,modelTests=false,apiDocs=false,modelDocs=false"]
    arguments += ["--additional-properties=enumUnknownDefaultCase=true"]
    run(tools, "java", "-jar", "openapi-generator-cli.jar", *arguments, *options)
    return tools / language


def run_typescript(tools: Path, program: str, url: str) -> list[str]:
    options = ["--strict", "--target", "es2022", "--module", "node16", "--outDir", "built"]
    run(tools, "node_modules/.bin/tsc", *options, f"{program}.ts")
    return run(tools, "node", f"built/{program}.js", url).splitlines()


def test_openapi_typescript(tools: Path, url: str) -> None:
    run(tools, "node_modules/.bin/openapi-typescript", "openapi.json", "--output", "schema.ts")
    assert run_typescript(tools, "with_openapi_typescript", url) == EXPECTED


def test_openapi_generator_for_typescript(tools: Path, url: str) -> None:
    generate(tools, "typescript-fetch")
    assert run_typescript(tools, "with_typescript_fetch", url) == EXPECTED


def test_openapi_generator_for_python(tools: Path, url: str) -> None:
    project = generate(tools, "python")
    program = shutil.copy(tools / "with_python.py", project)
    run(project, sys.executable, "-m", "mypy", "--config-file=", "--ignore-missing-imports", program)
    assert run(project, sys.executable, program, url).splitlines() == EXPECTED


def test_openapi_generator_for_java(tools: Path, url: str) -> None:
    project = generate(tools, "java", "--additional-properties=useSingleRequestParameter=true")
    run(project, "mvn", "--batch-mode", "--quiet", "compile", "dependency:copy-dependencies")
    classes = os.pathsep.join(["target/classes", "target/dependency/*"])
    assert run(project, "java", "-classpath", classes, tools / "WithJava.java", url).splitlines() == EXPECTED
