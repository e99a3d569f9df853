# Sourced by the scripts, once they have set $checkout.

# install_if_needed PART, where PART is one of install.py's.
# This runs before every command, so the usual case starts no process.
install_if_needed() {
    stamp=$checkout/.venv/installed-$1
    if [ "$stamp" -nt "$checkout/constraints.txt" ] && [ "$stamp" -nt "$checkout/pyproject.toml" ] &&
        [ "$checkout/.venv/checkout" -ef "$checkout" ] && [ -x "$checkout/.venv/bin/python" ]; then
        return
    fi
    run_installer "$1"
}

run_installer() {
    for candidate in "$checkout/.venv/bin/python" python3 python3.15 python3.14 python3.13 python3.12 python3.11; do
        # The interpreter behind a venv is the one to use: the venv itself may be about to be replaced.
        if interpreter=$("$candidate" -Ic '
import os, sys
assert sys.version_info >= (3, 11)
print(os.path.realpath(sys.executable))' 2>/dev/null </dev/null); then
            # Standard input and output belong to the command that follows.
            "$interpreter" -I "$checkout/scripts/lib/install.py" "$1" >&2 </dev/null
            return
        fi
    done
    echo "longwatch needs Python 3.11 or newer, and none is on PATH; install one and try again" >&2
    return 1
}
