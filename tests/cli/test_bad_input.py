"""Bad input gets one line with the cause and the next step, and nothing is lost."""

import json
import resource
import subprocess

import pytest

from longwatch.cli.root import run
from tests.support.scratch import LONGWATCH

MB = 2**20


@pytest.fixture
def goal(capsys, tmp_path, monkeypatch):
    """A manual goal g1, where t2 waits for t1."""
    monkeypatch.chdir(tmp_path)
    for words in ("goal add fix --manual", "todo add g1 first", "todo add g1 second --after t1"):
        assert run(words.split()) == 0
    capsys.readouterr()


@pytest.mark.parametrize(
    ("words", "status", "named"),
    [
        ("goal show g9", 1, "there is no goal 'g9'; see `longwatch goal list`"),
        ("run --goal g9", 1, "no goal 'g9'"),
        ("todo done t9 --lease x", 1, "no todo 't9'"),
        ("gate answer q9 yes", 1, "no gate 'q9'"),
        ("log z9", 1, "'z9' is no goal"),
        ("goal show \udcff", 1, "not valid UTF-8"),
        ("goal add fix --dir nowhere", 1, "there is no folder"),
        ("goal add fix --host nobody", 1, "nobody"),
        ("goal add fix --manual --workers 2", 1, "leave out"),
        ("goal add fix --max-time 5", 2, "like 90s, 30m, 2h or 1d"),
        ("goal add fix --max-turns 0", 2, "--max-turns"),
        ("todo claim g1 --lease soon", 2, "'soon' is not a duration"),
        ("todo claim g1 --lease 25h", 1, "at most 24 hours"),
        ("todo edit t1 --after t2", 1, "t1 → t2 → t1"),
        ("todo add g1 third --priority 99999999999999999999", 1, "priority"),
        ("todo add g1 caf\udce9", 1, "not valid UTF-8"),
        ("todo import g1 missing.md", 2, "No such file"),
        ("todo import g1 .", 2, "Is a directory"),
        ("todo add g1", 2, "TITLE"),
        ("goal finish g1", 1, 't1 "first", t2 "second"'),
        ("run", 2, "OBJECTIVE"),
        ("stauts", 2, "Did you mean 'status'"),
        ("status postgresql://me:secret@db/x", 2, "(postgresql://db/x)"),
    ],
    ids=lambda value: ascii(value) if isinstance(value, str) else "",
)
def test_a_mistake_gets_one_line_in_text_and_in_json_and_changes_nothing(goal, capsys, words, status, named):
    def answer(*arguments):
        return run(list(arguments)), *capsys.readouterr()

    before = answer("log", "--json")

    code, out, line = answer(*words.split())
    assert (code, out, line.count("\n")) == (status, "", 1)
    assert named in line
    assert "; " in line

    code, out, err = answer(*words.split(), "--json")
    assert (code, err) == (status, "")
    assert json.loads(out)["error"]["message"] in line
    assert answer("log", "--json") == before


@pytest.mark.parametrize(
    ("config", "named"),
    [
        (b"host = codex", "line 1"),
        (b"max_host = 3", "unknown field `max_host`"),
        (b"max_hosts = 0", "max_hosts"),
        ("host = 'codex'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_broken_config_is_named_with_its_fault(home, capsys, config, named):
    home.config.write_bytes(config)

    assert run(["status"]) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert str(home.config) in line
    assert named in line


def test_text_up_to_its_limit_comes_back_whole_and_past_it_is_refused(goal, cli):
    longest = "长" * (MB // 3) + "a"

    assert cli.json("todo", "add", "g1", "-", input=longest)["title"] == longest
    for words in (("goal", "add"), ("todo", "note", "t1")):
        assert cli.json(*words, "-", input="长" * MB, status=1)["error"]["code"] == "too_large"


def test_a_file_past_its_limit_is_refused_without_being_read_to_its_end(goal, cli):
    assert "100 MB" in cli("todo", "import", "g1", "/dev/zero", status=1).stderr


def test_a_full_disk_is_named_and_loses_nothing(goal, cli):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    add = [LONGWATCH, "todo", "add", "g1", "-"]
    full = subprocess.run(add, input="x" * MB, preexec_fn=fill_disk, capture_output=True, text=True)

    assert (full.returncode, full.stderr.count("\n")) == (1, 1)
    assert "free some disk space" in full.stderr
    assert cli.json("todo", "add", "g1", "third")["id"] == "t3"


def test_output_that_cannot_be_written_ends_the_command_without_a_traceback(goal):
    for words in (["status"], ["status", "--json"]):
        with open("/dev/full", "w") as full:
            failed = subprocess.run([LONGWATCH, *words], stdout=full, stderr=subprocess.PIPE, text=True)

        assert (failed.returncode, failed.stderr.count("\n")) == (1, 1), failed.stderr
        assert "No space left" in failed.stderr


def test_text_that_the_locale_cannot_show_is_escaped_rather_than_a_failure(goal, cli):
    added = cli("todo", "add", "g1", "-", input="长", env={"PYTHONIOENCODING": "ascii"})

    assert added.stdout == "t3 is open: \\u957f\n"
