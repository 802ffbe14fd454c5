"""What every experiment prints: the machine, and tables in Markdown."""

import os
import platform
from collections.abc import Sequence
from importlib import metadata


def describe_setup(*packages: str) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("jax", *packages))
    python = platform.python_version()
    return f"{os.cpu_count()} {platform.machine()} cores, Python {python}, {versions}"


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
