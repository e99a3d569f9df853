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


SHADOWED = {
    "Makefile": ".PHONY: lint\nall: unit\nunit lint docs:\n\tpython ci/check.py\nci:\n\ttrue\n",
    "ci/check.py": "import filecmp, wanted\n",
    "pkg/__init__.py": "",
    "calc.c": "#include <assert.h>\n#include <sys/types.h>\n",
    "tests/main.c": '#include <stdbool.h>\n#include "sums.h"\n',
    "include/sums.h": "",
}


@pytest.mark.parametrize(
    ("check", "off", "harmless"),
    [
        ("make", ["all", "unit", "unit/notes", "GNUmakefile"], ["docs", "wanted.py"]),
        ("make docs lint ci", ["docs"], ["lint", "ci/notes"]),
        ("python ci/check.py", ["ci/filecmp.py", "ci/filecmp/__init__.py", "ci/json.abi3.so"], ["all"]),
        ("python -m pytest", ["pytest.py", "pluggy.py", "src/sitecustomize/__init__.py"], ["pkg/types.py"]),
        ("cc -Iinclude calc.c", ["include/assert.h", "sys/types.h"], ["include/calc.h", "include/types.h"]),
        ("cc -I. calc.c", ["features.h", "stdbool.h", "tests/sums.h"], ["error.h", "bin/version"]),
    ],
)
def test_a_new_file_is_named_if_it_can_turn_a_check_off(check, off, harmless):
    files = SHADOWED | dict.fromkeys(added := [*off, *harmless], "")
    assert called_among([check], files, files.get, added, added) == set(off)


@pytest.mark.parametrize(
    ("check", "judges"),
    [
        ("python run.py", "run.py checks/__init__.py checks/verify.py checks/near.py"),
        ("python -c 'import calc, checks.near'", "checks/__init__.py checks/near.py"),
        ("node run.mjs", "run.mjs checks/index.js checks/same.ts"),
        ("""node -e "require('./checks/same')" """, "checks/same.ts"),
    ],
)
def test_imports_are_followed_to_what_judges_and_not_to_the_code_under_test(check, judges):
    files = dict.fromkeys(("calc.py", "checkout.py", "calc.js", "checks/other.py", *judges.split()), "") | {
        "run.py": "import checkout\nfrom checks import (  # (all)\n    verify as v,\n)\n",
        "checks/verify.py": "from calc import add\nfrom .near import *\n",
        "run.mjs": "import { add } from './calc.js';\nimport judge from './checks';\n",
        "checks/index.js": "require('../calc'); import('./same.js');\n",
    }
    assert called_among([check], files, files.get, files, ()) == set(judges.split())


@given(st.text("ab/.*$(){}'\"\\ \n\t:=|&;`[#"), st.sampled_from(["Makefile", "package.json", "a.sh", "a.py"]))
def test_any_text_can_be_followed(text, name):
    assert name in called_among([f"sh {name}", text], {name}, lambda _: text, {name}, ())
