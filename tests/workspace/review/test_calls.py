"""Which changed files a check names or calls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longwatch.workspace.review.calls import called_among

FILES = {
    "Makefile": "all: app\n\ntest:\n\tsh ci/run.sh\n\ndocs:\n\tsh ci/docs.sh\n",
    "ci/run.sh": 'cd "$(dirname "$0")"\npython compare.py ../golden/out.txt\n',
    "ci/docs.sh": "",
    "ci/compare.py": "from app import main\nlimits = open('ci/limits.json')\n",
    "ci/limits.json": "",
    "golden/out.txt": "",
    "package.json": '{"scripts": {"pretest": "node tools/prepare.js", "lint": "eslint ."}}',
    "tools/prepare.js": "",
    ".eslintignore": "",
    "app.py": "",
    "my check.sh": "",
}


@pytest.mark.parametrize(
    ("check", "called"),
    [
        ("make test", {"Makefile", "ci/run.sh", "ci/compare.py", "ci/limits.json", "golden/out.txt"}),
        ("npm test", {"package.json", "tools/prepare.js"}),
        ("npm run lint", {"package.json", ".eslintignore"}),
        ("sh 'my check.sh'", {"my check.sh"}),
        ("diff -r golden /tmp/made", {"golden/out.txt"}),
        ("grep -q fixed app.py", set()),
    ],
)
def test_a_check_is_followed_from_script_to_script_and_not_into_the_work_itself(check, called):
    assert called_among([check], FILES, FILES.get, FILES, ()) == called


@given(st.text("ab/.*$(){}'\"\\ \n\t:=|&;`[#"), st.sampled_from(["Makefile", "package.json", "a.sh", "a.py"]))
def test_any_text_can_be_followed(text, name):
    assert name in called_among([f"sh {name}", text], {name}, lambda _: text, {name}, ())
