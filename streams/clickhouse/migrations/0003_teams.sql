CREATE TABLE IF NOT EXISTS vote_rows (
    org LowCardinality(String),
    id String,
    time DateTime64(3, 'UTC'),
    person String,
    vote LowCardinality(String)
)
ENGINE = ReplacingMergeTree
ORDER BY (org, id, person, vote)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A grant's condition can hold an argument's value, so only its presence is here.
CREATE TABLE IF NOT EXISTS grant_rows (
    org LowCardinality(String),
    id String,
    time DateTime64(3, 'UTC'),
    approval_id String,
    agent String,
    rules Array(String),
    granted_by String,
    expires_at DateTime64(3, 'UTC'),
    uses Nullable(UInt64),
    conditional Bool,
    revoked_by String,
    revoked DateTime64(3, 'UTC')
)
ENGINE = ReplacingMergeTree(revoked)
ORDER BY (org, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW votes AS
SELECT org, id, time, person, vote FROM vote_rows FINAL;

CREATE OR REPLACE VIEW grants AS
SELECT
    org, id, time, approval_id, agent, rules, granted_by, expires_at, uses, conditional, revoked_by,
    if(revoked_by = '', NULL, revoked) AS revoked_at
FROM grant_rows FINAL;
