"""Which files a confinement lets a process read and write."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from codex_cli_bin import bundled_package_dir

from longwatch.errors import Code, Forbidden
from longwatch.sandbox.confinement import Confinement

Access = Literal["read", "write", "deny"]

# Git and the hosts obey what is in these, outside any sandbox, so Codex keeps them read-only.
PROTECTED = (".git", ".codex", ".agents", ".aws")
LOGIN_SCRIPT = Path(__file__).resolve().with_name("login.sh")
# In the scratch folder. longwatch writes there, so no command may ever put a link in its place.
ATTACHMENTS = "attachments"

_HOST_HOME_VARIABLES = ("CODEX_HOME", "CODEX_SQLITE_HOME", "CLAUDE_CONFIG_DIR")
_HOST_HOMES = "~/.codex ~/.claude ~/.claude.json ~/.gemini ~/.local/share/opencode ~/.longwatch"
_CREDENTIALS = """
    ~/.ssh ~/.gnupg ~/.netrc ~/.git-credentials ~/.config/git/credentials ~/.config/gh ~/.config/glab-cli
    ~/.aws ~/.azure ~/.config/gcloud ~/.kube ~/.docker/config.json ~/.vault-token
    ~/.terraform.d/credentials.tfrc.json ~/.npmrc ~/.pypirc ~/.cargo/credentials ~/.cargo/credentials.toml
    ~/.gem/credentials ~/.cache/huggingface/token ~/.pgpass ~/.pg_service.conf ~/.my.cnf ~/.password-store
    ~/.config/op ~/.local/share/keyrings ~/Library/Keychains ~/.mozilla ~/.config/google-chrome
    ~/.config/chromium ~/.bash_history ~/.zsh_history ~/.config/systemd/user ~/Library/LaunchAgents
    /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /run/secrets
"""
# Each runs what its caller asks, or takes the caller for the owner. `--network` would open them where the
# kernel is too old to fence Unix sockets.
_SERVICES = """
    /run/docker.sock /run/containerd /run/podman /run/libvirt /run/dbus /run/systemd/private /run/postgresql
    /run/screen /run/user/{uid}/bus /run/user/{uid}/systemd /run/user/{uid}/docker.sock /run/user/{uid}/podman
    /run/user/{uid}/gnupg /run/user/{uid}/keyring /tmp/tmux-{uid} /tmp/.s.PGSQL.5432 ~/.docker/desktop
"""
_SYSTEM = tuple(map(Path, ("/bin", "/sbin", "/lib", "/lib64", "/usr", "/etc")))


def inside(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def writable_paths(confinement: Confinement) -> list[Path]:
    folder = [confinement.folder] if confinement.write else []
    granted = _resolved([confinement.scratch, *folder, *confinement.allow_write], confinement)
    return [path for path in granted if not _is_socket(path)]


def granted_files(confinement: Confinement) -> list[Path]:
    """Single files that may be written, in folders that may not."""
    writable = writable_paths(confinement)
    return [path for path in writable if os.path.isfile(path) and not inside(path.parent, writable)]


def granted_sockets(confinement: Confinement) -> list[Path]:
    """To allow a write to a Unix socket, by its own name, is to allow a connection."""
    return list(filter(_is_socket, _resolved(list(confinement.allow_write), confinement)))


def hidden_paths(confinement: Confinement) -> list[Path]:
    """Those that exist. A path that was granted by its own name is not hidden, unless it is longwatch's."""
    names = [*_HOST_HOMES.split(), *_CREDENTIALS.split()]
    names += filter(None, map(os.environ.get, _HOST_HOME_VARIABLES))
    found = _existing(names)
    if confinement.network:
        services = _existing([*_SERVICES.format(uid=os.getuid()).split(), os.getenv("SSH_AUTH_SOCK", "")])
        granted = granted_sockets(confinement)
        found |= {path for path in services if not any(socket.is_relative_to(path) for socket in granted)}
    found -= {confinement.folder.resolve(), *writable_paths(confinement)}
    state = confinement.state.resolve()
    found |= {file for file in confinement.store if file.exists() and state not in file.parents}
    return sorted(found | {state, confinement.work.resolve()})


def file_rules(confinement: Confinement) -> dict[Path, Access]:
    """The rule on the nearest enclosing path decides. With none, only system folders can be read."""
    writable = writable_paths(confinement)
    attachments = [path for path in [confinement.scratch / ATTACHMENTS] if path.exists()]
    readable = _resolved([confinement.folder, *attachments, *confinement.allow_read], confinement)
    state, work = confinement.state.resolve(), confinement.work.resolve()
    for path in (*readable, *writable):
        if path.is_relative_to(state) or path == work:
            raise Forbidden(Code.SANDBOX, f"{path} is one of longwatch's own folders; choose another")
    readable += _toolchains(confinement, writable) if confinement.guest else [Path("/")]

    rules: dict[Path, Access] = dict.fromkeys(readable, "read")
    rules.update(dict.fromkeys(writable, "write"))
    for path in hidden_paths(confinement):
        # The state's rule is there even where it adds nothing: with no denial at all, Codex lets the
        # commands that the user's own rules allow run outside the sandbox.
        if path == state or _access(rules, path) != "deny":
            rules[path] = "deny"
    return rules


def may_read(confinement: Confinement, path: Path) -> bool:
    return _access(file_rules(confinement), (confinement.folder / path).resolve()) != "deny"


def may_write(confinement: Confinement, path: Path) -> bool:
    rules, target = file_rules(confinement), (confinement.folder / path).resolve()
    protected = {root / name for root in writable_paths(confinement) for name in PROTECTED}
    for path in protected:
        rules.setdefault(path, "read")
    return _access(rules, target) == "write"


def _existing(names: list[str]) -> set[Path]:
    return {Path(name).resolve() for name in map(os.path.expanduser, names) if os.path.exists(name)}


def _is_socket(path: Path) -> bool:
    return os.path.exists(path) and path.is_socket()


def _access(rules: dict[Path, Access], path: Path) -> Access:
    rule = next((rules[folder] for folder in (path, *path.parents) if folder in rules), None)
    return rule or ("read" if inside(path, _SYSTEM) else "deny")


def _resolved(granted: list[Path], confinement: Confinement) -> list[Path]:
    """Leaves out a path that leads out of a folder where an agent may have swapped it for a link."""
    roots = [confinement.folder, confinement.scratch, *confinement.allow_write]
    return [
        path.resolve()
        for path in granted
        if all(path.resolve().is_relative_to(root.resolve()) for root in roots if root in path.parents)
    ]


def _toolchains(confinement: Confinement, writable: list[Path]) -> Iterator[Path]:
    """What a guest needs beyond the system folders in order to run a project's tests."""
    yield bundled_package_dir()
    yield LOGIN_SCRIPT
    interpreter = Path(os.path.realpath(confinement.folder / ".venv/bin/python"))
    for folder in (interpreter.parent, *map(Path, confinement.path.split(os.pathsep))):
        prefix = Path(os.path.realpath(folder)).parent
        if inside(prefix, [*_SYSTEM, *writable]) or prefix in (Path.home(), Path.home() / ".local"):
            continue
        # A whole installation of Python or Node, never just any folder that PATH or a link names.
        if os.path.isdir(prefix / "include/node") or any(prefix.glob("lib/python3*/os.py")):
            yield from (prefix / "bin", prefix / "lib")
