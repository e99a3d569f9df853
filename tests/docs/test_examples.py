"""What the manual and the product's own messages tell people to type is there to be typed."""

import re
import shlex
import tomllib
from urllib.parse import urlsplit

import click
import msgspec
import pytest

from longwatch.cli.root import longwatch
from longwatch.cli.session import Session
from longwatch.settings import Settings, read_toml
from longwatch.workspace.project import Project
from tests.docs import manual
from tests.support.scratch import CHECKOUT

ROOT = click.Context(longwatch, info_name="longwatch", obj=Session(), **longwatch.context_settings)
every_page = pytest.mark.parametrize("page", manual.PAGES)


def below(context, name):
    command = context.command.get_command(context, name)
    assert command, f"`{context.command_path}` has no command {name!r}"
    return click.Context(command, context, name, **command.context_settings)


def resolve(words):
    """The command that these words name, and the rest of them. A word in capitals stands for any."""
    context = ROOT
    while isinstance(context.command, click.Group) and words and words[0][0].islower():
        context, words = below(context, words[0]), words[1:]
    return context, words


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


@every_page
def test_each_command_in_an_example_parses_as_it_stands(page):
    for words in (words for block in manual.blocks(page, "sh") for words in manual.commands(block)):
        context, rest = resolve(words)
        if "--help" not in rest:
            context.command.make_context(context.info_name, rest, context.parent)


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


@every_page
def test_each_toml_example_loads(page, tmp_path):
    for block in manual.blocks(page, "toml"):
        (tmp_path / "example.toml").write_text(block)
        kind = Settings if tomllib.loads(block).keys() & Settings.__struct_fields__ else Project
        assert read_toml(tmp_path / "example.toml", kind) != kind()


def test_every_setting_is_in_the_manual():
    named = {re.split(r"[.\]]", span.lstrip("["))[0] for span in manual.spans("docs/reference/service.md")}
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
