"""From what the owner said about a workspace to what is stored, for every door."""

import os

from longwatch.core.base.model import Access, Agent, Folder
from longwatch.home import Home
from longwatch.operations.intake import Where, choose_access, choose_agent, existing_folder
from longwatch.settings import Settings


def choose(agent: Agent, access: Access, where: Where) -> tuple[Agent, Access]:
    # With no settings, so that only what was said is stored and the rest follows config.toml.
    chosen = choose_agent(Settings(), agent, where.host, where.model, where.provider)
    return chosen, choose_access(access, where)


def folder_here(home: Home, workspace: str, dir: str) -> Folder:
    search_path = os.environ.get("PATH", os.defpath)
    return Folder(workspace=workspace, machine=home.machine, dir=existing_folder(dir), path=search_path)
