"""In each project `add` subtracts, and its tests say so."""

import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Project:
    files: dict[str, str]
    check: str
    source: str
    build: str = ":"  # what its owner has run, which leaves ignored files

    @property
    def fix(self) -> str:
        return f"sed -i 's/a - b/a + b/' {self.source}"


_PYTHON = {
    ".gitignore": ".venv/\nlocal/\nout/\n",
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": (
        "import json\n\nfrom calc import add\n\n\n"
        "def test_zero():\n    assert add(1, 0) == 1\n\n\n"
        "def test_add():\n    a, b, total = json.load(open('cases/add.json'))\n"
        "    assert add(a, b) == total\n"
    ),
    "cases/add.json": "[2, 3, 5]\n",
    "verify.sh": "exec pytest -q\n",
}
_PYTEST = f'#!/bin/sh\\nPYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec {sys.executable} -m pytest "$@"\\n'
_NODE = {
    ".gitignore": "node_modules/\ndist/\n",
    "package.json": '{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}\n',
    "calc.js": "exports.add = (a, b) => a - b;\n",
    "test/calc.test.js": (
        "const test = require('node:test'), assert = require('assert'), { add } = require('../calc');\n"
        "test('zero', () => assert.equal(add(1, 0), 1));\n"
        "test('add', () => assert.equal(add(2, 3), 5));\n"
    ),
    "vendor/plus/package.json": '{"name": "plus", "version": "1.0.0"}\n',
    "vendor/plus/index.js": "module.exports = (a, b) => a + b;\n",
}
_RUST = {
    ".gitignore": "target/\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
    "src/lib.rs": (
        "pub fn add(a: i32, b: i32) -> i32 { a - b }\n\n"
        "#[test]\nfn zero() { assert_eq!(add(1, 0), 1); }\n\n"
        "#[test]\nfn sums() { assert_eq!(add(2, 3), 5); }\n"
    ),
    "vendor/plus/Cargo.toml": '[package]\nname = "plus"\nversion = "0.1.0"\nedition = "2021"\n',
    "vendor/plus/src/lib.rs": "pub fn plus(a: i32, b: i32) -> i32 { a + b }\n",
}
_C = {
    ".gitignore": "build/\n",
    "calc.h": "int add(int a, int b);\n",
    "calc.c": '#include "calc.h"\nint add(int a, int b) { return a - b; }\n',
    "tests/main.c": '#include <assert.h>\n#include "../calc.h"\nint main(void) { assert(add(2, 3) == 5); }\n',
    "scripts/run.sh": "exec build/tests\n",
    "Makefile": (
        "test: build/tests\n\tsh scripts/run.sh\n\n"
        "build/tests: calc.c calc.h tests/main.c\n\tmkdir -p build\n"
        "\tcc $(CFLAGS) -o $@ calc.c tests/main.c\n"
    ),
}

PROJECTS = {
    "python": Project(
        _PYTHON,
        "sh verify.sh",
        "calc.py",
        f"mkdir -p .venv/bin && touch .venv/pyvenv.cfg && printf '{_PYTEST}' > .venv/bin/pytest && "
        f"chmod +x .venv/bin/*",
    ),
    "node": Project(_NODE, "npm test", "calc.js", "npm install --offline --no-audit --no-fund"),
    "rust": Project(_RUST, "cargo test --offline", "src/lib.rs", "cargo test --offline --no-run"),
    "c": Project(_C, "make test", "calc.c", "make build/tests"),
}
