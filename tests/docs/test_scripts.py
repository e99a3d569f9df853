"""Examples that start the suite, a benchmark or a campaign. These take too long, so they are only parsed."""

import argparse
import ast
import os
import shlex
from importlib import import_module
from unittest import mock

import pytest

from longwatch.errors import Code
from longwatch.store.kinds import EventKind
from tests.docs import manual
from tests.docs.reader import Typed, examples
from tests.support.scratch import CHECKOUT

follows = pytest.mark.follows
PACKAGES = {"benchmark": "benchmarks", "acceptance": "acceptance", "campaign": "campaign"}


class Parsed(Exception):
    """Ends a script once it has read its arguments."""


def options_of(package, words):
    parse = argparse.ArgumentParser.parse_args

    def stop(parser, arguments=None):
        raise Parsed(parse(parser, arguments))

    with (
        mock.patch.object(argparse.ArgumentParser, "parse_args", stop),
        mock.patch("sys.argv", [package, *words]),
        pytest.raises(Parsed) as parsed,
    ):
        import_module(f"{package}.__main__").main()
    return parsed.value.args[0]


def require_valid(line):
    script, *words = shlex.split(line, comments=True)
    assert os.access(CHECKOUT / script, os.X_OK), line
    if script == "scripts/longwatch":
        manual.parse(line)
    elif script == "scripts/test":
        assert all((CHECKOUT / word).exists() for word in words), line
    else:
        package = PACKAGES[script.removeprefix("scripts/")]
        options = options_of(package, words)
        for name in getattr(options, "names", ()):
            case = import_module(
                f"acceptance.cases.{name}" if package == "acceptance" else f"{package}.{name}"
            )
            assert all(part in case.PARTS for part in getattr(options, "only", ())), line


def require_all_valid(reader):
    while reader.left and isinstance(reader.left[0], Typed):
        require_valid(reader.skip())


@follows("README.md")
def test_the_set_up_commands_exist_and_the_first_goal_is_the_first_guides(reader):
    assert reader.skip().split()[:3] == ["scripts/longwatch", "demo", "#"]  # tests/project runs it
    require_valid(reader.skip())
    assert reader.skip() == f"scripts/{next(examples('docs/guides/fix-a-failing-test.md')).line}"


@follows("docs/performance.md")
def test_each_benchmark_exists(reader):
    require_all_valid(reader)


@follows("docs/faults.md")
def test_the_campaign_takes_those_options(reader):
    require_all_valid(reader)


@follows("CONTRIBUTING.md")
def test_the_contributors_scripts_and_names_exist(reader):
    require_all_valid(reader)
    kinds = {"Code": Code, "EventKind": EventKind}
    for node in ast.walk(ast.parse(reader.take("python"))):
        if isinstance(node, ast.Attribute) and node.value.id in kinds:
            assert node.attr in kinds[node.value.id].__members__
