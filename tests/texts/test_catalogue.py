"""The Chinese catalogue keeps in step with the English in the source."""

import ast
import json
import tomllib
from collections import Counter
from itertools import count
from string import Formatter

import pytest

from longwatch.texts import catalogue
from tests.texts.sources import ERRORS, PACKAGE, name_of, template_arguments, templates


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
    not_yet = {
        node.value
        for _, call, node in template_arguments()
        if name_of(call.func) in ERRORS and isinstance(node, ast.Constant)
    }
    missing = {each: where for each, where in templates().items() if each not in {*catalogue("zh"), *not_yet}}
    refuse("Add to texts/zh/:", [f'{key(each)} = ""  # {where}' for each, where in missing.items()])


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
