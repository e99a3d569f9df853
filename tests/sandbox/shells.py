"""What the tests of a confinement do inside it and around it."""

import json
import subprocess
import sys


def call(address):
    code = f"import socket; socket.socket(socket.AF_UNIX).connect({json.dumps(address)}); print(6 * 7)"
    return f"{sys.executable} -IS -c '{code}'"


def put(path, text="private"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


def connect(port):
    return f"bash -c 'echo >/dev/tcp/127.0.0.1/{port}' && echo reached || echo unreachable"
