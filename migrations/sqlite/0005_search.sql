-- The search migration of migrations/postgres explains these. `terms` is a JSON array here.

DROP INDEX weir_settled_by_status;
DROP INDEX weir_settled_by_pipeline;

CREATE TABLE weir_classes (
    workspace INTEGER NOT NULL,
    class     INTEGER NOT NULL,
    body      BLOB NOT NULL,
    PRIMARY KEY (workspace, class)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER weir_workspace_emptied AFTER UPDATE OF has_runs ON weir_deleted_workspaces BEGIN
    DELETE FROM weir_classes WHERE workspace = NEW.id;
END;

CREATE TABLE weir_terms (
    term    INTEGER NOT NULL,
    settled INTEGER NOT NULL,
    run     BLOB NOT NULL,
    PRIMARY KEY (term, settled, run)
) STRICT, WITHOUT ROWID;

CREATE TABLE weir_counts (
    workspace INTEGER NOT NULL,
    by_end    INTEGER NOT NULL,
    grain     INTEGER NOT NULL,
    period    INTEGER NOT NULL,
    class     INTEGER NOT NULL,
    runs      INTEGER NOT NULL,
    micros    REAL NOT NULL,
    PRIMARY KEY (workspace, by_end, grain, period, class)
) STRICT, WITHOUT ROWID;
CREATE INDEX weir_counts_emptied ON weir_counts (runs) WHERE runs = 0;

-- `ended` is -1 for runs that have not.
CREATE TABLE weir_deltas (
    workspace INTEGER NOT NULL,
    class     INTEGER NOT NULL,
    started   INTEGER NOT NULL,
    ended     INTEGER NOT NULL,
    runs      INTEGER NOT NULL,
    micros    REAL NOT NULL,
    PRIMARY KEY (workspace, class, started, ended)
) STRICT, WITHOUT ROWID;

CREATE TABLE weir_fill (before BLOB NOT NULL) STRICT;
INSERT INTO weir_fill SELECT x'ffffffffffffffffffffffffffffffff' WHERE EXISTS (SELECT 1 FROM weir_homes);

-- SQLite has no procedures, so the triggers of both tables of runs share this view's. `sign` is -1 for a row that goes.
CREATE VIEW weir_changes (sign, settled, run, workspace, class, terms, created_at, ended_at) AS
    SELECT 0, 0, 0, 0, 0, 0, 0, 0 WHERE false;
CREATE TRIGGER weir_count_change INSTEAD OF INSERT ON weir_changes WHEN NEW.class IS NOT NULL BEGIN
    INSERT INTO weir_deltas
    VALUES (NEW.workspace, NEW.class, NEW.created_at / 1000000, coalesce(NEW.ended_at / 1000000, -1),
            NEW.sign, NEW.sign * coalesce(NEW.ended_at - NEW.created_at, 0))
    ON CONFLICT DO UPDATE SET runs = runs + excluded.runs, micros = micros + excluded.micros;
END;
CREATE TRIGGER weir_add_terms INSTEAD OF INSERT ON weir_changes WHEN NEW.terms IS NOT NULL AND NEW.sign > 0 BEGIN
    INSERT INTO weir_terms SELECT value, NEW.settled, NEW.run FROM json_each(NEW.terms);
END;
CREATE TRIGGER weir_remove_terms INSTEAD OF INSERT ON weir_changes WHEN NEW.terms IS NOT NULL AND NEW.sign < 0 BEGIN
    DELETE FROM weir_terms
    WHERE term IN (SELECT value FROM json_each(NEW.terms)) AND settled = NEW.settled AND run = NEW.run;
END;

ALTER TABLE weir_runs ADD class INTEGER;
ALTER TABLE weir_runs ADD terms TEXT;
ALTER TABLE weir_runs ADD created_at INTEGER;
ALTER TABLE weir_runs ADD ended_at INTEGER;
CREATE INDEX weir_runs_by_class ON weir_runs (class, id) WHERE class IS NOT NULL;
CREATE INDEX weir_runs_by_end ON weir_runs (class, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX weir_runs_by_short_id ON weir_runs (substr(id, 13));
CREATE TRIGGER weir_runs_inserted AFTER INSERT ON weir_runs BEGIN
    INSERT INTO weir_changes VALUES (1, false, NEW.id, NEW.workspace, NEW.class, NEW.terms, NEW.created_at, NEW.ended_at);
END;
CREATE TRIGGER weir_runs_filled AFTER UPDATE OF class ON weir_runs BEGIN
    INSERT INTO weir_changes VALUES (1, false, NEW.id, NEW.workspace, NEW.class, NEW.terms, NEW.created_at, NEW.ended_at);
END;
CREATE TRIGGER weir_runs_deleted AFTER DELETE ON weir_runs BEGIN
    INSERT INTO weir_changes VALUES (-1, false, OLD.id, OLD.workspace, OLD.class, OLD.terms, OLD.created_at, OLD.ended_at);
END;

ALTER TABLE weir_settled ADD class INTEGER;
ALTER TABLE weir_settled ADD terms TEXT;
ALTER TABLE weir_settled ADD created_at INTEGER;
ALTER TABLE weir_settled ADD ended_at INTEGER;
CREATE INDEX weir_settled_by_class ON weir_settled (class, id) WHERE class IS NOT NULL;
CREATE INDEX weir_settled_by_end ON weir_settled (class, ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX weir_settled_by_short_id ON weir_settled (substr(id, 13));
CREATE TRIGGER weir_settled_inserted AFTER INSERT ON weir_settled BEGIN
    INSERT INTO weir_changes VALUES (1, true, NEW.id, NEW.workspace, NEW.class, NEW.terms, NEW.created_at, NEW.ended_at);
END;
CREATE TRIGGER weir_settled_filled AFTER UPDATE OF class ON weir_settled BEGIN
    INSERT INTO weir_changes VALUES (1, true, NEW.id, NEW.workspace, NEW.class, NEW.terms, NEW.created_at, NEW.ended_at);
END;
CREATE TRIGGER weir_settled_deleted AFTER DELETE ON weir_settled BEGIN
    INSERT INTO weir_changes VALUES (-1, true, OLD.id, OLD.workspace, OLD.class, OLD.terms, OLD.created_at, OLD.ended_at);
END;
