"""What a Python manifest requires, read without running it. A bad one raises ValueError."""

import ast
import configparser
import tomllib
import warnings
from typing import Any

_KEYWORDS = ("install_requires", "extras_require")


def as_pyproject(name: str, content: bytes) -> dict[str, Any]:
    """A `pyproject.toml`, or the dependencies in a `setup.cfg` or `setup.py` as one would state them."""
    if name == "pyproject.toml":
        return tomllib.loads(content.decode())
    required, extras = _in_setup_cfg(content) if name == "setup.cfg" else _in_setup_py(content)
    return {"project": {"dependencies": required, "optional-dependencies": extras}}


def take_optional(pyproject: dict[str, Any]) -> set[tuple[str, str, str]]:
    """Remove the extras and dependency groups. Gives each one's kind and name with each of its packages."""
    project = pyproject.get("project")
    tables = {
        "extra": project.pop("optional-dependencies", None) if isinstance(project, dict) else None,
        "group": pyproject.pop("dependency-groups", None),
    }
    return {
        (kind, name, package)
        for kind, table in tables.items()
        if isinstance(table, dict)
        for name, packages in table.items()
        if isinstance(packages, list)
        for package in packages
        if isinstance(package, str) and package[:1].isalnum()  # never an option
    }


def _in_setup_cfg(content: bytes) -> tuple[list[str], dict[str, list[str]]]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(content.decode())
    except configparser.Error as error:
        raise ValueError(error) from error

    def listed(text: str) -> list[str]:
        """As in setuptools, a value on one line is split at semicolons."""
        return [each.strip() for each in text.split("\n" if "\n" in text else ";") if each.strip()]

    extras = parser["options.extras_require"] if parser.has_section("options.extras_require") else {}
    required = parser.get("options", "install_requires", fallback="")
    return listed(required), {name: listed(text) for name, text in extras.items()}


def _in_setup_py(content: bytes) -> tuple[list[str], dict[str, list[str]]]:
    """The strings that are given for those keywords, directly or through variables."""
    if not any(keyword.encode() in content for keyword in _KEYWORDS):
        return [], {}
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(content)))
    except (SyntaxError, MemoryError) as error:
        raise ValueError(error) from error
    values: dict[str, list[ast.AST]] = {}
    for node in nodes:
        if isinstance(node, ast.keyword) and node.arg in _KEYWORDS:
            values.setdefault(node.arg, []).append(node.value)
        elif isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name):
                    values.setdefault(target.id, []).append(node.value)

    def reached(*starts: ast.AST) -> list[ast.AST]:
        found, followed = list(starts), set()
        for node in found:  # it grows
            if isinstance(node, ast.Name) and node.id not in followed:
                followed.add(node.id)
                found += values.get(node.id, [])
            elif isinstance(node, ast.List | ast.Tuple | ast.BinOp | ast.Starred):
                found += ast.iter_child_nodes(node)
        return found

    def strings(*starts: ast.AST) -> list[str]:
        constants = (node.value for node in reached(*starts) if isinstance(node, ast.Constant))
        return [text for text in constants if isinstance(text, str)]

    tables = (node for node in reached(*values.get("extras_require", [])) if isinstance(node, ast.Dict))
    pairs = (pair for table in tables for pair in zip(table.keys, table.values, strict=True))
    extras = {name: strings(value) for key, value in pairs if key for name in strings(key)}
    return strings(*values.get("install_requires", [])), extras
