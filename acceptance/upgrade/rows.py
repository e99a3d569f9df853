"""A store's rows as its database gives them, with none of the product's code in between."""

import json
import os
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import psycopg

Tables = dict[str, list[dict]]


def home_url() -> str:
    home = Path(os.environ["LONGWATCH_HOME"])
    stored = json.loads((home / "secrets.json").read_text())
    return stored.get("database_url") or f"sqlite://{home}/longwatch.db"


def read_tables(url: str) -> Tables:
    if url.startswith("sqlite:"):
        connection = sqlite3.connect(url.removeprefix("sqlite://"))
        names = "SELECT name FROM sqlite_master WHERE type = 'table'"
    else:
        connection = psycopg.connect(url)
        for kind in ("json", "jsonb"):  # as text, as SQLite has it
            connection.adapters.register_loader(kind, psycopg.types.string.TextLoader)
        names = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    tables = {}
    with closing(connection):
        for (name,) in connection.execute(names).fetchall():
            rows = connection.execute(f"SELECT * FROM {name}")
            columns = [each[0] for each in rows.description]
            tables[name] = [dict(zip(columns, row, strict=True)) for row in rows]
    return tables


def backed_up(file: Path) -> Tables:
    """By the format that the manual gives."""
    tables: Tables = {}
    for line in map(json.loads, file.read_bytes().splitlines()[1:-1]):
        if isinstance(line, dict):
            columns, rows = line["columns"], tables.setdefault(line["table"], [])
        else:
            rows.append(dict(zip(columns, line, strict=True)))
    return tables


def altered(before: Tables, after: Tables) -> dict[str, int]:
    """For each table, how many of its rows are no longer there with the values that they had."""
    counts = {}
    for name, rows in before.items():
        columns = list(rows[0]) if rows else []
        had, has = (
            Counter(tuple(row[column] for column in columns) for row in each) for each in (rows, after[name])
        )
        counts[name] = (had - has).total()
    return {name: count for name, count in counts.items() if count}


def count(tables: Tables) -> int:
    return sum(map(len, tables.values()))
