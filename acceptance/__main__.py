"""Runs each case named, or all, and prints what it saw. Exits 1 if anything was not as promised."""

import argparse
import importlib
import pkgutil
import subprocess
import sys
import time
from pathlib import Path
from types import ModuleType

from acceptance import cases
from acceptance.harness import own_user
from tests.support.scratch import CHECKOUT, scratch_folder


def main() -> int:
    known = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    parser = argparse.ArgumentParser(prog="scripts/acceptance", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(known)}")
    only = "part of a case that has parts, such as: real_projects --only cargo branch root"
    parser.add_argument("--only", nargs="+", default=[], metavar="WORD", help=only)
    parser.add_argument("--prepared", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in known]:
        parser.error(f"there is no case {unknown[0]}; choose from {', '.join(known)}")
    for name in (options.names or known) if options.only else ():
        parts = getattr(load(name), "PARTS", ())
        if unknown := [word for word in options.only if word not in parts]:
            parser.error(f"{name} has no part {unknown[0]}; it has {', '.join(parts) or 'none'}")
    if options.prepared:
        return report(options.names[0], options.prepared, options.only)
    statuses = [prepare_and_run(name, options.only) for name in options.names or known]
    return int(any(statuses))


def load(name: str) -> ModuleType:
    return importlib.import_module(f"acceptance.cases.{name}")


def prepare_and_run(name: str, only: list[str]) -> int:
    case = load(name)
    print(f"\n## {name}\n\n{case.__doc__.strip()}\n", flush=True)
    with scratch_folder() as folder:
        if hasattr(case, "prepare"):
            case.prepare(folder, *only)
        inside = [sys.executable, "-Em", "acceptance", name, "--prepared", folder]
        inside += ["--only", *only] if only else []
        return subprocess.run([CHECKOUT / "scripts/lib/loopback", *inside]).returncode


def report(name: str, folder: Path, only: list[str]) -> int:
    case, began, failed = load(name), time.monotonic(), 0
    with own_user():
        for finding in case.run(folder, *only):
            print(f"{'ok    ' if finding.held else 'FAILED'}  {finding.promise}: {finding.seen}", flush=True)
            failed += not finding.held
    print(f"\n{name} {'FAILED' if failed else 'passed'}, after {time.monotonic() - began:.0f} s")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
