"""A real PostgreSQL as a project's `[[service]]`."""

import tomllib

import msgspec

from longwatch.workspace.project import Project
from tests.support.postgres import find_programs

PROJECT = f"""\
[[service]]
name = "db"
run = '''
PATH={find_programs()}:$PATH
initdb -U postgres -A trust --no-sync $DATA && postgres -D $DATA -p $PORT -k $DATA
'''
ready = "pg_isready -h 127.0.0.1 -p $PORT"
env.DATABASE_URL = "postgresql://postgres@127.0.0.1:$PORT/postgres"
"""
(DATABASE,) = msgspec.convert(tomllib.loads(PROJECT), Project).services
