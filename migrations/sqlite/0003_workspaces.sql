-- migrations/postgres/0004_workspaces.sql explains these.

ALTER TABLE weir_runs ADD workspace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weir_settled ADD workspace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weir_records ADD workspace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weir_catalogue ADD workspace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weir_sources ADD workspace INTEGER NOT NULL DEFAULT 0;
ALTER TABLE weir_sources ADD author BLOB;

CREATE INDEX weir_runs_by_workspace ON weir_runs (workspace, id);
CREATE INDEX weir_settled_by_workspace ON weir_settled (workspace, id);
DROP INDEX weir_settled_by_status;
CREATE INDEX weir_settled_by_status ON weir_settled (workspace, status, id) WHERE status <> 'success';

CREATE INDEX weir_records_by_workspace ON weir_records (workspace);
CREATE INDEX weir_catalogue_by_workspace ON weir_catalogue (workspace);
CREATE INDEX weir_sources_by_workspace ON weir_sources (workspace);

CREATE TABLE weir_deleted_workspaces (
    id       INTEGER PRIMARY KEY,
    has_runs INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX weir_deleted_workspaces_with_runs ON weir_deleted_workspaces (id) WHERE has_runs;

CREATE TABLE weir_audit (
    workspace     INTEGER NOT NULL,
    at            INTEGER NOT NULL,
    id            BLOB NOT NULL,
    actor         BLOB NOT NULL,
    action        BLOB NOT NULL,
    is_restricted INTEGER NOT NULL,
    body          BLOB NOT NULL,
    request_key   BLOB,
    request       BLOB,
    PRIMARY KEY (workspace, at, id)
) STRICT;
CREATE INDEX weir_audit_by_actor ON weir_audit (workspace, actor, at, id);
CREATE INDEX weir_audit_by_action ON weir_audit (workspace, action, at, id);
CREATE UNIQUE INDEX weir_audit_by_request ON weir_audit (request_key) WHERE request_key IS NOT NULL;
