"""Why no sandbox starts on this machine, and the commands that mend it."""

import os
import re
from contextlib import suppress
from pathlib import Path

from longwatch.text import one_line
from longwatch.texts import Phrase

# What bubblewrap says when it is refused a namespace, or the use of one.
_REFUSED = r"namespace|[ug]id map|RTM_NEW|/ slave|mount (proc|tmpfs)|pivot_root|setgroups|capset"
_PROFILE = "bwrap-userns-restrict"


def explain(complaint: str, root: Path = Path("/")) -> str:
    """Say why bubblewrap made this `complaint`, and what to do. `root` holds this machine's /proc."""
    cause = _obstacle(root) if re.search(_REFUSED, complaint) else None
    said = one_line(complaint.strip().rpartition("\n")[2], 200)
    return Phrase("the sandbox can't start: {}" if cause else "the sandbox can't start ({})", cause or said)


def _obstacle(root: Path) -> str:
    def setting(name: str) -> str | None:
        with suppress(OSError):
            return (root / "proc/sys" / name.replace(".", "/")).read_text().strip()
        return None

    # WSL 2's kernels end in `-microsoft-standard-WSL2`.
    if (setting("kernel.osrelease") or "").endswith("-Microsoft"):
        name = os.environ.get("WSL_DISTRO_NAME", "DISTRIBUTION")
        return Phrase(
            "WSL 1 has no user namespaces; back up your files, and in PowerShell run `{}`",
            f"wsl --set-version {name} 2",
        )

    restricted = setting("kernel.apparmor_restrict_unprivileged_userns") == "1"
    switches = {"user.max_user_namespaces": 15000, "kernel.unprivileged_userns_clone": 1}
    off = " ".join(f"{name}={value}" for name, value in switches.items() if setting(name) == "0")
    container = _container(root)
    if off and container:
        return Phrase("user namespaces are turned off; on the host, run {}", _set(off))
    if off:
        return Phrase("user namespaces are turned off; run {}", _set(off))
    if container:
        on_host = _set("kernel.apparmor_restrict_unprivileged_userns=0")
        remedy = Phrase("{}, and on the host run {}", container, on_host) if restricted else container
        return Phrase("this container forbids the namespaces that it needs; {}", remedy)
    if restricted:
        return Phrase(
            "AppArmor keeps user namespaces from bubblewrap, as on a stock Ubuntu 24.04; run `{}`",
            "sudo apt update && sudo apt install bubblewrap apparmor-profiles && "
            f"sudo install -m 644 /usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/ && "
            f"sudo apparmor_parser -r /etc/apparmor.d/{_PROFILE}",
        )
    return Phrase(
        "this system refuses user namespaces; "
        "run longwatch outside any chroot or other sandbox, and without systemd's `RestrictNamespaces`"
    )


def _container(root: Path) -> str | None:
    """If this is a container, how to start it so that it allows a sandbox."""
    if (root / "run/.containerenv").exists():
        return Phrase("start it with `podman run --security-opt unmask=ALL --security-opt label=disable`")
    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return Phrase(
            "give the pod `hostUsers: false`, and the container's securityContext `procMount: Unmasked` "
            "with a seccompProfile and an appArmorProfile of type `Unconfined`"
        )
    if (root / ".dockerenv").exists():
        options = (f"--security-opt {name}=unconfined" for name in ("seccomp", "apparmor", "systempaths"))
        return Phrase("start it with `docker run {}`", " ".join(options))
    return None


def _set(settings: str) -> str:
    """Give the command that changes a kernel setting, now and at every boot."""
    file = "/etc/sysctl.d/60-user-namespaces.conf"
    return f"`printf '%s\\n' {settings} | sudo tee -a {file} && sudo sysctl -p {file}`"
