-- Every table replaces a row that is delivered again, and is read through a FINAL view.
-- Nothing sums rows as they arrive, since that would count a redelivery twice.

CREATE TABLE IF NOT EXISTS call_rows (
    org LowCardinality(String),
    id String,
    call UInt32,
    position UInt64,
    time DateTime64(3, 'UTC') CODEC(Delta, LZ4),
    ended_at DateTime64(3, 'UTC') CODEC(Delta, LZ4),
    agent LowCardinality(String),
    key_id LowCardinality(String),
    `group` LowCardinality(String),
    tier LowCardinality(String),
    source LowCardinality(String),
    tool LowCardinality(String),
    type LowCardinality(String),
    executed_by LowCardinality(String),
    verdict LowCardinality(String),
    inspector LowCardinality(String),
    rule LowCardinality(String),
    reason LowCardinality(String),
    policy_version UInt64,
    shadow String,
    outcome LowCardinality(String),
    detail LowCardinality(String),
    decided_by LowCardinality(String),
    via LowCardinality(String),
    `grant` String,
    judge String,
    digest String,
    previous String,
    hash String,
    held Bool,
    revision UInt8,
    INDEX by_position position TYPE minmax GRANULARITY 1,
    INDEX by_ending ended_at TYPE minmax GRANULARITY 1,
    INDEX by_id id TYPE bloom_filter GRANULARITY 1
)
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(time)
ORDER BY (org, time, id, call)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS checkpoint_rows (
    org LowCardinality(String),
    position UInt64,
    time DateTime64(3, 'UTC'),
    hash String,
    signature String
)
ENGINE = ReplacingMergeTree
ORDER BY (org, position)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE TABLE IF NOT EXISTS policy_rows (
    org LowCardinality(String),
    version UInt64,
    time DateTime64(3, 'UTC'),
    `group` String,
    agent String,
    written_by String,
    locked Bool,
    baseline Bool,
    document String
)
ENGINE = ReplacingMergeTree
ORDER BY (org, version)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

-- A rebuild starts a new generation, so that a projector that was running cannot leave a cursor past a hole.
CREATE TABLE IF NOT EXISTS generations (id String, started DateTime64(6, 'UTC') DEFAULT now64(6))
ENGINE = MergeTree
ORDER BY started;

CREATE TABLE IF NOT EXISTS cursors (generation String, source String, sequence UInt64, cursor String)
ENGINE = ReplacingMergeTree(sequence)
ORDER BY (generation, source);

CREATE OR REPLACE VIEW calls AS
SELECT
    org, id, call, time, agent, key_id, `group`, tier, source, tool, type, executed_by,
    verdict, inspector, rule, reason, policy_version, shadow, outcome, detail, decided_by, via, `grant`, judge, held,
    if(position = 0, NULL, ended_at) AS decided_at,
    if(position = 0, NULL, dateDiff('millisecond', time, ended_at)) AS latency_ms,
    position, digest, previous, hash
FROM call_rows FINAL;

CREATE OR REPLACE VIEW approvals AS
SELECT
    org, id, time, agent, outcome AS status, decided_by, via, decided_at, latency_ms,
    groupArrayIf(tool, verdict IN ('escalate', 'judge')) AS tools,
    groupUniqArrayIf(concat(inspector, '/', rule), verdict IN ('escalate', 'judge')) AS rules,
    maxIf(policy_version, verdict IN ('escalate', 'judge')) AS policy_version
FROM calls
WHERE held
GROUP BY org, id, time, agent, outcome, decided_by, via, decided_at, latency_ms;

CREATE OR REPLACE VIEW rule_hits AS
SELECT org, toDate(time) AS day, policy_version, hit.1 AS inspector, hit.2 AS rule, hit.3 AS verdict, hit.4 AS shadow, count() AS calls
FROM (
    SELECT org, time, policy_version, arrayJoin(arrayConcat(
        if(inspector = '', [], [(toString(inspector), toString(rule), toString(verdict), false)]),
        arrayMap(s -> (JSONExtractString(s, 'inspector'), JSONExtractString(s, 'rule'), JSONExtractString(s, 'verdict'), true), JSONExtractArrayRaw(shadow))
    )) AS hit
    FROM call_rows FINAL
)
GROUP BY org, day, policy_version, hit;

CREATE OR REPLACE VIEW policy_changes AS
SELECT
    org, version, time,
    multiIf(agent != '', 'agent', `group` != '', 'group', org != '', 'org', 'platform') AS scope,
    `group`, agent, written_by, locked, baseline, document
FROM policy_rows FINAL;

CREATE OR REPLACE VIEW checkpoints AS
SELECT org, position, time, hash, signature FROM checkpoint_rows FINAL;
