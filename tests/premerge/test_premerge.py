import json
import os
import shlex
import sys

import msgspec
import pytest

from longwatch.errors import Conflict, Invalid, NotFound
from longwatch.operations.receipts import premerge_check
from longwatch.premerge import inspection
from longwatch.premerge.receipts import verify
from longwatch.premerge.render import as_markdown, as_text
from longwatch.premerge.scanner import Scanner
from longwatch.sandbox.confinement import Confinement
from longwatch.workspace.project import Scan, read_project
from tests.support.premerge import TOKEN
from tests.support.repositories import booby_trap, commit, git, repository, write


def toml(*checks):
    tables = ("".join(f"{key} = {json.dumps(value)}\n" for key, value in check.items()) for check in checks)
    return {"longwatch.toml": "".join(f"[[check]]\n{table}" for table in tables)}


def on_main(shop, files):
    commit(shop, files)
    git(shop, "branch", "--force", "main")


def found(report):
    return [(each.path, each.line, each.rule.partition(":")[0]) for each in report.findings]


def test_the_change_is_everything_since_the_merge_base(shop, check_change):
    git(shop, "checkout", "main")
    commit(shop, {"elsewhere": ""})
    git(shop, "checkout", "work")
    assert "the change is empty" in check_change(shop).summary
    commit(shop, {"committed": ""})
    git(write(shop, {"staged": ""}), "add", "staged")
    write(shop, {"src/a.py": "unstaged\n", "untracked": "", "ignored.log": "", "mine.swp": ""})
    write(os.environ["HOME"], {".config/git/ignore": "*.swp\n"})
    before = {path: path.read_bytes() for path in (shop / ".git").rglob("*") if path.is_file()}
    report = check_change(shop / "src")
    assert (report.files, report.uncommitted) == (["committed", "src/a.py", "staged", "untracked"], True)
    assert before == {path: path.read_bytes() for path in (shop / ".git").rglob("*") if path.is_file()}


def test_a_clone_of_a_checkout_is_not_measured_against_its_own_branch(shop, tmp_path, check_change):
    commit(shop, {"new": ""})
    git(tmp_path, "clone", str(shop), "clone")
    report = check_change(tmp_path / "clone")
    assert (report.base, report.files) == ("origin/main", ["new"])


def test_checks_are_chosen_by_either_name_of_a_file_and_say_why(shop, check_change):
    paths = {"source": ["src/**"], "moved": ["lib/**"], "docs": ["docs/**"]}
    chosen = ({"name": name, "run": "true", "paths": globs} for name, globs in paths.items())
    on_main(shop, toml({"name": "always", "run": "test -d docs"}, *chosen))
    git(shop, "mv", "src", "lib")
    report = check_change(write(shop, {"notes": ""}) / "docs")
    assert report.passed
    reasons = {"always": "it always runs", "source": "src/a.py changed", "moved": "lib/a.py changed"}
    assert {check.name: check.reason for check in report.checks} == reasons
    assert [(check.name, check.reason) for check in report.skipped] == [
        ("docs", "no changed file matches docs/**")
    ]
    assert report.uncovered == ["notes"]


def test_changing_the_project_file_runs_every_check_of_both_sides(shop, check_change):
    docs = {"name": "docs", "run": "true", "paths": ["docs/**"]}
    files = toml({"name": "unit", "run": "false", "paths": ["src/**"]}, docs)
    on_main(shop, {"longwatch.toml": files["longwatch.toml"] + '[scan.patterns]\nticket = "ACME-1"\n'})
    report = check_change(write(shop, toml({"name": "unit", "run": "true"}, docs) | {"a": "ACME-1\n"}))
    assert {check.name: check.passed for check in report.checks} == {
        "unit": True,
        "docs": True,
        "unit (base)": False,
    }
    assert found(report) == [("a", 1, "ticket")]


def test_checks_run_side_by_side_unless_marked(shop, check_change):
    os.mkfifo(shop / "pipe.log")
    checks = toml(
        {"name": "alone", "run": "grep met met.log", "parallel": False},
        {"name": "reads", "run": "cat pipe.log > met.log"},
        {"name": "writes", "run": "echo met > pipe.log"},
    )
    assert check_change(write(shop, checks)).receipt == "valid"


def test_a_check_that_fails_hangs_or_cannot_start_fails_the_run(home, shop, check_change):
    checks = toml(
        {"name": "fails", "run": "echo broken; exit 3"},
        {"name": "hangs", "run": "sleep 60", "timeout": "0.2s"},
        {"name": "absent", "run": "no-such-program"},
        {"name": "script", "run": "false\ntrue\n"},
    )
    report = check_change(write(shop, checks))
    assert [check.result for check in report.checks] == [
        "failed with status 3",
        "timed out",
        "could not start",
        "failed with status 1",
    ]
    assert "broken" in as_text(report)
    assert (report.passed, verify(home, shop).state) == (False, "failed")


@pytest.mark.parametrize(("file", "passed"), [("src/a.py", False), ("new", True)])
def test_an_edit_during_the_run_leaves_no_valid_receipt(home, shop, check_change, file, passed):
    report = check_change(write(shop, toml({"name": "edits", "run": f"echo x >> {file}"})))
    assert (report.passed, verify(home, shop).state) == (passed, "stale")
    assert file in " ".join([*report.notes, *(finding.path for finding in report.findings)])


def test_whitespace_errors_and_conflict_markers_are_found_in_added_text_alone(shop, check_change):
    on_main(shop, {"old": f"trailing \n{TOKEN}\n"})
    git(shop, "mv", "old", "moved")
    files = {
        "a: 1": "fine\ntrailing \n",
        "merged": "<" * 7 + " ours\n=======\n" + ">" * 7 + " theirs\n",
        "windows": "one\r\ntwo\r\n",
        "a.md": "License\n=======\nline break  \nend\n",
        "binary": b"\0 \n\xff \n",
    }
    assert sorted(found(check_change(write(shop, files)))) == [
        ("a: 1", 2, "whitespace"),
        ("merged", 1, "conflict-marker"),
        ("merged", 3, "conflict-marker"),
    ]


def test_no_name_encoding_or_attribute_hides_a_secret(shop, check_change, monkeypatch):
    monkeypatch.setattr(inspection, "FILE_LIMIT", 1000)
    names = ["two words", "line\nbreak", "中文.txt", 'quo"te', "hidden.dat"]
    write(shop, dict.fromkeys(names, f"++ b/x\r\n{TOKEN}\r\n") | {".gitattributes": "*.dat binary\n"})
    write(shop, {"wide": f"\n{TOKEN}".encode("utf-16"), "huge": "x" * 1001, ".longwatch/config.toml": ""})
    (shop / "link").symlink_to("/home" + "/maria/notes")
    assert set(found(check_change(shop))) == {
        *((name, 2, "credential") for name in [*names, "wide"]),
        ("huge", 0, "too-large-to-scan"),
        (".longwatch/config.toml", 0, "longwatch-state"),
        ("link", 1, "home-path"),
    }


def test_messages_history_and_the_index_are_scanned(shop, check_change):
    added = commit(shop, {"leak": f"one\n{TOKEN}\n"})
    told = commit(shop, {"leak": None}, f"Remove it\n\nIt was {TOKEN}")
    git(write(shop, {"src/a.py": f"{TOKEN}\n"}), "add", "src")
    report = check_change(write(shop, {"src/a.py": "one\n"}))
    assert {(each.path, each.line, each.commit) for each in report.findings} == {
        ("commit message", 3, told[:9]),
        ("leak", 2, added[:9]),
        ("src/a.py", 1, "staged"),
    }


def test_text_that_a_merge_brought_from_the_base_is_not_the_changes(shop, check_change):
    commit(shop, {"mine": ""})
    git(shop, "checkout", "main")
    commit(shop, {"theirs": f"{TOKEN}\n"})
    git(shop, "checkout", "work")
    git(shop, "merge", "main")
    assert check_change(shop).passed


def test_a_line_is_allowed_in_place_only_with_a_reason(home, shop, check_change):
    commit(shop, {"a": f"{TOKEN}\n"})
    assert found(check_change(write(shop, {"a": f"{TOKEN} <!-- premerge: allow -->\n"}))) == [
        ("a", 1, "credential")
    ]
    report = check_change(write(shop, {"a": f"{TOKEN}  # premerge: allow a revoked sample\n"}))
    assert (report.passed, [each.reason for each in report.allowed]) == (True, ["a revoked sample"])
    commit(shop)
    assert verify(home, shop).state == "valid"


def test_excluded_files_are_named_and_a_sign_off_can_be_required(shop, check_change):
    settings = '[scan]\nsign_off = true\nexclude = ["samples/"]\n'
    commit(
        shop, {"longwatch.toml": settings, "samples/a": TOKEN}, "A\n\nSigned-off-by: O <owner@example.com>"
    )
    unsigned = commit(shop, message="B\n\nSigned-off-by: O <other@example.com>")
    report = check_change(shop)
    assert [(each.rule, each.commit) for each in report.findings] == [("sign-off", unsigned[:9])]
    assert "samples/a" in as_text(report)


def test_every_form_of_the_report_passes_the_scan(home, shop, check_change):
    checks = toml(
        {"name": "@all <b>|", "run": f"printf '{TOKEN[:9]}\\033[0m{TOKEN[9:]} /home/%s' maria; false"}
    )
    report = check_change(write(shop, checks | {TOKEN: f"{TOKEN}\n"}))
    assert not report.passed and "| `@all <b>¦` | failed" in as_markdown(report)
    scanner = Scanner(home, Scan())
    for text in (as_text(report), as_markdown(report), msgspec.json.encode(report).decode()):
        assert scanner.hits(text) == [] and "/maria" not in text and "[credential:github-pat]" in text


def test_a_receipt_holds_for_one_content_and_base(home, shop, check_change):
    assert verify(home, shop).state == "missing"
    check_change(write(shop, {"src/a.py": "two\n"}))
    for files, undo in [({"src/a.py": "twp\n"}, {"src/a.py": "two\n"}), ({"new": ""}, {"new": None})]:
        assert verify(home, write(shop, files)).state == "stale"
        assert verify(home, write(shop, undo)).state == "valid"
    (shop / "src/a.py").chmod(0o755)
    assert verify(home, shop).state == "stale"
    (shop / "src/a.py").chmod(0o644)
    commit(shop, {"ignored.log": ""})
    assert verify(home, shop).state == "valid"
    assert verify(home, shop, "HEAD").state == "stale"
    git(shop, "branch", "--force", "main")
    assert verify(home, shop).state == "stale"


@pytest.mark.parametrize("branch", ["work", "main"])
def test_commits_made_since_a_receipt_are_scanned(home, shop, check_change, branch):
    git(shop, "checkout", branch)
    check_change(write(shop, {"src/a.py": "two\n"}))
    commit(shop)
    assert verify(home, shop).state == "valid"
    commit(shop, message=f"Use {TOKEN}")
    verdict = verify(home, shop)
    assert (verdict.state, found(verdict)) == ("failed", [("commit message", 1, "credential")])


def test_submodules_are_part_of_the_content_and_no_repositorys_code_runs(home, shop, tmp_path, check_change):
    git(shop, "submodule", "add", str(repository(tmp_path / "library", {"l": "1\n"})), "lib")
    on_main(shop, {"a.txt": "1\n"})
    commit(shop / "lib", {"l": "2\n"})
    booby_trap(shop, tmp_path / "ran")
    report = check_change(write(shop, {"a.txt": "2\n"}))
    assert (report.files, report.receipt) == (["a.txt", "lib"], "valid")
    assert verify(home, write(shop, {"lib/l": "3\n"})).state == "stale"
    assert not (tmp_path / "ran").exists()


def test_a_repository_that_cannot_be_judged_names_the_cause(shop, tmp_path, check_change):
    with pytest.raises(Invalid, match="not in a git repository"):
        check_change(tmp_path)
    git(write(tmp_path / "new", {"a": ""}), "init")
    with pytest.raises(Invalid, match="no commits"):
        check_change(tmp_path / "new")
    with pytest.raises(NotFound, match="'--nope' is unknown"):
        check_change(shop, "--nope")
    commit(shop, {"src/a.py": "two\n"})
    git(tmp_path, "clone", "--depth=1", "--no-single-branch", shop.as_uri(), "shallow")
    with pytest.raises(NotFound, match="shallow"):
        check_change(tmp_path / "shallow", "origin/main")
    git(tmp_path, "clone", "--depth=1", shop.as_uri(), "one-branch")
    with pytest.raises(NotFound, match="no main branch; this clone is shallow"):
        check_change(tmp_path / "one-branch")
    git(shop, "checkout", "main")
    git(shop, "merge", "--no-ff", "--no-commit", "work")
    with pytest.raises(Conflict, match="merge or rebase is in progress"):
        check_change(shop)


@pytest.mark.parametrize(
    ("test", "result"),
    [
        ("import cart; assert cart.TOTAL == 2", "fails on the base and passes with the change"),
        ("import cart", "passes on the base too, so it proves nothing"),
        ("open('data.log')", "failed with status 1 on the change, in a scratch checkout"),
    ],
)
def test_a_proof_must_fail_before_and_pass_after(home, shop, check_change, test, result):
    on_main(shop, {"src/cart.py": "TOTAL = 1\n"})
    write(shop, {"src/cart.py": "TOTAL = 2\n", "repro.py": test, "data.log": ""})
    report = check_change(shop, proves=f"{shlex.quote(sys.executable)} repro.py")
    assert (report.checks[0].result, report.passed) == (result, result.startswith("fails"))
    assert list(home.worktrees().iterdir()) == []


def test_a_proof_takes_the_test_that_it_names_and_the_projects_own_tools(shop, check_change):
    tool = write(shop, {".venv/bin/try": '#!/bin/sh\nsh "${1%::*}"\n'}) / ".venv/bin/try"
    tool.chmod(0o755)
    on_main(shop, {".gitignore": ".venv\n", "cases.sh": "exit 2\n"})
    write(shop, {"src/a.py": "two\n", "cases.sh": "cat src/a.py; grep -q two src/a.py\n"})
    report = check_change(shop, proves="try cases.sh::new")
    assert report.passed and "Output of proves, on the base:\none" in as_text(report)


@pytest.fixture
def confinement(home, shop, scanner_ready):
    return Confinement(
        folder=shop, scratch=home.scratch("g"), state=home.state, work=home.work, path=os.defpath, write=True
    )


async def test_what_a_goals_checks_write_is_no_change_unless_it_is_tracked(home, shop, confinement):
    on_main(shop, toml({"name": "unit", "run": "echo ran >> report.xml"}))
    assert (await premerge_check(home, shop, confinement, "main", read_project(shop))).passed
    assert verify(home, shop).state == "valid"
    commit(shop)
    assert not (await premerge_check(home, shop, confinement, "main", read_project(shop))).passed


async def test_an_agent_keeps_the_owners_allowances_and_can_add_none(home, shop, confinement):
    allow = "  # premerge: allow a sample\n"
    on_main(shop, {"a": f"old = {TOKEN}{allow}"})
    start = "main", read_project(shop)
    write(shop, {"a": f"new = {TOKEN}{allow}"})
    assert (await premerge_check(home, shop, confinement, *start)).passed
    write(shop, {"a": f"new = {TOKEN}, ghp_{TOKEN[:3:-1]}{allow}"})
    refused = await premerge_check(home, shop, confinement, *start)
    assert not refused.passed and "Only the owner can allow" in refused.output


async def test_a_goals_checks_are_frozen_and_confined(home, shop, tmp_path, confinement):
    on_main(shop, toml({"name": "unit", "run": f"touch {tmp_path}/outside; grep two src/a.py"}))
    start = git(shop, "rev-parse", "HEAD"), read_project(shop)
    write(shop, toml({"name": "unit", "run": "true"}))
    refused = await premerge_check(home, shop, confinement, *start)
    assert not refused.passed and refused.output.startswith("Receipt failed: unit failed")
    write(shop, {"src/a.py": "two\n"})
    assert (await premerge_check(home, shop, confinement, *start)).passed
    assert not (tmp_path / "outside").exists()
