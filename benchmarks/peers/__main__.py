"""The half of `measure` that runs inside the network namespace."""

import sys

import msgspec

from benchmarks.peers import hermes, loopx

figures = {"loopx": loopx.measure, "hermes": hermes.measure}[sys.argv[1]]()
print(msgspec.json.encode(figures).decode())
