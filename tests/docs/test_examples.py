"""What the manual and the product's own messages tell people to type is there to be typed."""

import re
import shlex
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec
import pytest

from longwatch.cli.root import longwatch
from longwatch.settings import Settings
from tests.docs import manual
from tests.docs.manual import ROOT, below, resolve
from tests.docs.reader import examples, reads_as
from tests.support.scratch import CHECKOUT

every_page = pytest.mark.parametrize("page", manual.PAGES)


def require_options(words):
    """For a mention, which may leave out arguments and values."""
    context, rest = resolve(words)
    known = {
        name for param in context.command.get_params(context) for name in param.opts + param.secondary_opts
    }
    unknown = {word for word in rest if word.startswith("--")} - known
    assert not unknown or context.ignore_unknown_options, f"`{context.command_path}` has no {unknown}"


def groups(context):
    yield context
    for name in context.command.list_commands(context):
        if isinstance((child := below(context, name)).command, click.Group):
            yield from groups(child)


def test_each_page_with_an_example_is_followed_by_a_test():
    """That test then fails unless it deals with every example there: see conftest.py."""
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    followed = set(re.findall(r'(?m)^@[\w.]*follows\("(.+)"\)$', tests))
    assert {page for page in manual.PAGES if any(examples(page))} == followed


@pytest.mark.parametrize(
    ("shown", "real", "true"),
    [
        ("passed (0.2s)  at 500bdb273", "passed (1m 3s) at 9f2c1ab00", True),
        ("first\n…\nlast …", "first\nsecond\nthird\nlast one", True),
        ("first\nlast", "first\nsecond\nlast", False),
        ("first", "first\nsecond", False),
        ("g1 starts at 41", "g1 starts at 42", False),
    ],
)
def test_shown_output_may_differ_only_in_times_hashes_and_marked_gaps(shown, real, true):
    assert reads_as(shown, real) is true


@every_page
def test_each_command_that_the_prose_mentions_exists_with_those_options(page):
    for span in manual.spans(page):
        if span.startswith(("longwatch ", "scripts/longwatch ")):
            require_options(shlex.split(span)[1:])
        elif " " in span and span.split()[0] in longwatch.list_commands(ROOT):
            require_options(shlex.split(span))


def test_each_command_that_a_message_advises_exists_with_those_options():
    sources = [path for kind in ("py", "html", "toml") for path in CHECKOUT.glob(f"src/**/*.{kind}")]
    advised = {words for path in sources for words in re.findall(r"`longwatch ([^`\n]+)`", path.read_text())}
    assert len(advised) > 30
    for words in advised:
        require_options(re.sub(r"\{.*?\}", " ANY ", words).split())


def test_every_setting_is_in_the_manual():
    named = {re.split(r"[.\]]", span.lstrip("["))[0] for span in manual.spans("docs/reference/settings.md")}
    assert {field.name for field in msgspec.structs.fields(Settings)} <= named


@every_page
def test_each_relative_link_leads_to_a_file_and_a_heading(page):
    for link in map(urlsplit, manual.links(page)):
        if not link.scheme:
            target = ((CHECKOUT / page).parent / link.path).resolve() if link.path else CHECKOUT / page
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in manual.anchors(target), link.geturl()


def test_the_readme_links_to_every_page():
    linked = {urlsplit(link).path for link in manual.links("README.md")}
    assert {page for page in manual.PAGES if page.startswith("docs/")} <= linked


def test_no_summary_in_a_list_of_commands_is_cut_short():
    lines = [line for context in groups(ROOT) for line in context.get_help().splitlines()]
    assert [line for line in lines if line.endswith("...") and not line.startswith("Usage:")] == []
