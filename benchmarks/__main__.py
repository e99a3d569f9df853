"""Prints one Markdown table for each benchmark named, or for all. Exits 1 if a target was missed."""

import argparse
import importlib
import os
import platform
import re
import sys
import time
from pathlib import Path

import psutil

from benchmarks.harness import table


def names() -> list[str]:
    """Read, not imported: one benchmark's imports must not weigh on another's memory."""
    modules = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return [path.stem for path in modules if re.search(r"^def run\(\)", path.read_text("utf-8"), re.M)]


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()}, "
        f"Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def main() -> int:
    known = names()
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    chosen = parser.parse_args().names or known
    if unknown := [name for name in chosen if name not in known]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(known)}")

    print(hardware(), flush=True)
    missed = False
    for name in chosen:
        module = importlib.import_module(f"benchmarks.{name}")
        began, rows = time.monotonic(), list(module.run())
        heading = f"{name} ({time.monotonic() - began:.0f} s)"
        print(f"\n## {heading}\n\n{(module.__doc__ or '').strip()}\n\n{table(rows)}", flush=True)
        missed |= any(row.met is False for row in rows)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
