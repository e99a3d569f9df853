"""The owner's caches, which a sandbox may borrow."""

import os
from pathlib import Path

from longwatch.sandbox.paths import existing, expanded

_OTHERS = """
    ~/.cache ~/.npm ~/.cargo $CARGO_HOME ~/.m2 ~/.gradle ~/.ivy2 ~/go/pkg $GOPATH/pkg ~/.nuget/packages
    ~/.bun/install/cache ~/.yarn/berry ~/.local/share/pnpm/store ~/.ccache
"""


def owners_caches() -> list[Path]:
    """The owner's cache folders that exist, outermost first."""
    return sorted(existing([*map(str, cache_variables().values()), *expanded(_OTHERS)]))


def cache_variables() -> dict[str, Path]:
    """The variables that lead commands to the scratch folder's cache, with the owner's cache for each."""
    general = os.environ.get("XDG_CACHE_HOME", "")
    return {
        "XDG_CACHE_HOME": Path(general) if os.path.isabs(general) else Path.home() / ".cache",
        "npm_config_cache": Path.home() / ".npm",
    }
