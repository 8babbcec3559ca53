-- The tables of migrations/postgres, which explains them, less what only a cluster needs.

CREATE TABLE weir_leases (
    id         BLOB PRIMARY KEY,
    last_batch INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;

-- src/engine/fact.rs has the format of the facts.
CREATE TABLE weir_log (
    run      BLOB NOT NULL,
    position INTEGER NOT NULL,
    format   INTEGER NOT NULL,
    facts    BLOB NOT NULL,
    PRIMARY KEY (run, position)
) STRICT;

CREATE TABLE weir_runs (
    id       BLOB PRIMARY KEY,
    pipeline BLOB NOT NULL,
    key      BLOB,
    owner    BLOB,
    wake_at  INTEGER,
    status   TEXT NOT NULL,
    summary  BLOB NOT NULL
) STRICT;
CREATE INDEX weir_runs_by_owner ON weir_runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX weir_runs_by_wake ON weir_runs (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX weir_runs_by_key ON weir_runs (key, id) WHERE key IS NOT NULL;

CREATE TABLE weir_settled (
    id         BLOB PRIMARY KEY,
    pipeline   BLOB NOT NULL,
    key        BLOB,
    expires_at INTEGER,
    status     TEXT NOT NULL,
    summary    BLOB NOT NULL
) STRICT;
CREATE INDEX weir_settled_by_expiry ON weir_settled (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX weir_settled_by_key ON weir_settled (key, id) WHERE key IS NOT NULL;
CREATE INDEX weir_settled_by_status ON weir_settled (status, id) WHERE status <> 'success';
CREATE INDEX weir_settled_by_pipeline ON weir_settled (pipeline, id);

CREATE VIEW weir_homes AS
    SELECT id, false AS settled, owner FROM weir_runs
    UNION ALL
    SELECT id, true, NULL FROM weir_settled;

CREATE TABLE weir_needs (
    run       BLOB NOT NULL,
    component BLOB NOT NULL
) STRICT;
CREATE INDEX weir_needs_by_run ON weir_needs (run);
CREATE INDEX weir_needs_by_component ON weir_needs (component);

CREATE TABLE weir_keys (
    run         BLOB NOT NULL,
    idempotency BLOB,
    business    BLOB
) STRICT;
CREATE INDEX weir_keys_by_run ON weir_keys (run);
CREATE UNIQUE INDEX weir_keys_idempotency ON weir_keys (idempotency) WHERE idempotency IS NOT NULL;
CREATE UNIQUE INDEX weir_keys_business ON weir_keys (business) WHERE business IS NOT NULL;

CREATE TABLE weir_tickets (
    place     INTEGER PRIMARY KEY,
    run       BLOB NOT NULL UNIQUE,
    lock_name BLOB NOT NULL,
    turn      INTEGER NOT NULL,
    capacity  INTEGER NOT NULL,
    state     TEXT NOT NULL DEFAULT 'waiting'
) STRICT;
CREATE INDEX weir_tickets_waiting ON weir_tickets (lock_name, place) WHERE state = 'waiting';
CREATE INDEX weir_tickets_holding ON weir_tickets (lock_name, place) WHERE state <> 'waiting';
CREATE INDEX weir_tickets_granted ON weir_tickets (place) WHERE state = 'granted';

CREATE TABLE weir_records (
    family  BLOB NOT NULL,
    member  BLOB NOT NULL,
    version INTEGER NOT NULL,
    writer  BLOB NOT NULL,
    body    BLOB NOT NULL,
    PRIMARY KEY (family, member)
) STRICT;

CREATE TABLE weir_revision (revision INTEGER NOT NULL) STRICT;
INSERT INTO weir_revision VALUES (0);

CREATE TABLE weir_catalogue (
    kind     TEXT NOT NULL,
    name     BLOB NOT NULL,
    revision INTEGER NOT NULL UNIQUE,
    body     BLOB,
    PRIMARY KEY (kind, name)
) STRICT;

CREATE TABLE weir_sources (
    pipeline   BLOB NOT NULL,
    version    INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    text       BLOB NOT NULL,
    PRIMARY KEY (pipeline, version)
) STRICT;
