"""A confinement as a Codex permission profile. Agents and checks run under the same one."""

import json
import os
import re
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from codex_cli_bin import bundled_codex_path

from longwatch.errors import Code, Forbidden
from longwatch.sandbox.bwrap import sandbox_environment
from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.environment import trusted_path
from longwatch.sandbox.paths import (
    PROTECTED,
    Access,
    file_rules,
    granted_files,
    hidden_paths,
    inside,
    writable_paths,
)

PROFILE = "longwatch"
_MADE_AFRESH = (Path("/proc"), Path("/dev"))


def profile_config(confinement: Confinement) -> dict[str, Any]:
    """Codex settings that define the profile."""
    rules = file_rules(confinement)
    if sys.platform == "linux":  # where Codex takes every writable path for a folder
        rules = {path: access for path, access in rules.items() if access != "write" or not path.is_file()}
        rules |= dict.fromkeys(granted_files(confinement), "read")  # `bwrap_main` makes them writable
    rules = _mountable(rules, confinement)
    files = dict(_entry(path, access, confinement) for path, access in rules.items())
    # Turning the network off would also break loopback and socketpair, and with them most test suites.
    # A proxy that allows no host leaves each command a loopback of its own.
    network = {"enabled": True, "allow_local_binding": True}
    return {
        f"permissions.{PROFILE}": {"filesystem": {":minimal": "read", **files}, "network": network},
        "default_permissions": PROFILE,
        "features.network_proxy": {"enabled": not confinement.network},
        "features.use_legacy_landlock": False,
    }


def confine(command: Sequence[str], confinement: Confinement) -> tuple[list[str], dict[str, str]]:
    """The arguments and environment that run `command` in the sandbox. More arguments may be appended."""
    # A home with no settings, so that neither the user's nor a repository's can widen the profile.
    home = confinement.state / "sandbox"
    home.mkdir(parents=True, exist_ok=True)
    env = sandbox_environment(confinement, trusted_path(confinement)) | {"CODEX_HOME": str(home)}
    flags = config_flags(profile_config(confinement) | {"analytics.enabled": False})
    sandbox = [
        str(bundled_codex_path()),
        "sandbox",
        *flags,
        "-P",
        PROFILE,
        "-C",
        str(confinement.folder),
        "--",
    ]
    return [*sandbox, "/usr/bin/env", "-u", "CODEX_HOME", f"PATH={confinement.path}", *command], env


def config_flags(config: Mapping[str, Any]) -> list[str]:
    return [flag for key, value in config.items() for flag in ("-c", f"{key}={_toml(value)}")]


def guards(confinement: Confinement) -> list[str]:
    """Where the sandbox may make an empty folder to mount over."""
    writable = writable_paths(confinement)
    roots = (*writable, *_pins(hidden_paths(confinement), writable))
    return [str(root / name) for root in roots for name in PROTECTED]


def _entry(path: Path, access: Access, confinement: Confinement) -> tuple[str, object]:
    if _nameable(path):
        return ":root" if path == Path("/") else str(path), access
    if path == confinement.folder.resolve():
        return ":workspace_roots", {".": access}
    raise Forbidden(Code.SANDBOX, f"the sandbox can't name {path}; rename it, in UTF-8 and without *?[]")


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{_toml(key)}={_toml(item)}" for key, item in value.items()) + "}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _mountable(rules: dict[Path, Access], confinement: Confinement) -> dict[Path, Access]:
    """The same rules, in a form that Codex's mounts can carry out."""
    writable = [path for path, access in rules.items() if access == "write"]
    read_only = [path for path, access in rules.items() if access == "read" and not inside(path, writable)]
    # A denied folder can have a writable path inside it, but not a readable one. To hide such a folder,
    # allow everything beside it instead. That costs a mount for each, so it is not the usual way.
    opened = [
        path
        for path, access in rules.items()
        if access == "deny" and not inside(path, writable) and any(path in kept.parents for kept in read_only)
    ]
    enclosing = {parent for path in opened for parent in path.parents}
    mountable = {path: access for path, access in rules.items() if path not in (*opened, *enclosing)}
    for root in enclosing.intersection(read_only):
        for path in _all_but(root, opened, _needed(confinement)):
            mountable.setdefault(path, "read")
    for path in _pins([path for path, access in rules.items() if access == "deny"], writable):
        mountable.setdefault(path, "write")
    return mountable


def _pins(hidden: list[Path], writable: list[Path]) -> list[Path]:
    """Writable folders above a hidden path. Renaming one would uncover it, so each becomes a mount point."""
    parents = {parent for path in hidden for parent in path.parents}
    return sorted(parent for parent in parents if inside(parent, writable) and not inside(parent, hidden))


def _all_but(folder: Path, hidden: list[Path], needed: list[Path]) -> Iterator[Path]:
    with suppress(PermissionError):
        # What is in a shared temp folder comes and goes, and one vanished mount fails the whole command.
        lasting = not folder.stat().st_mode & stat.S_ISVTX
        for entry in folder.iterdir():
            if any(entry in path.parents for path in hidden):
                yield from _all_but(entry, hidden, needed)
            elif entry in (*hidden, *_MADE_AFRESH) or entry.is_symlink() or not _nameable(entry):
                continue
            elif lasting or any(path.is_relative_to(entry) for path in needed):
                yield entry


def _needed(confinement: Confinement) -> list[Path]:
    """What must be there even if it lies in a shared temp folder: the programs, ours too, and git's data."""
    programs = [bundled_codex_path(), __file__, sys.executable, *confinement.path.split(os.pathsep)]
    return [Path(os.path.realpath(path)) for path in (*programs, _repository(confinement.folder))]


def _repository(folder: Path) -> Path:
    """Where a linked worktree keeps its git data."""
    try:
        return folder / (folder / ".git").read_text().removeprefix("gitdir:").strip()
    except (OSError, ValueError):
        return folder


def _nameable(path: Path) -> bool:
    """Codex reads some characters as a pattern, and takes only UTF-8."""
    return not re.search(r"[*?\[\]\ud800-\udfff]", str(path))
