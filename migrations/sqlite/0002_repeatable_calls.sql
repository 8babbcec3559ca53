-- Claims from an earlier epoch take nothing.
ALTER TABLE weir_leases ADD epoch INTEGER NOT NULL DEFAULT 0;

-- The ids of the runs whose writes the last batch left out, end to end, to answer a repeat with.
ALTER TABLE weir_leases ADD refused BLOB NOT NULL DEFAULT x'';
