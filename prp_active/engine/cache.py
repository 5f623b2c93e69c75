"""Answers on disk, by a hash of the judge and the request. It holds no text."""

import hashlib
import json
import logging
import os
import sqlite3
import threading
import time
from pathlib import Path
from typing import NamedTuple

import platformdirs

from prp_active import runtime
from prp_active.evidence import Choices, Evidence, Reading
from prp_active.judges.base import Reply, Request
from prp_active.judges.forms import COMPARISON, RATING

FORMAT_VERSION = 2
_APPLICATION_ID = 0x50525041
_BUSY_SECONDS = 10
_SCHEMA = """CREATE TABLE answers (
    key BLOB PRIMARY KEY, logit REAL, bound INTEGER NOT NULL,
    prompt_tokens INTEGER NOT NULL, completion_tokens INTEGER NOT NULL, calls INTEGER NOT NULL
) WITHOUT ROWID"""
# From each version to the next. A new file is made as version 1.
_MIGRATIONS = {1: "ALTER TABLE answers ADD COLUMN choices TEXT"}
_IS_USABLE = "coalesce(logit, choices) IS NOT NULL"
# The format allows an answer with no evidence. Asking again may get a better one.
_SELECT = f"""SELECT logit, bound, choices, prompt_tokens, completion_tokens, calls FROM answers
    WHERE key = ? AND {_IS_USABLE}"""
# The first usable answer stands, so that concurrent runs agree.
_INSERT = f"""INSERT OR REPLACE INTO answers
    (key, logit, bound, choices, prompt_tokens, completion_tokens, calls)
    SELECT * FROM (SELECT ? AS key, ?, ?, ?, ?, ?, ?) AS new
    WHERE NOT EXISTS (SELECT 1 FROM answers WHERE key = new.key AND {_IS_USABLE})"""
_log = logging.getLogger(__name__)


class Entry(NamedTuple):
    reply: Reply
    #: The requests that it took, so that a warm run spends its budget as the cold one did.
    calls: int


def default_cache_path() -> Path:
    return platformdirs.user_cache_path("prp-active") / "answers.sqlite"


def key_of(fingerprint: str, request: Request) -> bytes:
    # A function judge may be given the same texts for two forms.
    form = [] if request.form in (COMPARISON, RATING) else [{"form": request.form.method}]
    return hashlib.sha256(json.dumps([fingerprint, *request.texts, *form]).encode()).digest()


def _columns(reading: Reading) -> tuple[float | None, int, str | None]:
    return (None, 0, json.dumps(reading)) if isinstance(reading, Choices) else (*reading, None)


def _reading(logit: float, bound: int, choices: str | None) -> Reading:
    if choices is None:
        return Evidence(logit, bound)
    order, leading, logits, ceiling = json.loads(choices)
    return Choices(tuple(order), leading, tuple(logits), ceiling)


class AnswerCache:
    """SQLite in write-ahead mode: safe for many threads and processes, and if one is killed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._connection()

    def get(self, key: bytes) -> Entry | None:
        if (row := self._execute(_SELECT, key)) is None:
            return None
        *columns, prompt_tokens, completion_tokens, calls = row
        return Entry(Reply(_reading(*columns), prompt_tokens, completion_tokens), calls)

    def put(self, key: bytes, entry: Entry) -> None:
        reply = entry.reply
        if reply.evidence is not None:
            tokens = reply.prompt_tokens, reply.completion_tokens
            self._execute(_INSERT, key, *_columns(reply.evidence), *tokens, entry.calls)

    def _execute(self, statement: str, *values: object) -> sqlite3.Row | None:
        connection, lock = self._connection()
        try:
            with lock:
                rows = connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            # A full disk should cost the saving, not an answer that has been paid for.
            _log.warning("the answer cache %s failed: %s", self.path, error)
            return None
        return rows[0] if rows else None

    def _connection(self) -> tuple[sqlite3.Connection, threading.Lock]:
        return runtime.resource(self, "connection", lambda: (self._open(), threading.Lock()))

    def _open(self) -> sqlite3.Connection:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            connection = sqlite3.connect(
                self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
            with connection:
                _create_or_check(connection)
            _use_write_ahead_log(connection)
        except (OSError, sqlite3.Error) as error:
            raise ValueError(f"cannot use {self.path} as an answer cache: {error}") from error
        return connection


def _create_or_check(connection: sqlite3.Connection) -> None:
    connection.execute("BEGIN IMMEDIATE")
    if not connection.execute("SELECT name FROM sqlite_master").fetchall():
        connection.execute(_SCHEMA)
        connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        connection.execute("PRAGMA user_version = 1")
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise sqlite3.DatabaseError("it is another program's database; choose another path")
    while (version := connection.execute("PRAGMA user_version").fetchone()[0]) in _MIGRATIONS:
        connection.execute(_MIGRATIONS[version])
        connection.execute(f"PRAGMA user_version = {version + 1}")
    if version != FORMAT_VERSION:
        raise sqlite3.DatabaseError(
            f"its format is version {version} and this release reads {FORMAT_VERSION}; "
            "upgrade prp-active or choose another path"
        )


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for this switch, so processes that open a new file together must retry.
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > give_up:
                raise
            time.sleep(0.01)
    connection.execute("PRAGMA synchronous = NORMAL")
