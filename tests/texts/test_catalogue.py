"""The Chinese catalogue keeps in step with the English in the source."""

import ast
import json
import tomllib
from collections import Counter
from itertools import count
from string import Formatter

import pytest

from longwatch.texts import catalogue
from tests.texts.sources import ERRORS, NAMERS, PACKAGE, PHRASE_AT, TEMPLATE_AT, arguments, name_of, templates


def refuse(advice, lines):
    if lines:
        pytest.fail("\n".join([advice, *lines]), pytrace=False)


def key(template):
    return json.dumps(template, ensure_ascii=False)


def gaps(template):
    numbers = count()
    fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    assert len({name == "" for name, *_ in fields}) < 2, f"number every gap or none: {template}"
    return {(name or str(next(numbers)), spec, conversion) for name, spec, conversion in fields}


def test_every_template_has_its_chinese():
    worded = {each: where for each, where in templates().items() if any(map(str.isalpha, each))}
    missing = {each: where for each, where in worded.items() if each not in catalogue("zh")}
    refuse("Add to texts/zh/:", [f'{key(each)} = ""  # {where}' for each, where in missing.items()])


def test_no_message_is_built_in_a_way_that_the_catalogue_cannot_follow():
    built = (ast.JoinedStr, ast.BinOp)
    wrong = [(path, node) for path, _, node in arguments(TEMPLATE_AT) if isinstance(node, built)]
    wrong += [
        (path, node) for path, _, node in arguments(PHRASE_AT) if isinstance(node, (*built, ast.Constant))
    ]
    refuse(
        "Write a template with values, or a Phrase, at:", [f"{path}:{node.lineno}" for path, node in wrong]
    )


def test_a_call_gives_as_many_values_as_its_template_has_gaps():
    wrong = []
    for path, call, template in arguments(TEMPLATE_AT):
        given = len(call.args) - TEMPLATE_AT[name_of(call.func)] - 1
        if name_of(call.func) in NAMERS or any(isinstance(each, ast.Starred) for each in call.args):
            continue
        if isinstance(template, ast.Constant) and (given or name_of(call.func) in ERRORS):
            numbered = {name for name, *_ in gaps(template.value) if name.isdigit()}
            wrong += [f"{path}:{call.lineno}"] * (len(numbered) != given)
    refuse("Values and gaps differ at:", wrong)


def test_no_translation_outlives_its_english():
    refuse("Remove from texts/zh/:", [key(each) for each in catalogue("zh") if each not in templates()])


def test_a_translation_is_written_and_has_the_gaps_of_its_english():
    wrong = [
        f"{key(english)} = {key(chinese)}"
        for english, chinese in catalogue("zh").items()
        if not chinese or gaps(english) != gaps(chinese)
    ]
    refuse("Correct in texts/zh/:", wrong)


def test_a_template_is_translated_in_one_file():
    files = (PACKAGE / "texts" / "zh").glob("*.toml")
    counted = Counter(each for file in files for each in tomllib.loads(file.read_text("utf-8")))
    refuse("Keep only one of:", [key(each) for each, times in counted.items() if times > 1])
