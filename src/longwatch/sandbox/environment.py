"""The variables that children get. Nothing is handed on unless it is named here or by the owner."""

import os
from collections.abc import Iterable
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from longwatch.sandbox.confinement import Confinement
from longwatch.sandbox.paths import ATTACHMENTS, LOGIN_SCRIPT, inside, path_named, real_paths, writable_paths

_BASIC = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ")
_TOOLCHAINS = ("CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT")
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY")
CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")
_NETWORK = (*_PROXIES, *map(str.lower, _PROXIES), *CERTIFICATES)
_PROXY_PORT = 23128


def search_path(folder: Path, path: str) -> str:
    """PATH with the project's own tools first, whether or not they are installed yet."""
    own = [str(folder / ".venv/bin"), str(folder / "node_modules/.bin")]
    return os.pathsep.join(dict.fromkeys(filter(None, [*own, *path.split(os.pathsep)])))


def child_environment(confinement: Confinement) -> dict[str, str]:
    """Make the variables of a command inside the sandbox, and the scratch folders that they name."""
    temp, cache = confinement.scratch / "tmp", confinement.scratch / "cache"
    for folder in (temp, cache, confinement.scratch / ATTACHMENTS):
        if not os.path.lexists(folder):
            folder.mkdir(parents=True, exist_ok=True)
    return {
        **_inherited(_BASIC),
        **({"HOME": str(confinement.scratch)} if confinement.guest else _inherited(_TOOLCHAINS)),
        **_inherited(_NETWORK if confinement.network else ()),
        **dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(temp)),
        "XDG_CACHE_HOME": str(cache),
        "npm_config_cache": str(cache / "npm"),
        "npm_config_update_notifier": "false",
        "BASH_ENV": str(LOGIN_SCRIPT),
        # To git, a subfolder's layer is another file system than the repository around it.
        **({"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"} if confinement.stacks else {}),
        **_large_files(confinement.folder, temp),
        **_inherited(confinement.env),
        **_through_our_proxy(confinement),
        **{name: value for service in confinement.services for name, value in service.env.items()},
        "PATH": confinement.path,
        "LONGWATCH_PATH": confinement.path,  # for the login script
    }


def outside_environment(confinement: Confinement) -> dict[str, str]:
    """Make the variables of a command that the owner lets out of the sandbox, where our proxy is not."""
    return child_environment(replace(confinement, network=True, env=(*confinement.env, "SSH_AUTH_SOCK")))


def proxy_port(confinement: Confinement) -> int:
    """The proxy's port on the sandbox's loopback, below the range from which the kernel picks free ones."""
    taken = {*confinement.ports, *(service.port for service in confinement.services)}
    return next(port for port in count(_PROXY_PORT) if port not in taken)


def _through_our_proxy(confinement: Confinement) -> dict[str, str]:
    if confinement.network or not confinement.domains:
        return {}
    url = f"http://127.0.0.1:{proxy_port(confinement)}"
    ours = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "localhost,127.0.0.1,::1,0.0.0.0"}
    return _inherited(CERTIFICATES) | ours | {name.lower(): value for name, value in ours.items()}


def login_environment(names: Iterable[str]) -> dict[str, str]:
    """What a host needs in order to reach its model, with the variables that hold its key. No PATH."""
    return _inherited([*_BASIC, *_NETWORK, "TMPDIR", *names])


def trusted_path(confinement: Confinement) -> str:
    """PATH for a program outside the sandbox, which must not pick up a `git` that an agent wrote."""
    exposed = {confinement.folder.resolve(), *writable_paths(confinement)}
    folders = [path_named(entry) for entry in confinement.path.split(os.pathsep) if os.path.isabs(entry)]
    pairs = zip(folders, real_paths(folders), strict=True)
    trusted = (folder for folder, real in pairs if not inside(folder, exposed) and not inside(real, exposed))
    return os.pathsep.join(map(str, trusted)) or os.defpath


def owner_environment() -> dict[str, str]:
    """The owner's whole environment, less longwatch's own secrets."""
    private = ("LONGWATCH_", "PGPASSWORD") if "LONGWATCH_DATABASE_URL" in os.environ else "LONGWATCH_"
    return _inherited(name for name in os.environ if name == "LONGWATCH_HOME" or not name.startswith(private))


def _large_files(folder: Path, temp: Path) -> dict[str, str]:
    """Point Git LFS's storage away from the read-only `.git`, since even `git status` writes there."""
    if not any(os.path.isdir(each / ".git/lfs") for each in (folder, *folder.parents)):
        return {}
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "lfs.storage",
        "GIT_CONFIG_VALUE_0": str(temp / "lfs"),
    }


def _inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}
