"""Tries to break longwatch's promises, and exits 1 if it can. See docs/faults.md."""

import argparse
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from campaign.chats import CHATS
from campaign.checker import RULES
from campaign.guards import GUARDS, Guard, copy_source
from campaign.plan import AGENTS, TARGETS
from campaign.round import Report, Round, launch
from campaign.soak import soak
from tests.support.scratch import SCRATCH, scratch_folder

DATABASES = ("sqlite", "postgres")
_SHOWN = 10


def play(options: argparse.Namespace, logs: Path, guard: Guard | None = None) -> dict[str, Report]:
    """The databases run side by side, and share the work."""
    databases = [options.database] if options.database else DATABASES
    sizes = (
        guard.sizes if guard else {name: getattr(options, name) for name in ("requests", "goals", "kills")}
    )
    shares = {name: -(-size // len(databases)) for name, size in sizes.items()}
    with scratch_folder() as folder:
        common = {"seed": options.seed, "patience": options.patience, "logs": str(logs), **shares}
        common |= {"channels": options.channel, "source": str(copy_source(folder, guard))}
        common |= {"jobs": guard.jobs} if guard else {"only": options.only}
        rounds = {
            name: launch(Round(database=name, disks=str(folder / name), **common)) for name in databases
        }
        printed = {name: round.communicate()[0] for name, round in rounds.items()}
    if broken := [name for name, round in rounds.items() if round.returncode]:
        sys.exit(f"The run on {broken[0]} could not be finished; the logs are in {logs}.")
    return {name: msgspec.json.decode(report, type=Report) for name, report in printed.items()}


def run(options: argparse.Namespace, logs: Path) -> bool:
    reports = play(options, logs)
    columns = [Counter(report.counts) for report in reports.values()]
    broken = [Counter(rule for rule, _ in report.findings) for report in reports.values()]
    for title, names, counts in (
        ("", sorted(set().union(*columns)), columns),
        ("breaches of", RULES, broken),
    ):
        print(f"\n| {title} | {' | '.join(reports)} | all |\n| --- |{' ---: |' * (len(reports) + 1)}")
        for name in names:
            row = [each[name] for each in counts]
            print(f"| {name} | {' | '.join(map(str, row))} | {sum(row)} |")
    for database, report in reports.items():
        for rule in RULES:
            for detail in [detail for found, detail in report.findings if found == rule][:_SHOWN]:
                print(f"{database}: {rule}: {detail}")
    return not any(broken)


def guards(options: argparse.Namespace, logs: Path) -> bool:
    caught = []
    for name in options.guard:
        (logs / name).mkdir()
        reports, rule = play(options, logs / name, GUARDS[name]).values(), GUARDS[name].rule
        found = [detail for report in reports for broken, detail in report.findings if broken == rule]
        caught.append(bool(found))
        print(f"{name}: {len(found)} breaches of: {rule}\n  {found[0] if found else 'MISSED'}", flush=True)
    return all(caught)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/campaign", description=__doc__)
    commands = parser.add_subparsers(required=True)

    def command(action, help: str, database: str | None = None, **numbers: int) -> argparse.ArgumentParser:
        sub = commands.add_parser(action.__name__, help=help, description=help)
        sub.set_defaults(action=action)
        sub.add_argument("--database", choices=DATABASES, default=database, help=f"[{database or 'both'}]")
        sub.add_argument("--channel", nargs="+", choices=CHATS, default=tuple(CHATS), help="[all at once]")
        sub.add_argument("--logs", type=Path, metavar="FOLDER", help="where logs are kept [a new folder]")
        for name, default in {"seed": 1, **numbers}.items():
            sub.add_argument(f"--{name}", type=_positive, default=default, metavar="N", help=f"[{default}]")
        return sub

    whole = command(run, "The fault campaign.", requests=2000, goals=200, kills=160, patience=120)
    kinds = "play only goals with these agents, or with faults aimed at these targets: %(choices)s"
    whole.add_argument(
        "--only", nargs="+", choices=[*AGENTS, *TARGETS], default=(), metavar="KIND", help=kinds
    )
    broken = command(guards, "Break guards on purpose.", "sqlite", patience=20)
    broken.add_argument("--guard", nargs="+", choices=GUARDS, default=GUARDS, help="[each in turn]")
    command(soak, "Light, steady work with no faults.", "sqlite", minutes=30, patience=120)
    named = arguments and arguments[0] in (*commands.choices, "-h", "--help")
    return parser.parse_args(arguments if named else ["run", *arguments])


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def main() -> int:
    options, began = parse(sys.argv[1:]), time.monotonic()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    logs = Path(tempfile.mkdtemp(prefix="lw-campaign-", dir=options.logs or SCRATCH)).resolve()
    passed = options.action(options, logs)
    verdict, seconds = "Passed" if passed else "FAILED", time.monotonic() - began
    print(f"\n{verdict} with seed {options.seed} in {seconds:.0f} s. The logs are in {logs}.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
