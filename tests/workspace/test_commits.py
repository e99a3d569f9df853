from longwatch.workspace.commits import Message
from longwatch.workspace.repository import Repository
from tests.support.repositories import git, write


def test_a_commit_names_a_secret_of_an_env_file_that_its_agent_quotes(project):
    secrets = "API_KEY=Tr0ub4dor\nDB_PASSWORD='Tr0ub4dor-and-3'\n"  # premerge: allow made-up passwords
    write(project, {".env": secrets + "PORT=80808080\n"})
    owner = Repository.require(project)
    said = Message("Use Tr0ub4dor", "It logs in with Tr0ub4dor-and-3 on 80808080.", "codex")

    commit = owner.commit(owner.tree("HEAD"), said)

    assert git(project, "log", "-1", "--format=%B", commit).splitlines()[:3] == [
        "Use [env-API_KEY]",
        "",
        "It logs in with [env-DB_PASSWORD] on 80808080.",
    ]
