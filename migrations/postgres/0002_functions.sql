-- Each operation of the store is one function, called as one autocommit statement. So it takes one
-- round trip however many steps it has, no node can freeze half way through it, and it carries its
-- own planner settings (at the end of this file) without any session state.
--
-- Each step of a volatile function has a fresh snapshot; all steps of a STABLE one share the caller's.
-- Growing tables are reached by `= ANY` or a scalar subquery, never by a join, whose order the
-- planner would choose from statistics that a burst of work makes wrong within a second.

---- Notes

-- What a lease has noted since a batch and not filed, in order: for one run, or with null for all.
CREATE FUNCTION weir_unfiled(_lease uuid, _since bigint, _run uuid) RETURNS SETOF weir_log STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT note.run, note.position, note.format, note.facts
    FROM (SELECT number, format, unnest(runs) AS run, unnest(positions) AS position, unnest(facts) AS facts
          FROM weir_batches
          WHERE lease = _lease
            AND number >= greatest(_since, (SELECT first_batch FROM weir_renewals WHERE lease = _lease))
            AND (_run IS NULL OR _run = ANY (runs))
          ORDER BY number) note
    WHERE (_run IS NULL OR note.run = _run)
      AND (SELECT owner = _lease AND batch <= note.number FROM weir_runs WHERE id = note.run)
      AND note.position >= coalesce(
          (SELECT position + length(facts) FROM weir_log WHERE run = note.run ORDER BY position DESC LIMIT 1), 0);
END $$;

---- Leases

-- Keeps a lease from being revoked until the caller's transaction ends.
CREATE FUNCTION weir_hold(_lease uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM weir_leases WHERE id = _lease FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'lease % was revoked', _lease USING ERRCODE = 'WR001';
    END IF;
END $$;

-- One transaction: cut short, it leaves the lease whole, to run out and be revoked by anyone.
CREATE FUNCTION weir_revoke(_lease uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- Even an autocommit statement keeps its locks until the client's last few bytes arrive, and no
    -- timeout of the server's covers that wait.
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = 'weir'
      AND xact_start IS NOT NULL AND wait_event_type = 'Client'
      AND state_change < clock_timestamp() - interval '2 seconds';

    -- Waits for the commits and claims that hold the lease, so the steps below see all that they did.
    DELETE FROM weir_leases WHERE id = _lease;
    IF FOUND THEN
        INSERT INTO weir_log SELECT * FROM weir_unfiled(_lease, 0, NULL);
        DELETE FROM weir_renewals WHERE lease = _lease;
        DELETE FROM weir_batches WHERE lease = _lease;
        UPDATE weir_runs SET owner = NULL, batch = NULL, wake_at = 0 WHERE owner = _lease;
    END IF;
END $$;

CREATE FUNCTION weir_join(_lease uuid, _host text, _listen text, _advertise text, _ttl_seconds float8)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM weir_revoke(id) FROM weir_leases WHERE host = _host AND listen = _listen;
    INSERT INTO weir_leases VALUES (_lease, _host, _listen, _advertise);
    INSERT INTO weir_renewals VALUES (_lease, clock_timestamp() + make_interval(secs => _ttl_seconds));
END $$;

-- Trims the batches before `_needed`. After a failover that lost `_last_stored`, their notes may not be
-- filed after all, so they stay. Returns a row for each lease, or none at all if this one was revoked.
CREATE FUNCTION weir_renew(_lease uuid, _ttl_seconds float8, _needed bigint, _last_stored bigint)
RETURNS TABLE (_revision bigint, _node uuid, _advertise text, _expired boolean) LANGUAGE plpgsql AS $$
DECLARE
    _first bigint := (SELECT first_batch FROM weir_renewals WHERE lease = _lease);
BEGIN
    IF NOT EXISTS (SELECT FROM weir_batches WHERE lease = _lease AND number = _last_stored) THEN
        _needed := _first;
    END IF;
    UPDATE weir_renewals
    SET expires_at = clock_timestamp() + make_interval(secs => _ttl_seconds), first_batch = _needed
    WHERE lease = _lease;
    IF FOUND THEN
        DELETE FROM weir_batches WHERE lease = _lease AND number >= _first AND number < _needed;
        RETURN QUERY
        SELECT (SELECT revision FROM weir_revision), id, advertise,
               (SELECT expires_at < clock_timestamp() FROM weir_renewals WHERE lease = id)
        FROM weir_leases;
    END IF;
END $$;

---- Commit

-- Returns `_refused`, with the runs that did not get their keys added.
CREATE FUNCTION weir_change_keys(_refused uuid[], _runs uuid[], _idempotency uuid[], _business uuid[], _uses text[])
RETURNS uuid[] LANGUAGE plpgsql AS $$
DECLARE
    _lost boolean;
    _releasing uuid[];
BEGIN
    IF 'pass' = ANY (_uses) THEN
        _refused := _refused || ARRAY(
            SELECT w.run FROM unnest(_runs, _business, _uses) w (run, business, use)
            WHERE w.use = 'pass' AND (SELECT true FROM weir_keys WHERE business = w.business));
    END IF;

    -- The arrays come sorted, so that nodes wait for each other's keys in one order.
    WITH wanted AS (
        SELECT run, idempotency, CASE WHEN use = 'take' THEN business END AS business
        FROM unnest(_runs, _idempotency, _business, _uses) w (run, idempotency, business, use)
        WHERE (idempotency IS NOT NULL OR use = 'take') AND run <> ALL (_refused)
    ), won AS (
        INSERT INTO weir_keys SELECT * FROM wanted ON CONFLICT DO NOTHING RETURNING run
    )
    SELECT (SELECT count(*) FROM won) < (SELECT count(*) FROM wanted) INTO _lost;
    IF _lost THEN
        _refused := _refused || ARRAY(
            SELECT w.run FROM unnest(_runs, _idempotency, _business, _uses) w (run, idempotency, business, use)
            WHERE w.idempotency IS NOT NULL
                  AND w.run IS DISTINCT FROM (SELECT run FROM weir_keys WHERE idempotency = w.idempotency)
               OR w.use = 'take'
                  AND w.run IS DISTINCT FROM (SELECT run FROM weir_keys WHERE business = w.business));
    END IF;

    IF 'release' = ANY (_uses) THEN
        _releasing := ARRAY(
            SELECT run FROM unnest(_runs, _uses) w (run, use) WHERE use = 'release' AND run <> ALL (_refused));
        DELETE FROM weir_keys
        WHERE run = ANY (_releasing) AND idempotency IS NULL
          AND business IS NOT DISTINCT FROM _business[array_position(_runs, run)];
        UPDATE weir_keys SET business = NULL
        WHERE run = ANY (_releasing) AND business IS NOT DISTINCT FROM _business[array_position(_runs, run)];
    END IF;
    RETURN _refused;
END $$;

CREATE FUNCTION weir_change_tickets(
    _refused uuid[], _runs uuid[], _changes text[], _locks uuid[], _turns bigint[], _capacities bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM weir_tickets WHERE run = ANY (ARRAY(
        SELECT run FROM unnest(_runs, _changes) w (run, change) WHERE change <> 'taken' AND run <> ALL (_refused)));
    UPDATE weir_tickets SET state = 'taken' WHERE run = ANY (ARRAY(
        SELECT run FROM unnest(_runs, _changes) w (run, change) WHERE change = 'taken' AND run <> ALL (_refused)));
    INSERT INTO weir_tickets (run, lock_name, turn, capacity)
    SELECT run, lock_name, turn, capacity
    FROM unnest(_runs, _changes, _locks, _turns, _capacities) w (run, change, lock_name, turn, capacity)
    WHERE change = 'queue' AND run <> ALL (_refused);
END $$;

-- Writes are trusted to follow on from what is stored, which saves two index probes each. One that
-- does not raises unique_violation, and the caller sends the batch again with `_verify`.
-- `_refused` may name a run more than once.
--
-- In a small batch most of the time goes on starting each statement and reading each argument. So a
-- group of arrays with nothing in it is null, and the result has a type that need not be worked out.
CREATE TYPE weir_committed AS (refused uuid[], revision bigint);
CREATE FUNCTION weir_commit(
    _lease uuid, _number bigint, _verify boolean, _refused uuid[],
    _revision_runs uuid[], _revisions bigint[],
    _format smallint,
    _noted_runs uuid[], _noted_positions bigint[], _noted_facts bytea[],
    _runs uuid[], _positions bigint[], _facts bytea[],
    _replaced uuid[],
    _row_runs uuid[], _pipelines uuid[], _keys uuid[], _statuses text[], _summaries bytea[],
    _settled boolean[], _owners uuid[], _due bigint[],
    _need_runs uuid[], _components uuid[],
    _key_runs uuid[], _idempotency uuid[], _business uuid[], _uses text[],
    _ticket_runs uuid[], _changes text[], _locks uuid[], _turns bigint[], _capacities bigint[],
    _swap_runs uuid[], _families uuid[], _members bytea[], _versions bigint[], _bodies bytea[]
) RETURNS weir_committed LANGUAGE plpgsql AS $$
DECLARE
    _revision bigint;
    _deleted bigint;
BEGIN
    -- Holds the lease, as weir_hold does.
    INSERT INTO weir_batches
    SELECT id, _number, _format, _noted_runs, _noted_positions, _noted_facts FROM weir_leases
    WHERE id = _lease
      AND _number - 1 = coalesce((SELECT number FROM weir_batches WHERE lease = _lease ORDER BY number DESC LIMIT 1), 0)
    FOR KEY SHARE
    RETURNING (SELECT revision FROM weir_revision) INTO _revision;
    IF NOT FOUND THEN
        RAISE 'lease % was revoked, or its batch % is out of turn', _lease, _number USING ERRCODE = 'WR001';
    END IF;

    IF _revision <> ANY (_revisions) THEN
        _refused := _refused || ARRAY(
            SELECT run FROM unnest(_revision_runs, _revisions) w (run, revision) WHERE revision <> _revision);
    END IF;
    IF _verify THEN
        _refused := _refused || ARRAY(
            SELECT w.run FROM unnest(_runs, _positions) w (run, position)
            WHERE (SELECT true FROM weir_log WHERE run = w.run AND position >= w.position LIMIT 1)
            UNION ALL
            SELECT run FROM unnest(_row_runs) run
            WHERE CASE WHEN run = ANY (_replaced) THEN _lease IS DISTINCT FROM (SELECT owner FROM weir_runs WHERE id = run)
                       ELSE (SELECT true FROM weir_homes WHERE id = run) END);
    END IF;
    IF _key_runs IS NOT NULL THEN
        _refused := weir_change_keys(_refused, _key_runs, _idempotency, _business, _uses);
    END IF;
    IF _swap_runs IS NOT NULL THEN
        WITH won AS (
            INSERT INTO weir_records AS stored
            SELECT * FROM unnest(_families, _members, _versions, _swap_runs, _bodies) w (family, member, version, run, body)
            WHERE run <> ALL (_refused)
            ON CONFLICT (family, member) DO UPDATE
            SET version = excluded.version, writer = excluded.writer, body = excluded.body
            WHERE stored.version = excluded.version - 1
            RETURNING writer
        )
        SELECT _refused || ARRAY(SELECT unnest(_swap_runs) EXCEPT SELECT writer FROM won) INTO _refused;
    END IF;

    IF _runs IS NOT NULL THEN
        -- In a select list unnest streams, where in FROM it would first copy each array.
        INSERT INTO weir_log
        SELECT * FROM (SELECT unnest(_runs), unnest(_positions), _format, unnest(_facts))
            w (run, position, format, facts)
        WHERE facts <> '' AND run <> ALL (_refused);
    END IF;
    IF _replaced IS NOT NULL THEN
        IF _refused <> '{}' THEN
            _replaced := ARRAY(SELECT run FROM unnest(_replaced) run WHERE run <> ALL (_refused));
        END IF;
        -- Unlike `=`, this comparison cannot tempt the planner to the index on owner.
        DELETE FROM weir_runs WHERE id = ANY (_replaced) AND owner IS NOT DISTINCT FROM _lease;
        GET DIAGNOSTICS _deleted = ROW_COUNT;
        IF _deleted <> cardinality(_replaced) THEN
            RAISE unique_violation USING MESSAGE = 'a run in this batch is not owned by its lease';
        END IF;
    END IF;
    IF false = ANY (_settled) THEN
        INSERT INTO weir_runs
        SELECT run, pipeline, key, owner, due, status, summary, CASE WHEN owner IS NOT NULL THEN _number END
        FROM (SELECT unnest(_row_runs), unnest(_pipelines), unnest(_keys), unnest(_owners), unnest(_due),
                     unnest(_statuses), unnest(_summaries), unnest(_settled))
            w (run, pipeline, key, owner, due, status, summary, settled)
        WHERE NOT settled AND run <> ALL (_refused);
    END IF;
    IF true = ANY (_settled) THEN
        INSERT INTO weir_settled
        SELECT run, pipeline, key, due, status, summary
        FROM (SELECT unnest(_row_runs), unnest(_pipelines), unnest(_keys), unnest(_due),
                     unnest(_statuses), unnest(_summaries), unnest(_settled))
            w (run, pipeline, key, due, status, summary, settled)
        WHERE settled AND run <> ALL (_refused);
    END IF;

    IF _need_runs IS NOT NULL THEN
        INSERT INTO weir_needs
        SELECT * FROM unnest(_need_runs, _components) w (run, component) WHERE run <> ALL (_refused);
    END IF;
    IF _ticket_runs IS NOT NULL THEN
        PERFORM weir_change_tickets(_refused, _ticket_runs, _changes, _locks, _turns, _capacities);
    END IF;
    RETURN (_refused, _revision);
END $$;

---- Runs

-- A row that says where the run lives, then its log.
CREATE FUNCTION weir_load(_run uuid)
RETURNS TABLE (_settled boolean, _owner uuid, _format smallint, _facts bytea) STABLE LANGUAGE plpgsql AS $$
DECLARE
    _batch bigint;
BEGIN
    SELECT settled, owner, batch INTO _settled, _owner, _batch FROM weir_homes WHERE id = _run;
    IF FOUND THEN
        RETURN NEXT;
        RETURN QUERY SELECT _settled, _owner, format, facts FROM weir_log WHERE run = _run ORDER BY position;
    END IF;
    IF _batch IS NOT NULL THEN
        RETURN QUERY SELECT _settled, _owner, format, facts FROM weir_unfiled(_owner, _batch, _run);
    END IF;
END $$;

-- Returns the owner afterwards, which only a settled run lacks.
CREATE FUNCTION weir_claim(_lease uuid, _run uuid, _revive boolean)
RETURNS TABLE (_owner uuid, _advertise text) LANGUAGE plpgsql AS $$
DECLARE
    _settled boolean;
BEGIN
    LOOP
        SELECT settled, owner, (SELECT advertise FROM weir_leases l WHERE l.id = owner)
        INTO _settled, _owner, _advertise FROM weir_homes WHERE id = _run;
        IF NOT FOUND THEN
            RETURN;
        END IF;
        EXIT WHEN _owner IS NOT NULL OR _settled AND NOT _revive;

        PERFORM weir_hold(_lease);
        IF _settled THEN
            WITH revived AS (DELETE FROM weir_settled WHERE id = _run RETURNING *)
            INSERT INTO weir_runs SELECT id, pipeline, key, _lease, NULL, status, summary FROM revived;
        ELSE
            UPDATE weir_runs SET owner = _lease, wake_at = NULL WHERE id = _run AND owner IS NULL;
            IF FOUND THEN
                DELETE FROM weir_needs WHERE run = _run;
            END IF;
        END IF;
    END LOOP;
    RETURN NEXT;
END $$;

CREATE FUNCTION weir_claim_due(_lease uuid, _until bigint, _components uuid[], _limit bigint)
RETURNS SETOF uuid LANGUAGE plpgsql AS $$
DECLARE
    _needing uuid[] := ARRAY(SELECT run FROM weir_needs WHERE component = ANY (_components) LIMIT _limit);
    _runs uuid[];
BEGIN
    -- Holding the lease is a write, which an idle node should not wait for on every poll.
    IF _needing = '{}' AND NOT EXISTS (SELECT FROM weir_runs WHERE wake_at <= _until) THEN
        RETURN;
    END IF;
    PERFORM weir_hold(_lease);
    _runs := ARRAY(
        SELECT id FROM weir_runs WHERE wake_at <= _until ORDER BY wake_at LIMIT _limit FOR UPDATE SKIP LOCKED);
    _runs := _runs || ARRAY(
        SELECT id FROM weir_runs WHERE id = ANY (_needing) AND id <> ALL (_runs) AND owner IS NULL
        LIMIT _limit - cardinality(_runs) FOR UPDATE SKIP LOCKED);
    UPDATE weir_runs SET owner = _lease, wake_at = NULL WHERE id = ANY (_runs);
    DELETE FROM weir_needs WHERE run = ANY (_runs);
    RETURN QUERY SELECT unnest(_runs);
END $$;

-- One of the two keys is null.
CREATE FUNCTION weir_key_holder(_idempotency uuid, _business uuid) RETURNS uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT run FROM weir_keys WHERE idempotency = _idempotency),
                    (SELECT run FROM weir_keys WHERE business = _business));
END $$;

-- Walks each table backwards along the index on the column that its `_path` names (`id` for the
-- primary key, null to leave the table out). src/store/scan.rs explains the rows and merges them.
CREATE FUNCTION weir_scan(
    _settled_path text, _unsettled_path text, _pipeline uuid, _key uuid, _status text,
    _from uuid, _before uuid, _window bigint, _limit bigint
) RETURNS TABLE (_id uuid, _summary bytea, _is_last boolean) STABLE LANGUAGE plpgsql AS $$
DECLARE
    _table text;
    _path text;
    _count bigint;
BEGIN
    FOR _table, _path IN VALUES ('weir_settled', _settled_path), ('weir_runs', _unsettled_path) LOOP
        CONTINUE WHEN _path IS NULL;
        _count := 0;
        FOR _id, _summary, _is_last IN EXECUTE format(
            'SELECT id, CASE WHEN matches THEN summary END, examined = $6
             FROM (SELECT id, summary, row_number() OVER (ROWS UNBOUNDED PRECEDING) AS examined,
                          ($1 IS NULL OR pipeline = $1) AND ($2 IS NULL OR key = $2)
                              AND ($3 IS NULL OR status = $3) AS matches
                   FROM (SELECT * FROM %1$I WHERE %2$s AND %3$s(id) >= %3$s($4) AND %3$s(id) < %3$s($5)
                         ORDER BY %3$s(id) DESC LIMIT $6) walked) judged
             WHERE matches OR examined = $6 LIMIT $7',
            _table,
            CASE _path WHEN 'pipeline' THEN 'pipeline = $1' WHEN 'key' THEN 'key = $2'
                       WHEN 'status' THEN 'status = $3 AND status <> ''success''' ELSE 'true' END,
            CASE _path WHEN 'id' THEN '' ELSE 'uuid_send' END)
            USING _pipeline, _key, _status, _from, _before, _window, _limit
        LOOP
            RETURN NEXT;
            _count := _count + 1;
            -- The page ends here at the latest. Further down, weir_runs may hold millions of dead rows.
            IF _is_last OR _count = _limit THEN
                _from := _id;
            END IF;
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION weir_erase(_runs uuid[]) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    WITH erased AS (DELETE FROM weir_settled WHERE id = ANY (_runs) RETURNING id)
    SELECT ARRAY(SELECT id FROM erased) INTO _runs;
    DELETE FROM weir_log WHERE run = ANY (_runs);
    DELETE FROM weir_keys WHERE run = ANY (_runs);
    DELETE FROM weir_tickets WHERE run = ANY (_runs);
    RETURN cardinality(_runs);
END $$;

CREATE FUNCTION weir_erase_expired(_now bigint, _limit bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN weir_erase(ARRAY(
        SELECT id FROM weir_settled WHERE expires_at <= _now ORDER BY expires_at LIMIT _limit
        FOR UPDATE SKIP LOCKED));
END $$;

---- Locks

CREATE FUNCTION weir_grant(_locks uuid[]) RETURNS TABLE (_run uuid, _turn bigint) LANGUAGE plpgsql AS $$
DECLARE
    _lock uuid;
    _holders bigint;
BEGIN
    -- Locks share 256 mutexes, taken in order: the server's lock table is small.
    PERFORM pg_advisory_xact_lock(hashtext('weir_grant'), mutex)
    FROM (SELECT DISTINCT uuid_hash(unnest(_locks)) & 255 AS mutex ORDER BY 1) mutexes;

    FOR _lock IN SELECT DISTINCT unnest(_locks) LOOP
        SELECT count(*) INTO _holders FROM weir_tickets WHERE lock_name = _lock AND state <> 'waiting';
        LOOP
            -- A locked ticket is leaving the queue in some commit. Waiting for that could deadlock,
            -- and the next grant goes on from here.
            SELECT run INTO _run FROM weir_tickets
            WHERE capacity > _holders AND run = (
                SELECT run FROM weir_tickets WHERE lock_name = _lock AND state = 'waiting' ORDER BY place LIMIT 1)
            FOR UPDATE SKIP LOCKED;
            EXIT WHEN NOT FOUND;
            UPDATE weir_tickets SET state = 'granted' WHERE run = _run;
            _holders := _holders + 1;
        END LOOP;
        RETURN QUERY SELECT run, turn FROM (
            SELECT * FROM weir_tickets WHERE lock_name = _lock AND state <> 'waiting' ORDER BY place OFFSET 0
        ) holders WHERE state = 'granted';
    END LOOP;
END $$;

CREATE FUNCTION weir_lock_holders(_lock uuid) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY SELECT run FROM weir_tickets WHERE lock_name = _lock AND state <> 'waiting' ORDER BY place;
END $$;

-- Hops from the head of one queue to the next, so that the length of a queue costs nothing.
CREATE FUNCTION weir_stalled_locks(_limit bigint) RETURNS SETOF uuid STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE head AS (
        (SELECT lock_name, capacity FROM weir_tickets WHERE state = 'waiting' ORDER BY lock_name, place LIMIT 1)
        UNION ALL
        SELECT following.* FROM head, LATERAL (
            SELECT lock_name, capacity FROM weir_tickets WHERE state = 'waiting' AND lock_name > head.lock_name
            ORDER BY lock_name, place LIMIT 1) following
    )
    (SELECT lock_name FROM head
     WHERE capacity > (SELECT count(*) FROM weir_tickets WHERE lock_name = head.lock_name AND state <> 'waiting')
     LIMIT _limit)
    UNION
    (SELECT lock_name FROM weir_tickets WHERE state = 'granted' ORDER BY place LIMIT _limit)
    LIMIT _limit;
END $$;

---- Settings of every function above, but for one that only the others call

-- A plan is made once per connection, often while the tables are empty, and must still be right
-- when they hold millions of rows. lock_timeout ends a wait that the caller is about to give up on.
-- CREATE OR REPLACE drops these settings, so a migration that uses it must set them again.
DO $$
DECLARE
    _function regprocedure;
BEGIN
    FOR _function IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
          AND proname LIKE 'weir\_%' AND proname <> 'weir_hold'
    LOOP
        EXECUTE format(
            'ALTER FUNCTION %s SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
             SET jit = off SET plan_cache_mode = force_generic_plan SET lock_timeout = 2000', _function);
    END LOOP;
END $$;
