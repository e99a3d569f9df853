"""A change: everything since the merge base, as the user's git would commit it."""

import shutil
from pathlib import Path

from longwatch.premerge.base import Base, merge_base, personal_settings
from longwatch.settings import read_toml
from longwatch.workspace.git import readable
from longwatch.workspace.project import PROJECT_FILE, Project
from longwatch.workspace.repository import Repository
from longwatch.workspace.staging import ABSENT, RAW_CHANGE, stage_all


class Change:
    """Stages a checkout's change. Its index and objects go in `scratch`, so the repository is only read."""

    def __init__(self, repository: Repository, base: Base, scratch: Path) -> None:
        self.repository, self.base, self._scratch = repository, base, scratch
        self.head = repository.tip()
        self.merge_base = merge_base(repository, base, self.head)
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_bytes(bytes(repository.common / "objects") + b"\n")
        if (repository.git_dir / "index").exists():
            shutil.copy2(repository.git_dir / "index", scratch)
        settings = personal_settings(repository)
        settings["core.whitespace"] = "cr-at-eol," + settings.get("core.whitespace", "")
        settings |= {"core.fsync": "none", "core.safecrlf": "false", "core.looseCompression": "1"}
        self.git = repository.git.using(
            None, settings, GIT_INDEX_FILE=scratch / "index", GIT_OBJECT_DIRECTORY=scratch / "objects"
        )
        self.tracked = set(self.git.paths("ls-files"))
        self.staged = self.git.text("write-tree")
        self.tree = stage_all(self.git)
        self.uncommitted = self.tree != repository.tree(self.head)
        # Without rename detection, a renamed file is here under both its names.
        self.records = RAW_CHANGE.findall(self.git.run("diff-tree", "-r", "-z", self.merge_base, self.tree))
        self.files = [readable(path) for *_, path in self.records]
        self.added = {readable(path) for mode, *_, path in self.records if mode == ABSENT}

    def base_project(self) -> Project:
        file = self._scratch / PROJECT_FILE
        file.write_bytes(self.git.attempt("cat-file", "blob", f"{self.merge_base}:{PROJECT_FILE}").stdout)
        return read_toml(file, Project)
