"""Which changes call for an install, and which command does it."""

import pytest

from longwatch.workspace.dependencies import install_command, pip_of
from tests.support.repositories import write

NODE = '{"scripts": {"test": "%s"}, "dependencies": {%s}}'
PYTHON = '[project]\nversion = "%s"\ndependencies = [%s]\n'
EXTRAS = '[project.optional-dependencies]\ntest = ["pytest", %s]\n'
GROUPS = '[dependency-groups]\nlint = ["ruff", {include-group = "x"}, "--index-url=y"]\n'
SETUP = 'NEEDS = [%s]\nsetup(version="%s", install_requires=NEEDS, extras_require={"test": NEEDS + [%s]})'
PIP = "python -m pip install"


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
        ({"pyproject.toml": EXTRAS % ""}, {"pyproject.toml": EXTRAS % '"six>=1"'}, f"{PIP} 'six>=1'"),
        ({"pyproject.toml": EXTRAS % '"six"'}, {"pyproject.toml": EXTRAS % ""}, f"{PIP} -e ."),
        ({}, {"pyproject.toml": PYTHON % (1, '"six"') + GROUPS}, f"{PIP} -e . ruff"),
        (
            {"uv.lock": ""},
            {"pyproject.toml": EXTRAS % "" + GROUPS},
            "uv sync --inexact --extra=test --group=lint",
        ),
        ({}, {"setup.cfg": "[options]\ninstall_requires =\n  six"}, f"{PIP} -e ."),
        ({}, {"setup.cfg": "[options.extras_require]\ntest = six; pytz"}, f"{PIP} pytz six"),
        ({}, {"setup.cfg": "[flake8]\nmax-line-length = 99", "app/setup.py": "def setup(:"}, None),
        ({"setup.py": SETUP % ("", 1, "")}, {"setup.py": SETUP % ("", 2, "")}, None),
        ({"setup.py": SETUP % ("", 1, "")}, {"setup.py": SETUP % ("", 1, '"pytz"')}, f"{PIP} pytz"),
        ({"setup.py": SETUP % ("", 1, "")}, {"setup.py": SETUP % ('"six"', 1, "")}, f"{PIP} -e . six"),
        ({}, {"setup.py": "setup(install_requires=[", "setup.cfg": "no section"}, f"{PIP} -e ."),
        ({}, {"requirements/dev.txt": "six"}, "python -m pip install -r requirements/dev.txt"),
        ({"Cargo.lock": ""}, {"Cargo.lock": None, "README.md": ""}, None),
    ],
)
def test_only_a_change_to_dependencies_calls_for_their_install(before, changes, command):
    def reader(files):
        return lambda path: None if files.get(path) is None else files[path].encode()

    assert install_command(changes, reader(before), reader(before | changes)) == command


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, PIP),
        ({".venv/pyvenv.cfg": "home = /usr/bin\nuv = 0.14.0\n"}, "uv pip install"),
        ({".venv/pyvenv.cfg": "home = /usr/bin\nuv = 0.14.0\n", ".venv/bin/pip": ""}, PIP),
    ],
)
def test_a_venv_that_uv_made_without_pip_is_installed_into_by_uv(tmp_path, files, command):
    pip = pip_of(write(tmp_path, files))
    assert (
        install_command(["requirements.txt"], {}.get, lambda _: b"six", pip)
        == f"{command} -r requirements.txt"
    )
