"""The throwaway Postgres of scripts/with-postgres: crashing it, weakening it, and asking what it stored."""

import asyncio
import os
import subprocess
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chaos.ledger import MARK_PATTERN

SABOTAGE = {
    # A commit needs its lease's row. Past that, WR001 refuses a revoked lease or a batch out of turn.
    "fence": """
        DO $$
        DECLARE
            _text text;
            _held text := 'FROM weir_leases[[:space:]]+WHERE id = _lease FOR KEY SHARE';
        BEGIN
            _text := pg_get_functiondef('weir_commit'::regproc);
            ASSERT _text ~ _held, 'a commit does not hold its lease';
            EXECUTE regexp_replace(_text, _held, 'FROM (SELECT _lease) AS lease (id)');
            FOR _text IN SELECT pg_get_functiondef(oid) FROM pg_proc WHERE prosrc LIKE '%WR001%' LOOP
                EXECUTE regexp_replace(_text, 'RAISE [^;]*WR001[^;]*;', 'NULL;', 'g');
            END LOOP;
            ASSERT FOUND, 'no function holds the fence';
        END $$""",
    "locks": """
        CREATE FUNCTION widen() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.capacity := 2; RETURN NEW; END';
        CREATE TRIGGER widen BEFORE INSERT ON weir_tickets FOR EACH ROW EXECUTE FUNCTION widen()""",
    "durability": """
        CREATE OR REPLACE FUNCTION weir_synchronous() RETURNS text LANGUAGE sql AS 'SELECT NULL::text';
        ALTER SYSTEM SET synchronous_commit = off;
        ALTER SYSTEM SET wal_writer_delay = '10s';
        SELECT pg_reload_conf()""",
}
"""Ways to break a promise on purpose, which the audit must then notice."""

# Facts may first be committed as a batch's notes, which weir soon deletes.
_KEEP_NOTES = """
    CREATE TABLE chaos_notes (run uuid, facts bytea);
    CREATE FUNCTION keep_notes() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO chaos_notes SELECT unnest(NEW.runs), unnest(NEW.facts); RETURN NULL; END';
    CREATE TRIGGER keep_notes AFTER INSERT ON weir_batches FOR EACH ROW EXECUTE FUNCTION keep_notes()"""


class Postgres:
    def __init__(self) -> None:
        self._data = Path(os.environ["WEIR_TEST_POSTGRES_DATA"])
        # PG_BIN may hold links to only some of them.
        self._programs = Path(os.environ["PG_BIN"], "pg_ctl").resolve().parent
        self._url = os.environ["WEIR_TEST_POSTGRES"]
        self.port = urlsplit(self._url).port or 5432

    def url_through(self, port: int) -> str:
        return self._url.replace(f":{self.port}/", f":{port}/")

    async def record_commit_times(self) -> None:
        await self.query("ALTER SYSTEM SET track_commit_timestamp = on")
        await self.restart()

    async def keep_notes(self) -> None:
        await self.query(_KEEP_NOTES)

    async def crash(self) -> None:
        """Its processes quit where they stand, and what they had not written to the log is gone."""
        await self._control("stop", "--mode=immediate")

    async def restart(self) -> None:
        await self._control("restart", f"--log={self._data.parent / 'log'}")

    async def end_idle_sessions_after(self, milliseconds: int) -> None:
        """With 0, never."""
        await self.query(f"ALTER SYSTEM SET idle_session_timeout = {milliseconds}; SELECT pg_reload_conf()")

    async def query(self, sql: str) -> list[list[str]]:
        options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--set=ON_ERROR_STOP=1"]
        env = os.environ | {"PGOPTIONS": "-c idle_session_timeout=0"}
        output = await self._run("psql", *options, self._url, input=sql, env=env)
        return [row.split("|") for row in output.splitlines()]

    async def count_unsettled(self) -> int:
        [[count]] = await self.query("SELECT count(*) FROM weir_runs")
        return int(count)

    async def describe_unsettled(self) -> dict[str, str]:
        rows = await self.query("""
            SELECT id, status, CASE WHEN owner IS NULL THEN 'parked'
                                    WHEN owner IN (SELECT id FROM weir_leases) THEN 'owned by a live node'
                                    ELSE 'owned by a revoked lease' END
            FROM weir_runs""")
        return {run: f"{status} and {home}" for run, status, home in rows}

    async def commit_times(self) -> dict[str, dict[str, float]]:
        """For each stored run, when each mark in its log was first committed."""
        rows = await self.query(f"""
            SELECT run, mark[1], extract(epoch FROM min(pg_xact_commit_timestamp(writer)))
            FROM (SELECT run, facts, xmin, true FROM weir_log
                  UNION ALL
                  SELECT run, facts, xmin, false FROM chaos_notes) stored (run, facts, writer, is_in_log),
                 regexp_matches(encode(facts, 'escape'), '{MARK_PATTERN}', 'g') mark
            GROUP BY 1, 2
            HAVING bool_or(is_in_log)""")
        times: dict[str, dict[str, float]] = {}
        for run, mark, at in rows:
            times.setdefault(run, {})[mark] = float(at)
        return times

    async def _control(self, *arguments: str) -> None:
        owner = self._data.stat()
        # Postgres refuses to run as root.
        user = {"user": owner.st_uid, "group": owner.st_gid} if os.geteuid() == 0 else {}
        await self._run("pg_ctl", *arguments, "--silent", "--wait", "--timeout=600", "--pgdata=.", **user)

    async def _run(self, program: str, *arguments: str, **options: Any) -> str:
        run = partial(subprocess.run, cwd=self._data, capture_output=True, text=True, **options)
        done = await asyncio.to_thread(run, [str(self._programs / program), *arguments])
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stderr}")
        return str(done.stdout)
