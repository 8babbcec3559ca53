-- Times are microseconds since 1970, except on leases, which go by the database's clock. Names and
-- keys that are only compared for equality are 128-bit digests, so any text of any length fits.
--
-- Nothing that a commit touches is a hot row that gets updated: vacuum may be held back for hours.

-- A commit holds its row FOR KEY SHARE, and a revocation deletes it. Never updated.
CREATE TABLE weir_leases (
    id        uuid PRIMARY KEY,
    host      text NOT NULL,
    listen    text NOT NULL,
    advertise text NOT NULL
);

-- The part of a lease that changes.
CREATE TABLE weir_renewals (
    lease       uuid PRIMARY KEY,
    expires_at  timestamptz NOT NULL,
    -- Where its rows of weir_batches start, so that nothing walks the dead ones below.
    first_batch bigint NOT NULL DEFAULT 0
);

-- A batch's number, and the facts that it only noted: src/store/postgres/journal.rs says why.
-- Payloads are stored as they come: in line while they fit a page, and never compressed.
CREATE TABLE weir_batches (
    lease     uuid,
    number    bigint,
    format    smallint,
    runs      uuid[],
    positions bigint[],
    facts     bytea[],
    PRIMARY KEY (lease, number)
) WITH (toast_tuple_target = 8160, vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE weir_batches
    ALTER runs SET STORAGE EXTERNAL, ALTER positions SET STORAGE EXTERNAL, ALTER facts SET STORAGE EXTERNAL;

CREATE TABLE weir_log (
    run      uuid,
    position bigint,
    format   smallint NOT NULL,
    facts    bytea NOT NULL,
    PRIMARY KEY (run, position)
) WITH (toast_tuple_target = 8160);
ALTER TABLE weir_log ALTER facts SET STORAGE EXTERNAL;

-- Unsettled runs. Only one without an owner has a wake_at, or rows in weir_needs.
CREATE TABLE weir_runs (
    id       uuid PRIMARY KEY,
    pipeline uuid NOT NULL,
    key      uuid,
    owner    uuid,
    wake_at  bigint,
    status   text COLLATE "C" NOT NULL,
    summary  bytea NOT NULL,
    -- The owner's batch that wrote this row. Only from there on can facts of the run be noted and not filed.
    batch    bigint
) WITH (toast_tuple_target = 8160, vacuum_truncate = false);
ALTER TABLE weir_runs ALTER summary SET STORAGE EXTERNAL;
CREATE INDEX weir_runs_by_owner ON weir_runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX weir_runs_by_wake ON weir_runs (wake_at) WHERE wake_at IS NOT NULL;

-- Never updated.
CREATE TABLE weir_settled (
    id         uuid PRIMARY KEY,
    pipeline   uuid NOT NULL,
    key        uuid,
    expires_at bigint,
    status     text COLLATE "C" NOT NULL,
    summary    bytea NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE weir_settled ALTER summary SET STORAGE EXTERNAL;
CREATE INDEX weir_settled_by_expiry ON weir_settled (expires_at) WHERE expires_at IS NOT NULL;

-- For lists. uuid_send(id) sorts as id does, but the planner cannot take one for the other: it can
-- neither walk the primary key for a filtered list, nor walk one of these to find an id.
CREATE INDEX weir_runs_by_key ON weir_runs (key, uuid_send(id)) WHERE key IS NOT NULL;
CREATE INDEX weir_settled_by_key ON weir_settled (key, uuid_send(id)) WHERE key IS NOT NULL;
CREATE INDEX weir_settled_by_status ON weir_settled (status, uuid_send(id)) WHERE status <> 'success';
CREATE INDEX weir_settled_by_pipeline ON weir_settled (pipeline, uuid_send(id));

CREATE VIEW weir_homes AS
    SELECT id, false AS settled, owner, batch FROM weir_runs
    UNION ALL
    SELECT id, true, NULL, NULL FROM weir_settled;

-- The components that parked runs wait for.
CREATE TABLE weir_needs (
    run       uuid NOT NULL,
    component uuid NOT NULL
);
CREATE INDEX weir_needs_by_run ON weir_needs (run);
CREATE INDEX weir_needs_by_component ON weir_needs (component);

-- The keys that one write takes share a row, so that it gets all of them or none.
CREATE TABLE weir_keys (
    run         uuid NOT NULL,
    idempotency uuid,
    business    uuid
);
CREATE INDEX weir_keys_by_run ON weir_keys (run);
CREATE UNIQUE INDEX weir_keys_idempotency ON weir_keys (idempotency) WHERE idempotency IS NOT NULL;
CREATE UNIQUE INDEX weir_keys_business ON weir_keys (business) WHERE business IS NOT NULL;

-- Without this, a database that publishes its changes refuses deletes from a table with no primary key.
ALTER TABLE weir_needs REPLICA IDENTITY FULL;
ALTER TABLE weir_keys REPLICA IDENTITY FULL;

CREATE TABLE weir_tickets (
    run       uuid PRIMARY KEY,
    lock_name uuid NOT NULL,
    place     bigint GENERATED ALWAYS AS IDENTITY,
    turn      bigint NOT NULL,
    capacity  bigint NOT NULL,
    -- waiting, then granted, then taken
    state     text COLLATE "C" NOT NULL DEFAULT 'waiting'
);
CREATE INDEX weir_tickets_waiting ON weir_tickets (lock_name, place) WHERE state = 'waiting';
CREATE INDEX weir_tickets_holding ON weir_tickets (lock_name, place) WHERE state <> 'waiting';
CREATE INDEX weir_tickets_granted ON weir_tickets (place) WHERE state = 'granted';

-- Changed by compare-and-set on version. writer is the write that made this version.
CREATE TABLE weir_records (
    family  uuid,
    member  bytea,
    version bigint NOT NULL,
    writer  uuid NOT NULL,
    body    bytea NOT NULL,
    PRIMARY KEY (family, member)
) WITH (fillfactor = 50);

CREATE TABLE weir_revision (
    id       boolean PRIMARY KEY DEFAULT true CHECK (id),
    revision bigint NOT NULL
);
INSERT INTO weir_revision (revision) VALUES (0);

CREATE TABLE weir_catalogue (
    kind     text,
    name     bytea,
    revision bigint NOT NULL UNIQUE,
    body     bytea,
    PRIMARY KEY (kind, name)
);

CREATE TABLE weir_sources (
    pipeline   bytea,
    version    bigint,
    created_at bigint NOT NULL,
    text       bytea NOT NULL,
    PRIMARY KEY (pipeline, version)
);
