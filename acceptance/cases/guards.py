"""Each guard in `acceptance/guards` is broken in a copy of the checkout, and its test must then fail."""

import shutil
import subprocess
import sysconfig
import venv
from collections.abc import Iterator
from pathlib import Path

from acceptance.guards import GUARDS
from acceptance.harness import Finding
from tests.support.scratch import CHECKOUT, LONGWATCH, TOOLS

PARTS = (*GUARDS, *sorted({Path(guard.file).stem for guards in GUARDS.values() for guard in guards}))
_TESTS_FAILED = 1  # pytest's other statuses mean that the test never ran


def run(folder: Path, *only: str) -> Iterator[Finding]:
    copy = _installed_copy(folder / "checkout")
    pytest = [copy / ".venv/bin/python", "-Im", "pytest", "-qx", "--tb=no", "--full-matrix"]
    chosen = [
        guard
        for area, guards in GUARDS.items()
        for guard in guards
        if {area, Path(guard.file).stem}.issuperset(only)
    ]

    def ran(*tests: str) -> tuple[int, str]:
        done = subprocess.run([*pytest, *tests], cwd=copy, capture_output=True, text=True)
        return done.returncode, (done.stdout.strip() or done.stderr.strip()).splitlines()[-1]

    status, summary = ran(*dict.fromkeys(guard.test for guard in chosen))
    yield Finding("their tests pass while nothing is broken", status == 0, summary)
    for guard in chosen:
        file = copy / "src/longwatch" / guard.file
        whole = file.read_text(encoding="utf-8")
        _rewrite(file, guard.break_in(whole))
        status, summary = ran(guard.test)
        _rewrite(file, whole)
        yield Finding(
            guard.promise, status == _TESTS_FAILED and "failed" in summary, f"{guard.test}: {summary}"
        )


def _rewrite(file: Path, text: str) -> None:
    """Bytecode is dated in whole seconds, so it could outlast a quick change of the same length."""
    file.write_text(text, encoding="utf-8")
    for compiled in file.parent.glob(f"__pycache__/{file.stem}.*"):
        compiled.unlink()


def _installed_copy(copy: Path) -> Path:
    """Copy the checkout, with a venv that finds the copy's source first and then our packages."""
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".venv", ".tools", ".*_cache"))
    (copy / TOOLS.name).symlink_to(TOOLS)
    venv.create(copy / ".venv", symlinks=True)
    packages = Path(sysconfig.get_path("purelib"))
    (copy / ".venv" / packages.relative_to(LONGWATCH.parents[1]) / "copy.pth").write_text(
        f"{copy / 'src'}\n{packages}\n"
    )
    for program in LONGWATCH.parent.iterdir():
        if program != LONGWATCH and not (link := copy / ".venv/bin" / program.name).exists():
            link.symlink_to(program)
    command = Path(shutil.copy(LONGWATCH, copy / ".venv/bin"))
    command.write_text(command.read_text().replace(str(LONGWATCH.parent), str(command.parent)))
    return copy
