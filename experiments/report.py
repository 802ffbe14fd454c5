"""What every experiment prints: the machine, and tables in Markdown."""

import argparse
import os
import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path


def describe_setup(*packages: str) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", *packages))
    python = platform.python_version()
    return f"{os.cpu_count()} {platform.machine()} cores, Python {python}, {versions}"


def output_folder(description: str | None) -> Path:
    """Read the command line of an experiment whose only option is where its plot goes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--out", type=Path, default=Path("results"))
    folder = parser.parse_args().out
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def add_race_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--seed", type=int, default=1)
    add("--reshape", type=float, default=1, help="multiplies generated rows and divides columns")
    add("--small", action="store_true", help="tiny inputs, to see that everything runs")
    add("--processes", type=int, default=3, help="how many to take the median of")
