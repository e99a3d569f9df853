"""Draws up the layout that keeps to a confinement, for the files as they are now."""

import functools
import hashlib
import os
from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from longwatch.errors import Code, Forbidden
from longwatch.sandbox.caches import cache_variables, link_caches, owners_caches, package_caches
from longwatch.sandbox.confinement import Confinement, Stack
from longwatch.sandbox.environment import child_environment
from longwatch.sandbox.layout import Bind, Empty, Guard, Hidden, Layout, Link, Mount, Overlay
from longwatch.sandbox.ownership import require_writable, unpacked_by_root
from longwatch.sandbox.paths import (
    GIT,
    LAYERS,
    LOGIN_SCRIPT,
    above,
    file_rules,
    granted_sockets,
    inside,
    real_paths,
    secret_places,
    with_those_above,
    writable_paths,
)
from longwatch.sandbox.repositories import git_paths, linked_folder
from longwatch.sandbox.toolchains import Toolchains

_TEMP = Path("/tmp")
_IN_ORDER = attrgetter("parts")  # as paths sort, but several times faster
_MOST_ENTRIES = 300  # that a rebuilt folder shows; each is a mount


class Means(Struct, frozen=True, kw_only=True):
    """What this machine can do, and what it needs, in one way of building a sandbox."""

    can_overlay: Callable[[Path], bool] = lambda _: False
    maps_users: bool = False
    mounts: bool = False  # it shows files by mounting them, and not by rules about their paths
    fences_files: bool = False  # it can keep a command from a folder's later entries
    programs: tuple[Path, ...] = ()  # what must be there, read-only, for the command to start
    services: tuple[Path, ...] = ()  # sockets that it can't fence, and folders of them, to hide instead


def plan(confinement: Confinement, means: Means, *, keep_caches: bool) -> Layout:
    """Lay out a sandbox's mounts, and create its scratch folders. `Forbidden` if it can't be confined."""
    env = child_environment(confinement)
    folder, scratch = confinement.folder.resolve(), confinement.scratch.resolve()
    users = unpacked_by_root(folder) if means.maps_users and not confinement.guest else ()
    if confinement.write:
        require_writable(folder, users)
    (scratch / LAYERS).mkdir(exist_ok=True)
    sockets = granted_sockets(confinement)

    mounts = _Mounts(
        Hidden(path) if access == "deny" else Bind(path, write=access == "write")
        for path, access in file_rules(confinement).items()
        if os.path.exists(path)
    )
    links = _lend_toolchains(mounts, confinement) if confinement.repository_only else ()
    for path in means.services:
        if isinstance(mounts.at(path), Bind) and path not in (*mounts, *sockets):
            mounts.add(Hidden(path))
    for stack in confinement.stacks:
        if not (stack.lower == (stack.path,) and stack.path in confinement.allow_write):
            mounts.add(stack if confinement.write else stack.read_only())
    _hold_back(mounts, confinement)
    _protect_git(
        mounts, [root for root in writable_paths(confinement) if root != scratch and mounts.writes(root)]
    )
    in_place = confinement.write and not confinement.stacks
    if in_place and _is_vacant(folder / GIT) and folder / GIT not in confinement.allow_write:
        mounts.add(Guard(folder / GIT))
    _give_temp(mounts, confinement, means, sockets)
    layers = scratch / LAYERS / _name(folder)
    if confinement.repository_only:
        caches = package_caches()
        _lend_caches(mounts, {each.resolve() for each in caches} & mounts.keys(), layers, means, keep_caches)
        link_caches(scratch, filter(mounts.seems_writable, caches))
    elif not confinement.guest:
        _lend_caches(
            mounts, (each for each in owners_caches() if each not in mounts), layers, means, keep_caches
        )
        env |= {name: str(path) for name, path in cache_variables().items() if mounts.seems_writable(path)}
    for path in (*means.programs, *sockets):
        if not isinstance(mounts.at(path), Bind) and os.path.exists(path):
            mounts.add(Bind(path))
    _add_links(mounts, links)
    fixed = _forestall(mounts, secret_places(), means, confinement)
    _pin(mounts)

    return Layout(
        mounts=tuple(mounts[path] for path in sorted(mounts, key=_IN_ORDER)),
        folder=folder,
        env=env,
        network=confinement.network,
        sockets=None if confinement.guest else tuple(sockets),
        fixed=fixed,
        users=users,
    )


class _Mounts(dict[Path, Mount]):
    def __init__(self, mounts: Iterable[Mount]) -> None:
        super().__init__((mount.path, mount) for mount in mounts)

    def add(self, mount: Mount) -> None:
        self[mount.path] = mount

    def at(self, path: Path) -> Mount | None:
        """The mount that decides what `path` is."""
        return next((self[place] for place in (path, *above(path)) if place in self), None)

    def writes(self, path: Path) -> bool:
        """Whether a write at `path` changes this machine's own files."""
        return isinstance(mount := self.at(path), Bind) and mount.write

    def only_shows(self, path: Path) -> bool:
        return isinstance(mount := self.at(path), Bind) and not mount.write

    def seems_writable(self, path: Path) -> bool:
        path = Path(os.path.realpath(path))
        return os.path.isdir(path) and (self.writes(path) or isinstance(self.get(path), Overlay))


def _hold_back(mounts: _Mounts, confinement: Confinement) -> None:
    """Hide what no layer masks: a path outside the folder, or one that a grant would show."""
    for path in confinement.hide:
        for granted in [each for each in mounts if isinstance(mounts[each], Bind) and inside(each, [path])]:
            del mounts[granted]
        masked = isinstance(mounts.at(path), Stack) and inside(path, [confinement.folder.resolve()])
        if (
            not (masked or isinstance(mounts.at(path), Hidden | Empty | None))
            and os.path.exists(path)
            and path.resolve() == path
        ):
            mounts.add(Hidden(path))


def _protect_git(mounts: _Mounts, roots: list[Path]) -> None:
    """Make each `.git` read-only, but for one that was granted by its own name."""
    mounted = set(map(str, mounts))
    for root in roots:
        for path in git_paths(root, mounted):
            if mounts.writes(path) and path not in mounts and os.path.exists(path) and not _is_vacant(path):
                mounts.add(Bind(path))


def _is_vacant(git: Path) -> bool:
    """Whether there is no `.git` here. An empty one is only another sandbox's guard."""
    try:
        return not git.is_symlink() and not os.listdir(git)
    except OSError as error:
        return isinstance(error, FileNotFoundError)


def _give_temp(mounts: _Mounts, confinement: Confinement, means: Means, sockets: list[Path]) -> None:
    if _TEMP in mounts or mounts.writes(_TEMP):
        return
    if confinement.for_others:
        mounts.add(Empty(_TEMP))
        return
    # Around the workspace, a write that seemed to succeed would mislead.
    kept = [*(path for path, mount in mounts.items() if isinstance(mount, Bind | Stack)), *sockets]
    if means.can_overlay(_TEMP):
        mounts.add(Overlay(_TEMP))
    else:
        mounts.add(Empty(_TEMP))
        kept += [LOGIN_SCRIPT, *(Path(os.path.realpath(each)) for each in confinement.path.split(os.pathsep))]
        kept += filter(None, [linked_folder(confinement.folder / GIT)])
    for top in {Path(*path.parts[:3]) for path in kept if _TEMP in above(path)}:
        if top not in mounts and os.path.exists(top):
            mounts.add(Bind(top))


def _lend_toolchains(mounts: _Mounts, confinement: Confinement) -> set[Path]:
    """In a home that is otherwise empty. Gives the links that lead to them."""
    toolchains, home = Toolchains(confinement), Path.home().resolve()
    if above(home) and home not in mounts:
        mounts.add(Empty(home))
    for path in toolchains.shown - mounts.keys():
        mounts.add(Bind(path))
    for path in filter(os.path.exists, toolchains.private - mounts.keys()):
        mounts.add(Hidden(path))
    return toolchains.links


def _add_links(mounts: _Mounts, links: Iterable[Path]) -> None:
    holders = {folder for path in mounts for folder in (path, *above(path))}
    for link in links:
        if link not in holders and isinstance(mounts.at(link), Empty | None):
            mounts.add(Link(link, os.path.realpath(link)))


def _lend_caches(mounts: _Mounts, caches: Iterable[Path], layers: Path, means: Means, keep: bool) -> None:
    for cache in caches:
        # Linux refuses an overlay that holds its own layer.
        if not mounts.only_shows(cache) or layers.is_relative_to(cache):
            continue
        if not means.can_overlay(cache):
            continue
        layer = layers / _name(cache)
        if layer.resolve() != layer:
            raise Forbidden(Code.SANDBOX, "{} holds a link; remove that folder", layers.parent)
        # Absent rather than refused, because Maven and Gradle give up on settings that they can't read.
        secrets = [
            path for path, mount in mounts.items() if isinstance(mount, Hidden) and cache in above(path)
        ]
        without = tuple(path for path in secrets if not any(path in above(other) for other in mounts))
        for path in without:
            del mounts[path]
        mounts.add(Overlay(cache, layer, keep, without))


def _forestall(
    mounts: _Mounts, secrets: set[Path], means: Means, confinement: Confinement
) -> tuple[Path, ...]:
    """Hide the credentials that are saved while the sandbox lives. Gives the paths to fence for that."""
    nearest = functools.cache(_nearest_folder)
    fenced, rebuilt = set[Path](), set[Path]()

    @functools.cache
    def can_fence(folder: Path) -> bool:
        """The fence must name each entry on the way down from the root, or it opens all that is below."""
        can_list = means.fences_files and mounts.only_shows(folder) and os.access(folder, os.R_OK)
        return can_list and all(map(can_fence, above(folder)[:1]))

    for secret in sorted(filter(above, secrets), key=_IN_ORDER):
        folder = nearest(above(secret)[0])
        if isinstance(lent := mounts.at(secret), Overlay) and lent.layer and secret != lent.path:
            first_absent = folder / secret.relative_to(folder).parts[0]
            mounts.add(replace(lent, without=tuple(dict.fromkeys([*lent.without, first_absent]))))
        elif can_fence(folder):
            is_granted = secret in mounts and not isinstance(mounts[secret], Hidden)
            fenced.update(above(secret), () if is_granted else [secret])
        elif means.mounts and mounts.only_shows(folder):
            rebuilt.add(folder)
        elif not means.mounts and secret not in mounts and mounts.only_shows(secret):
            mounts.add(Hidden(secret))  # a rule about a path holds for whatever comes to be there
    needed = _on_the_way(confinement, means) if rebuilt else set()
    for folder in sorted(rebuilt):
        _rebuild(mounts, folder, secrets, needed)
    return tuple(sorted(fenced, key=_IN_ORDER))


def _nearest_folder(path: Path) -> Path:
    return next(filter(os.path.isdir, (path, *above(path))))


def _on_the_way(confinement: Confinement, means: Means) -> set[Path]:
    """What leads to the project, to the programs on its PATH, and to those that the sandbox starts with."""
    searched = filter(Path.is_absolute, map(Path, confinement.path.split(os.pathsep)))
    named = [confinement.folder, *means.programs, *searched]
    return {each for path in (*named, *real_paths(named)) for each in with_those_above(path)}


def _rebuild(mounts: _Mounts, folder: Path, secrets: set[Path], needed: set[Path]) -> None:
    """Show a folder as a new one that has its present entries. This is slower than the fence.

    Of too many, it leaves out what no tool is likely to need: loose files first, and then visible folders.
    """
    try:
        entries = [entry for entry in folder.iterdir() if entry not in mounts]
    except OSError:
        return
    if not above(folder):
        return
    mounts.add(Empty(folder, write=False))
    entries.sort(
        key=lambda entry: (entry not in needed, entry.name[0] != ".", not os.path.isdir(entry), entry)
    )
    for entry in entries[:_MOST_ENTRIES]:
        if os.path.islink(entry):
            mounts.add(Link(entry, os.path.realpath(entry)))
        elif entry not in secrets and os.path.exists(entry):
            mounts.add(Bind(entry))


def _pin(mounts: _Mounts) -> None:
    """Mount each folder above a hidden or read-only path, since a mount point can't be renamed."""
    for path in [path for path in mounts if not mounts.writes(path)]:
        for parent in above(path):
            if parent not in mounts and mounts.writes(parent):
                mounts.add(Bind(parent, write=True))


def _name(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:12]
