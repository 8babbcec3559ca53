-- The console's sessions. An id is a digest, so a copy of this file signs nobody in.
CREATE TABLE weir_sessions (
    id         BLOB PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    body       BLOB NOT NULL
) STRICT;
CREATE INDEX weir_sessions_by_expiry ON weir_sessions (expires_at);

CREATE TABLE weir_token_uses (
    token   TEXT PRIMARY KEY,
    used_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
