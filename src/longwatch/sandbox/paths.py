"""Which files a confinement lets a process read and write."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Literal

from longwatch.errors import Code, Forbidden
from longwatch.sandbox.confinement import Confinement

Access = Literal["read", "write", "deny"]

GIT = ".git"
# The owner's own tools obey what is in these, outside any sandbox. So does git, with a `.git` at any depth.
PROTECTED = (".codex", ".agents", ".aws")
LOGIN_SCRIPT = Path(__file__).resolve().with_name("login.sh")
# In the scratch folder. longwatch writes in both, so no command may ever put a link in their place.
ATTACHMENTS, LAYERS = "attachments", "layers"

_HOST_HOME_VARIABLES = ("CODEX_HOME", "CODEX_SQLITE_HOME", "CLAUDE_CONFIG_DIR")
_HOST_HOMES = "~/.codex ~/.claude ~/.claude.json ~/.gemini ~/.local/share/opencode ~/.longwatch"
_CREDENTIALS = """
    ~/.ssh ~/.gnupg ~/.netrc ~/.git-credentials ~/.config/git/credentials ~/.config/gh ~/.config/glab-cli
    ~/.aws ~/.azure ~/.config/gcloud ~/.kube ~/.docker/config.json ~/.vault-token
    ~/.terraform.d/credentials.tfrc.json ~/.npmrc ~/.pypirc ~/.gem/credentials
    ~/.cargo/credentials ~/.cargo/credentials.toml $CARGO_HOME/credentials $CARGO_HOME/credentials.toml
    ~/.m2/settings.xml ~/.m2/settings-security.xml ~/.gradle/gradle.properties ~/.ivy2/.credentials
    ~/.cache/huggingface/token ~/.cache/huggingface/stored_tokens ~/.cache/git/credential
    $XDG_CACHE_HOME/huggingface/token $XDG_CACHE_HOME/huggingface/stored_tokens $XDG_CACHE_HOME/git/credential
    ~/.pgpass ~/.pg_service.conf ~/.my.cnf ~/.password-store
    ~/.config/op ~/.local/share/keyrings ~/Library/Keychains ~/.mozilla ~/.config/google-chrome
    ~/.config/chromium ~/.bash_history ~/.zsh_history ~/.config/systemd/user ~/Library/LaunchAgents
"""
_SYSTEM_CREDENTIALS = "/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssl/private /run/secrets"
# What a system folder may hold that no build needs: other projects, and the variables and keys of a login.
_IN_SYSTEM = "/usr/src /usr/local/src /usr/local/var /usr/home /etc/environment /etc/ssh /etc/codex"
_SYSTEM_FOLDERS = "/bin /sbin /lib /lib32 /lib64 /usr /etc /nix/store /run/current-system/sw"
SYSTEM = tuple(map(Path, _SYSTEM_FOLDERS.split()))


@lru_cache(maxsize=4096)
def path_named(name: str) -> Path:
    """Gives one object for each name: a `Path` is slow to make, and slow to compare with any but itself."""
    return Path(name)


@lru_cache(maxsize=1024)
def above(path: Path) -> tuple[Path, ...]:
    """`path.parents`, which is slow, and which each sandbox's plan asks for thousands of times."""
    return tuple(path_named(str(parent)) for parent in path.parents)


def inside(path: Path, folders: Iterable[Path]) -> bool:
    return not with_those_above(path).isdisjoint(folders)


@lru_cache(maxsize=1024)
def with_those_above(path: Path) -> frozenset[Path]:
    return frozenset([path, *above(path)])


def real_paths(names: Iterable[str | Path]) -> list[Path]:
    """Resolve absolute paths, with one look at each folder that they share."""
    known: dict[Path, Path] = {}

    def real(path: Path) -> Path:
        if (found := known.get(path)) is None:
            is_plain = above(path) and real(above(path)[0]) is above(path)[0] and path.name != ".."
            found = path if is_plain and not os.path.islink(path) else path_named(os.path.realpath(path))
            known[path] = found
        return found

    return [real(path_named(str(name))) for name in names]


def existing(names: Iterable[str]) -> set[Path]:
    """Resolve the paths that exist, and leave out the others."""
    return set(real_paths(name for name in names if name.startswith("/") and os.path.exists(name)))


def expanded(names: str) -> list[str]:
    """The words of `names`, with `~` and the owner's variables filled in."""
    home = os.path.expanduser("~/")
    return [home + name[2:] if name[0] == "~" else os.path.expandvars(name) for name in names.split()]


def writable_paths(confinement: Confinement) -> list[Path]:
    folder = [confinement.folder] if confinement.write else []
    granted = _resolved([confinement.scratch, *folder, *confinement.allow_write], confinement)
    return [path for path in granted if not _is_socket(path)]


def granted_sockets(confinement: Confinement) -> list[Path]:
    """List the Unix sockets that may be reached: those that `allow_write` names themselves."""
    return list(filter(_is_socket, _resolved(list(confinement.allow_write), confinement)))


def _owners_secrets() -> list[str]:
    homes = [os.path.expanduser(home) for home in map(os.environ.get, _HOST_HOME_VARIABLES) if home]
    return [*expanded(_HOST_HOMES), *expanded(_CREDENTIALS), *map(os.path.abspath, homes)]


def secret_places() -> set[Path]:
    """Where the owner's credentials are, and where they would be saved."""
    return set(real_paths(name for name in _owners_secrets() if name.startswith("/")))


def hidden_paths(confinement: Confinement) -> list[Path]:
    """List the paths to hide. One that was granted by its own name is shown, unless it is longwatch's."""
    found = existing([*_owners_secrets(), *_SYSTEM_CREDENTIALS.split()])
    if confinement.repository_only:
        found |= existing(_IN_SYSTEM.split())
    found -= {confinement.folder.resolve(), *writable_paths(confinement)}
    state = confinement.state.resolve()
    found |= {file.resolve() for file in confinement.store if file.exists() and state not in above(file)}
    return sorted(found | {state, confinement.work.resolve(), confinement.scratch.resolve() / LAYERS})


def file_rules(confinement: Confinement) -> dict[Path, Access]:
    """Give each path's access. The nearest enclosing path decides, and one with none can't be read."""
    writable = writable_paths(confinement)
    attachments = [path for path in [confinement.scratch / ATTACHMENTS] if path.exists()]
    readable = _resolved([confinement.folder, *attachments, *confinement.allow_read], confinement)
    state, work = confinement.state.resolve(), confinement.work.resolve()
    for path in (*readable, *writable):
        if path.is_relative_to(state) or path == work:
            raise Forbidden(Code.SANDBOX, "{} is one of longwatch's own folders; choose another", path)
    readable += [*SYSTEM, LOGIN_SCRIPT] if confinement.for_others else [Path("/")]
    readable += _toolchains(confinement, writable) if confinement.guest else ()
    if not (confinement.repository_only and confinement.stacks):  # whose folder is not the real one
        readable += [root / name for root in writable for name in PROTECTED if _is_folder(root / name)]

    rules: dict[Path, Access] = dict.fromkeys(readable, "read")
    rules.update(dict.fromkeys(writable, "write"))
    for path in hidden_paths(confinement):
        if _rule(rules, path)[1] != "deny":
            rules[path] = "deny"
    return rules


def may_read(confinement: Confinement, path: Path) -> bool:
    named = confinement.folder / path
    held = inside(named, confinement.hide) or inside(named.resolve(), confinement.hide)
    rules = file_rules(confinement)
    if confinement.repository_only:  # the repository around the folder
        rules |= {stack.path: "read" for stack in confinement.stacks}
    return not held and _rule(rules, named.resolve())[1] != "deny"


def may_write(confinement: Confinement, path: Path) -> bool:
    target = (confinement.folder / path).resolve()
    root, access = _rule(file_rules(confinement), target)
    below = [name.lower() for name in target.relative_to(root).parts]  # some file systems ignore case
    return access == "write" and GIT not in below and not set(below[:1]) & set(PROTECTED)


def _is_socket(path: Path) -> bool:
    return os.path.exists(path) and path.is_socket()


def _is_folder(path: Path) -> bool:
    """Whether it is a folder and not a link to one, which an agent could aim at a hidden folder."""
    return os.path.isdir(path) and not path.is_symlink()


def _rule(rules: dict[Path, Access], path: Path) -> tuple[Path, Access]:
    nearest = next((folder for folder in (path, *above(path)) if folder in rules), Path("/"))
    return nearest, rules.get(nearest, "deny")


def _resolved(granted: list[Path], confinement: Confinement) -> list[Path]:
    """Resolve paths, leaving out any that an agent may have swapped for a link out of its folder."""
    roots = [confinement.folder, confinement.scratch, *confinement.allow_write]
    real = dict(zip(every := [*granted, *roots], real_paths(every), strict=True))
    return [
        real[path]
        for path in granted
        if all(inside(real[path], [real[root]]) for root in roots if root in above(path))
    ]


def _toolchains(confinement: Confinement, writable: list[Path]) -> Iterator[Path]:
    """What a guest needs beyond the system folders in order to run a project's tests."""
    interpreter = Path(os.path.realpath(confinement.folder / ".venv/bin/python"))
    for folder in (interpreter.parent, *map(Path, confinement.path.split(os.pathsep))):
        prefix = Path(os.path.realpath(folder)).parent
        if inside(prefix, [*SYSTEM, *writable]) or prefix in (Path.home(), Path.home() / ".local"):
            continue
        # A whole installation of Python or Node, never just any folder that PATH or a link names.
        if os.path.isdir(prefix / "include/node") or any(prefix.glob("lib/python3*/os.py")):
            yield from (prefix / "bin", prefix / "lib")
