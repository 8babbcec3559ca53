-- The Postgres migration of the same name explains these.

CREATE TABLE weir_jobs (
    id         BLOB PRIMARY KEY,
    workspace  INTEGER NOT NULL,
    version    INTEGER NOT NULL,
    stage      TEXT NOT NULL,
    expires_at INTEGER,
    body       BLOB NOT NULL
) STRICT;
CREATE INDEX weir_jobs_by_workspace ON weir_jobs (workspace, id);
CREATE INDEX weir_jobs_running ON weir_jobs (id) WHERE stage = 'running';
CREATE INDEX weir_jobs_by_expiry ON weir_jobs (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE weir_job_pages (
    job   BLOB NOT NULL,
    kind  TEXT NOT NULL,
    until INTEGER NOT NULL,
    body  BLOB NOT NULL,
    PRIMARY KEY (job, kind, until)
) STRICT;
