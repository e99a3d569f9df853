"""Runs each case named, or all, and prints what it saw. Exits 1 if anything was not as promised."""

import argparse
import importlib
import pkgutil
import subprocess
import sys
import time
from pathlib import Path

from acceptance import cases
from acceptance.harness import own_user
from tests.support.scratch import CHECKOUT, scratch_folder


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/acceptance", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    parser.add_argument("--prepared", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(known)}")
    if options.prepared:
        return report(options.names[0], options.prepared)
    statuses = [prepare_and_run(name) for name in options.names or known]
    return int(any(statuses))


def prepare_and_run(name: str) -> int:
    case = importlib.import_module(f"acceptance.cases.{name}")
    print(f"\n## {name}\n\n{case.__doc__.strip()}\n", flush=True)
    with scratch_folder() as folder:
        if hasattr(case, "prepare"):
            case.prepare(folder)
        inside = [sys.executable, "-Em", "acceptance", name, "--prepared", folder]
        return subprocess.run([CHECKOUT / "scripts/lib/loopback", *inside]).returncode


def report(name: str, folder: Path) -> int:
    began, failed = time.monotonic(), 0
    with own_user():
        for finding in importlib.import_module(f"acceptance.cases.{name}").run(folder):
            print(f"{'ok    ' if finding.held else 'FAILED'}  {finding.promise}: {finding.seen}", flush=True)
            failed += not finding.held
    print(f"\n{name} {'FAILED' if failed else 'passed'}, after {time.monotonic() - began:.0f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
