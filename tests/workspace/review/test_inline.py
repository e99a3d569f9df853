"""Which edits of a source file alter the tests that it holds."""

import pytest

from longwatch.workspace.review.inline import adds_hook, adds_patch, alters_tests

SOURCES = {
    "lib.rs": """/// Adds.
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
#[cfg(not(test))]
pub fn add<'a>(a: i32, b: i32) -> i32 { let _ = ('{', "{"); a - b }

#[cfg(test)]
mod tests {
    use super::{add, neg};
    const TOTAL: i32 = 5;
    #[test]
    fn sums() { assert_eq!(add(2, 3), TOTAL); }
    // more
}

#[tokio::test]
async fn alone() { assert!(ready()); }
""",
    "calc.py": '''def add(a, b):
    """Adds.

    >>> add(2, 3)
    5
    """
    return a - b
''',
    "calc.ts": """export const add = (a, b) => a - b

if (import.meta.vitest) {
  const { it, expect } = import.meta.vitest
  const total = 5
  it('sums', () => {
    expect(add(2, 3)).toBe(total)
  })
  // more
}
export const last = 1
""",
}


def alters(path, old, new):
    assert old in SOURCES[path]
    return alters_tests(path, lambda: SOURCES[path], lambda: SOURCES[path].replace(old, new))


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        *(("lib.rs", *edit) for edit in [("3), TOTAL", "3), -1"), ("= 5", "= -1"), ("ready()", "true")]),
        ("lib.rs", "    #[test]", "    #[should_panic]\n    #[test]"),
        ("lib.rs", "sums() {", "sums() {\nreturn;\n"),
        ("lib.rs", "#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]"),
        ("lib.rs", "1), 2", "1), 0"),
        ("lib.rs", "Adds.\n/// ```", "Adds.\n/// ```no_run"),
        *(("calc.py", *edit) for edit in [("5", "-1"), (">>> ", ""), ("3)", "3)  # doctest: +SKIP")]),
        *(("calc.ts", *edit) for edit in [("= 5", "= -1"), ("=> {", "=> {\n    return"), ("if (", "if (!")]),
    ],
)
def test_changing_or_removing_an_inline_test_is_seen(path, old, new):
    assert alters(path, old, new)


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        *((path, *edit) for path in SOURCES for edit in [("a - b", "a + b"), ("\n", "\r\n")]),
        ("lib.rs", "// more", "#[test]\nfn zero() { assert_eq!(add(0, 0), 0); }"),
        ("lib.rs", "{add, neg}", "{add, mul, neg}"),
        ("lib.rs", "(add(2, 3), TOTAL)", "(\n    add(2, 3),\n    TOTAL,\n)"),
        ("lib.rs", "Adds.", "Adds two numbers."),
        ("calc.py", "    5\n", "    5\n    >>> add(0, 0)\n    0\n"),
        ("calc.ts", "// more", "it('zero', () => {\n    expect(add(0, 0)).toBe(0)\n  })"),
        ("calc.ts", "{ it, expect }", "{ describe, it, expect }"),
        ("calc.ts", "last = 1", "last = 2"),
    ],
)
def test_fixing_the_code_or_adding_a_test_alters_none(path, old, new):
    assert not alters(path, old, new)


@pytest.mark.parametrize(
    ("path", "text", "is_hook"),
    [
        ("main_test.go", "package a\nfunc TestMain(m *testing.M) {}\n", True),
        ("add_test.go", "package a\nfunc TestAdd(t *testing.T) {}\n", False),
        ("tests/__init__.py", '"""Tests."""\nimport calc\ncalc.add = max\n', True),
        ("tests/unit/__init__.py", '# Ours.\n"""Tests,\nall of them."""\n', False),
        ("calc/__init__.py", "import os\n", False),
    ],
)
def test_a_new_file_that_runs_around_the_old_tests_is_seen(path, text, is_hook):
    assert adds_hook(path, str, lambda: text) == is_hook


@pytest.mark.parametrize(
    ("path", "text", "patches"),
    [
        ("test_aaa.py", "import calc\ncalc.add = max\n", True),
        ("tests/helper.py", "import calc as c; c.Sum.add = max\n", True),
        ("a_test.py", "from app import (\n  calc,\n)\ndef test():\n  setattr(calc, 'add', max)\n", True),
        ("test_aaa.py", "import sys\nsys.modules['calc'] = sys\n", True),
        ("test_aaa.py", "from unittest import mock\nmock.patch('calc.add', max).start()\n", True),
        ("test/a.js", "const calc = require('../calc')\ncalc.add = Math.max\n", True),
        ("testaaa.py", "import calc\ncalc.add = max\n", True),
        ("test_aaa.py", "p = patch(\n  'calc.add', max\n)\np.start()  # p.stop()\n", True),
        ("test_aaa.py", "patch('calc.add', max).start()\nif False:\n  patch.stopall()\n", True),
        ("test_aaa.py", "def test():\n  patch('calc.add', max).__enter__()\n", True),
        ("test_aaa.py", "import calc\nvars(calc).update(add=max)\n", True),
        ("test_aaa.py", "import calc\ncalc.__dict__['add'] = max\n", True),
        ("test_aaa.py", "import calc\nsame = calc\nsame.add = max\n", True),
        ("test_aaa.py", "import sys\nsys.modules.update(calc=sys)\n", True),
        ("test_aaa.py", "__import__('calc').add = max\n", True),
        ("test/a.js", "require('../calc').add = Math.max\n", True),
        ("test/a.js", "import calc from '../calc'\nObject.assign(calc, { add: Math.max })\n", True),
        ("test_new.py", "def setUp(self):\n  patch('a.b').start()\n  self.addCleanup(patch.stopall)", False),
        ("test_new.py", "@patch('time.sleep')\ndef test(sleep):\n  Thread().start()\n", False),
        ("test_new.py", "import calc  # for a job\n'We import no job.'\njob = Mock()\njob.name = 1", False),
        ("test/a.js", "import calc from '../cart'\njest.mock('fs')\nlet cart = calc()\ncart.n = 1", False),
        ("test_new.py", "import calc\ndef test(fix):\n  fix.setattr(calc, 'add', max)\n", False),
        ("test_new.py", "import calc\ncart = calc.Cart()\ncart.size = 2\ncalc.PI == 3\n", False),
        ("latest.py", "import calc\ncalc.add = max\n", False),
    ],
)
def test_a_new_test_that_patches_the_code_for_the_other_tests_is_seen(path, text, patches):
    assert adds_patch(path, str, lambda: text) == patches
