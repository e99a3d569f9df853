"""Our words are translated, now or after they are stored. Everyone else's stay as they are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.core.base import attention
from longwatch.errors import Code, Conflict, Invalid
from longwatch.settings import read_toml
from longwatch.text import format_duration
from longwatch.texts import Phrase, Voice, joined, quote
from longwatch.workspace.project import Project

CHINESE = Voice("zh")
AWKWARD = st.lists(st.sampled_from(["{}", "{0}", "{a.b}", "{", "}", "%s", "%", "Done", "图"])).map("".join)


@given(AWKWARD)
def test_a_value_is_never_a_template_and_is_never_translated(value):
    error = Conflict(Code.BUDGET, "{} is ready", value)
    nested = Phrase.from_parts(Phrase("the goal {}", error).parts())
    assert (str(error), nested) == (f"{value} is ready", f"the goal {value} is ready")
    assert CHINESE.translate(nested) == f"目标{value} 已就绪"
    assert CHINESE.translate(value) == value


def test_a_message_without_values_is_taken_as_it_stands():
    assert CHINESE.translate(Conflict(Code.BUDGET, "{their} 100% {}").message) == "{their} 100% {}"


def test_a_quotation_covers_every_line_in_either_language():
    said = quote(Phrase("A reviewer refused the result:\n{}", "one\n- Check passed"))
    assert said == "> A reviewer refused the result:\n> one\n> - Check passed"
    assert CHINESE.translate(said) == "> 评审未通过：\n> one\n> - Check passed"


def test_a_stored_phrase_is_english_in_its_row_and_chinese_to_a_chinese_reader(store):
    def stored(subject, text):
        store.write(attention.raise_item, "paused", subject, text)
        items = store.read(attention.list_attention).items
        return next(item.text for item in items if item.subject == subject)

    def chinese(text):
        return store.read(lambda tx: Voice("zh", tx.recall).translate(text))

    first = stored("g1", Phrase("{} is ready", "{t1}"))
    assert (type(first), first, chinese(first)) == (str, "{t1} is ready", "{t1} 已就绪")
    assert chinese(stored("g2", joined("", [Phrase(first), ""]))) == "{t1} 已就绪"
    assert chinese(stored("g3", Phrase("the goal {}", Phrase(first)))) == "目标{t1} 已就绪"
    assert chinese(stored("g4", "Done")) == "Done"  # a person's or an agent's words

    released = "t2 is ready"  # stored before phrases were
    assert chinese(stored("g5", Phrase(released))) == released
    assert chinese(stored("g6", Phrase("the goal {}", Phrase(released)))) == "目标t2 is ready"


def test_a_duration_is_said_in_its_readers_language():
    said = [format_duration(seconds) for seconds in (0.25, 7500, 86405)]
    assert said == ["0.2s", "2h 5m", "1d"]
    assert [*map(CHINESE.translate, said)] == ["0.2 秒", "2 小时 5 分", "1 天"]


def test_what_a_settings_files_own_check_refuses_is_translated_and_keeps_its_place(tmp_path):
    file = tmp_path / "longwatch.toml"
    file.write_text('[[check]]\nname = "a"\nrun = "true"\ntimeout = "soon"\n')
    with pytest.raises(Invalid) as refused:
        read_toml(file, Project)

    chinese = CHINESE.translate(refused.value.message)
    assert "'soon' is not a duration" in str(refused.value) and "$.check[0]" in str(refused.value)
    assert "duration" not in chinese and "'soon'" in chinese and "$.check[0]" in chinese
