"""The released manual's promises, held against this version: its own tests, and all that it names."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from acceptance.harness import Finding, none_of
from acceptance.upgrade.answers import differences, lacking
from acceptance.upgrade.stage import open_stage
from acceptance.upgrade.tour import Tour
from benchmarks.peers.install import RELEASE, RELEASED_PROGRAM
from tests.support.postgres import Postgres
from tests.support.scratch import CHECKOUT

# Each difference that is meant, as a pattern, with the words of the changelog that name it.
MEANT = {
    r"\.review was False, and is True$": "Every goal that a model works is now reviewed",
    r"undo.*\.outcome was 'verified', and is 'undone'$": "`outcome` becomes `undone`",
    r"items\[turn\.text\] is gone$": "An accepted finish ends the turn",
}
# What the release's tests expect to read, what they must expect now, and the changelog's words for that.
_REWORDED = ("g1 is done, verified", "g1 is done and verified", "`done, verified` is now `done and verified`")
# These have no JSON, or need a person or the system's service manager. Only their options are compared.
_NOT_TOURED = {
    *("completion", "login", "demo lark", "demo web", "lark setup", "service uninstall"),
    *("serve", "mcp"),  # the tour's routes and tools go through these
}
# These are about the manual's own completeness, or today's messages, and try none of its examples.
_NOT_EXAMPLES = ("every_setting", "relative_link", "links_to_every_page", "message_advises", "cut_short")


def run(folder: Path, postgres: Postgres) -> Iterator[Finding]:
    yield _run_its_tests(folder / "release")
    old, new = (_surface(python) for python in (RELEASED_PROGRAM.with_name("python"), sys.executable))
    found = {"each command, option and setting is still there": set(differences(old, new))}
    tours = []
    for version in ("old", "new"):
        with open_stage(postgres) as stage:
            tours.append(Tour(stage, getattr(stage, version)).take())
    apis, tools = (
        [tour.pop(name)["answer"] for tour in tours] for name in ("GET /openapi.json #1", "tools #1")
    )
    yield none_of(
        "the tour takes each command, route and tool",
        _missed(tours[0], old, apis[0], tools[0]),
        f"{len(tours[0])} steps",
    )
    found["each route takes what it took"] = set(differences(*map(_requests, apis)))
    found["each tool takes what it took"] = set(
        differences(*({name: _accepted(schema, {}) for name, schema in each.items()} for each in tools))
    )
    found["each step has its status, fields and verdicts"] = {
        problem for step, answer in tours[0].items() for problem in lacking(answer, tours[1][step], step)
    }
    for promise, problems in found.items():
        yield none_of(
            promise, (each for each in problems if not any(re.search(meant, each) for meant in MEANT))
        )
    changelog, seen = (
        " ".join((CHECKOUT / "CHANGELOG.md").read_text().split()),
        "\n".join(set().union(*found.values())),
    )
    stale = [
        meant for meant, words in MEANT.items() if words not in changelog or not re.search(meant, seen, re.M)
    ]
    stale += [] if _REWORDED[2] in changelog else [_REWORDED[0]]
    yield none_of(
        "each exception is needed, and named in the changelog", stale, f"{len(MEANT) + 1} exceptions"
    )


def _run_its_tests(folder: Path) -> Finding:
    """The release's pages and `tests/docs`, on this checkout's program and fixtures."""
    folder.mkdir()
    archive = subprocess.check_output(
        ["git", "archive", RELEASE, "README.md", "docs", "tests/docs"], cwd=CHECKOUT
    )
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    for name in ("pyproject.toml", "tests/__init__.py", "tests/conftest.py", "tests/support"):
        (folder / name).symlink_to(CHECKOUT / name)
    pages = folder / "tests/docs/manual.py"
    here = "import pathlib; CHECKOUT = pathlib.Path.cwd()"
    pages.write_text(pages.read_text().replace("from tests.support.scratch import CHECKOUT", here))
    walks = folder / "tests/docs/test_walkthroughs.py"
    walks.write_text(walks.read_text().replace(*_REWORDED[:2]))
    chosen = " and ".join(f"not {name}" for name in _NOT_EXAMPLES)
    command = [sys.executable, "-Im", "pytest", "-q", "--tb=short", "tests/docs", "-k", chosen]
    ran = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    seen = ran.stdout if ran.returncode else ran.stdout.splitlines()[-1]
    return Finding("the examples pass the release's own tests", ran.returncode == 0, seen)


def _surface(python: Path | str) -> dict:
    return json.loads(subprocess.check_output([python, "-I", Path(__file__).with_name("surface.py")]))


def _missed(steps: dict, surface: dict, api: dict, tools: dict) -> Iterator[str]:
    routes = [re.sub(r"\\\{\w+\\\}", r"[^/ ]+", re.escape(route)) for route in _requests(api)]
    for name in (*(surface["commands"].keys() - _NOT_TOURED), *routes, *tools):
        if not any(re.match(rf"{name}[ ?]", step) for step in steps):
            yield name


def _requests(api: dict) -> dict:
    """For each route, the parameters and the body that it accepts."""
    named, routes = api["components"]["schemas"], {}
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            routes[f"{method.upper()} {path.removeprefix('/api')}"] = {
                "body": _accepted(body.get("schema", {}), named),
                **{
                    each["name"]: _accepted(each["schema"], named) for each in operation.get("parameters", ())
                },
            }
    return routes


def _accepted(schema: dict, named: dict) -> dict:
    """A JSON schema as a tree that only grows when the schema accepts more."""
    if "$ref" in schema:
        return _accepted(named[schema["$ref"].rpartition("/")[2]], named)
    named, tree = named | schema.get("$defs", {}), {}
    for choice in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        tree |= _accepted(choice, named)
    kinds = schema.get("type", [])
    tree |= dict.fromkeys([*([kinds] if isinstance(kinds, str) else kinds), *schema.get("enum", ())], True)
    for name, field in schema.get("properties", {}).items():
        optional = {} if name in schema.get("required", ()) else {"optional": True}
        tree[f"field {name}"] = _accepted(field, named) | optional
    return tree
