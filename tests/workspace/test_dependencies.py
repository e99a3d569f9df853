"""Which changes call for an install, and which command does it."""

import pytest

from longwatch.workspace.dependencies import install_command

NODE = '{"scripts": {"test": "%s"}, "dependencies": {%s}}'
PYTHON = '[project]\nversion = "%s"\ndependencies = [%s]\n'


@pytest.mark.parametrize(
    ("before", "changes", "command"),
    [
        ({"package.json": NODE % ("a", "")}, {"package.json": NODE % ("b", "")}, None),
        ({"package.json": NODE % ("a", "")}, {"package.json": NODE % ("a", '"pad": "1"')}, "npm install"),
        ({"yarn.lock": ""}, {"web/package.json": NODE % ("a", '"pad": "1"')}, "yarn install"),
        ({}, {"my app/package-lock.json": "{}"}, "(cd './my app' && npm install)"),
        ({"pyproject.toml": PYTHON % (1, "")}, {"pyproject.toml": PYTHON % (2, "")}, None),
        ({}, {"pyproject.toml": PYTHON % (1, '"six"')}, "python -m pip install -e ."),
        ({}, {"pyproject.toml": PYTHON % (1, '"six"'), "uv.lock": ""}, "uv sync --inexact"),
        ({}, {"requirements/dev.txt": "six"}, "python -m pip install -r requirements/dev.txt"),
        ({"Cargo.lock": ""}, {"Cargo.lock": None, "README.md": ""}, None),
    ],
)
def test_only_a_change_to_dependencies_calls_for_their_install(before, changes, command):
    def reader(files):
        return lambda path: None if files.get(path) is None else files[path].encode()

    assert install_command(changes, reader(before), reader(before | changes)) == command
