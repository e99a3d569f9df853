"""Statements that travel together. Every round trip of a write is time under the writers' lock.

A statement is only queued until someone asks for a result. Its error, if any, comes out then, or at the
commit, which it prevents. With psycopg's own pipeline, a claim and its finish take half as long again and
twice the CPU.
"""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus
from psycopg.pq.abc import PGresult
from psycopg.waiting import Wait

from longwatch.store.postgres_watchdog import WatchedConnection

_MOST_QUEUED = 500
_MOST_PREPARED = 1000


class Answer:
    result: PGresult

    def __init__(self, pipeline: "Pipeline") -> None:
        self._pipeline = pipeline

    @property
    def rowcount(self) -> int:
        self._pipeline.flush()
        return self.result.command_tuples or 0

    def fetchall(self) -> list[Any]:
        self._pipeline.flush()
        if not self.result.ntuples:
            return []
        self._pipeline.values.set_pgresult(self.result)
        return self._pipeline.values.load_rows(0, self.result.ntuples, tuple)


class Pipeline:
    """Queues prepared statements. Any failure closes the connection, so no state is half known."""

    def __init__(self, db: WatchedConnection) -> None:
        self.values = Transformer(db)
        self._db, self._wire = db, db.pgconn
        self._prepared: dict[object, bytes] = {}
        self._queued: list[Answer] = []

    @property
    def worn(self) -> bool:
        """Whether it is closed, or holds so many prepared statements that a new one is better."""
        return self._db.closed or len(self._prepared) > _MOST_PREPARED

    def send(self, sql: str, values: Sequence[Any] = ()) -> Answer:
        if len(self._queued) >= _MOST_QUEUED:
            self.flush()
        dumped = self.values.dump_sequence(values, [PyFormat.TEXT] * len(values))
        if not self._queued:
            self._wire.enter_pipeline_mode()
        key = sql, self.values.types
        if (name := self._prepared.get(key)) is None:
            first, *rest = sql.split("?")
            numbered = first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))
            name = self._prepared[key] = b"s%d" % len(self._prepared)
            self._wire.send_prepare(name, numbered.encode(), self.values.types)
            self._queued.append(Answer(self))
        self._wire.send_query_prepared(name, dumped)
        self._queued.append(Answer(self))
        return self._queued[-1]

    def flush(self) -> WatchedConnection:
        """Wait for every answer. Gives the connection, which psycopg's own methods can then use."""
        queued, self._queued = self._queued, []
        if queued:
            try:
                for answer, result in zip(queued, self._db.wait(self._exchange()), strict=True):
                    if result.status == ExecStatus.FATAL_ERROR:
                        raise error_from_result(result)
                    answer.result = result
                self._wire.exit_pipeline_mode()
            except BaseException:
                self._db.close()
                raise
        return self._db

    def _exchange(self) -> PQGen[list[PGresult]]:
        wire, results = self._wire, list[PGresult]()
        wire.pipeline_sync()
        while wire.flush():
            yield Wait.RW
            wire.consume_input()
        while wire.status == ConnStatus.OK:
            if wire.is_busy():
                yield Wait.R
                wire.consume_input()
            elif (result := wire.get_result()) is None:  # it marks the end of one statement
                continue
            elif result.status == ExecStatus.PIPELINE_SYNC:
                return results
            else:
                results.append(result)
        raise psycopg.OperationalError("the server closed the connection")
