"""A short case of each kind that `scripts/acceptance real_projects` runs on published projects."""

import importlib.util
import subprocess
import sys

from longwatch.testing.model import Call, Shell
from tests.support.goals import reviewed, steps
from tests.support.networks import packages
from tests.support.repositories import commit, git, read, repository, write

FINISH = Call("finish", summary="done")
ORDINARY_USER = ("unshare", "--map-user=1234", "--map-group=1234")


def test_an_ordinary_users_branch_is_built_anew_while_they_commit_and_switch_branches(
    cli, tmp_path, model, meanwhile, screens
):
    rules = "build/app: app.txt lib/lib.txt\n\tcat $^ > $@\n"
    shop = repository(tmp_path / "shop", {"Makefile": rules, ".gitignore": "build\n", "app.txt": "broken\n"})
    git(shop, "submodule", "add", str(repository(tmp_path / "lib", {"lib.txt": "lib\n"})), "lib")
    commit(shop)
    write(shop, {"app.txt": "fixed\n", "build/app": "fixed\nlib\n"})
    careless = Shell("echo fixed > app.txt; rm -r build")
    meanwhile.around(steps(Shell("touch NEWS"), FINISH, careless, meanwhile.step, FINISH))
    model.script = reviewed(model.script)
    words = ("--dir", shop, "--worktree", "--check", "make -s && cat build/app && grep fixed build/app")

    running = cli.start("run", "fix", *words, "--json", under=ORDINARY_USER)
    with meanwhile:
        git(shop, "switch", "-c", "side")
        head = commit(shop, {"app.txt": "mine\n", "build/log": "mine\n"})
        files = read(shop)

    assert running.wait().json["outcome"] == "verified"
    assert "broken\nlib" in model.requests[2].results[1]
    assert (read(shop), git(shop, "rev-parse", "HEAD")) == (files, head)
    assert git(shop, "diff", "--name-only", "main", "longwatch/g1").split() == ["NEWS", "app.txt"]


def test_a_python_project_gets_a_test_dependency_through_an_allowed_name(cli, world, model, tmp_path):
    world.site(world.far, 4873, files=packages("http://registry.test:4873"))
    world.lend(model.url)
    shop = repository(tmp_path / "shop", {"setup.cfg": "[options.extras_require]\ntest =\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", shop / ".venv"], check=True)
    (site,) = (shop / ".venv/lib").glob("python*/site-packages")
    (site / "pip").symlink_to(importlib.util.find_spec("pip").submodule_search_locations[0])
    index = "index-url = http://registry.test:4873/simple\ntrusted-host = registry.test"
    write(shop, {".venv/pip.conf": f"[global]\n{index}\ndisable-pip-version-check = true\n"})
    model.script = reviewed(steps(Shell("echo '  greeting' >> setup.cfg"), FINISH))
    words = ("--dir", shop, "--check", "python -c 'import greeting'", "--allow-domain", "registry.test")

    goal = cli.json("run", "greet", *words, "--max-turns", 2, under=world.near)

    assert (goal["outcome"], goal["files"]["install"]) == ("verified", "python -m pip install greeting")
    assert not (site / "greeting.py").exists()
