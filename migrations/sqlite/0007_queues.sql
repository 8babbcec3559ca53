-- The migration of this name in migrations/postgres explains these.

UPDATE weir_runs SET wake_at = min(coalesce(wake_at, 1 << 62), unixepoch() * 1000000)
WHERE id IN (SELECT run FROM weir_needs);
DROP TABLE weir_needs;

CREATE TABLE weir_needs (
    run         BLOB NOT NULL,
    queue       BLOB NOT NULL,
    tenant      INTEGER NOT NULL,
    since       INTEGER NOT NULL,
    description BLOB NOT NULL
) STRICT;
CREATE INDEX weir_needs_by_run ON weir_needs (run);
CREATE INDEX weir_needs_in_order ON weir_needs (queue, tenant, since);
