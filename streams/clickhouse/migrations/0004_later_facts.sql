-- Rows of format 2. It belongs to generation 2, since a projector of the first release stops at a migration
-- that it does not know.
ALTER TABLE call_rows
    ADD COLUMN IF NOT EXISTS format UInt8 DEFAULT 1,
    ADD COLUMN IF NOT EXISTS kind LowCardinality(String) DEFAULT 'call',
    ADD COLUMN IF NOT EXISTS duration_ms UInt64,
    ADD COLUMN IF NOT EXISTS follows String,
    ADD COLUMN IF NOT EXISTS upstream LowCardinality(String),
    ADD COLUMN IF NOT EXISTS model String;

-- Links of the same chain, with the same columns. They have a table of their own so that nothing counts them as calls.
CREATE TABLE IF NOT EXISTS fact_rows AS call_rows
ENGINE = ReplacingMergeTree(revision)
PARTITION BY toYYYYMM(time)
ORDER BY (org, time, id, call, position)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1;

CREATE OR REPLACE VIEW later_facts AS
SELECT org, id, call, time, agent, kind, outcome, detail, duration_ms, decided_by, position, previous, hash
FROM fact_rows FINAL
WHERE position > 0;

-- One row for each response that a proxy held. A hold's first attachment is stored with no position.
CREATE OR REPLACE VIEW deliveries AS
SELECT org, id, toBool(latest = 'attached' AND (org, id) NOT IN (
           SELECT org, id FROM call_rows WHERE outcome IN ('denied', 'expired', 'abandoned') OR (held AND outcome = 'rejected')
       )) AS attached,
       toBool(latest = 'delivered') AS delivered, changed_at, why
FROM (
    SELECT org, id, argMax(outcome, position) AS latest, max(time) AS changed_at, argMax(detail, position) AS why
    FROM fact_rows
    WHERE kind IN ('attachment', 'delivery')
    GROUP BY org, id
);

-- Views of their own, so that `SELECT * FROM calls` keeps the columns of the first release.
CREATE OR REPLACE VIEW follow_ups AS
SELECT org, id, call, time, agent, tool, verdict, outcome, follows
FROM call_rows FINAL
WHERE follows != '';

CREATE OR REPLACE VIEW model_calls AS
SELECT org, id, call, time, agent, source, upstream, model, tool, verdict, outcome
FROM call_rows FINAL
WHERE upstream != '' OR model != '';

-- One row for each MCP call that was released. With no report of its run, that is unknown.
CREATE OR REPLACE VIEW mcp_calls AS
SELECT org, id, time, agent, upstream AS server, tool, outcome,
       if(latest = '', 'unknown', latest) AS execution, took AS duration_ms
FROM call_rows FINAL
LEFT JOIN (
    SELECT org, id, argMaxIf(outcome, position, kind = 'execution') AS latest,
           sumIf(duration_ms, kind = 'execution') AS took,
           argMaxIf(outcome, position, kind != 'execution') AS delivery
    FROM fact_rows FINAL
    WHERE kind IN ('execution', 'attachment', 'delivery')
    GROUP BY org, id
) AS facts USING (org, id)
WHERE source = 'mcp' AND upstream != '' AND outcome IN ('allowed', 'approved', 'redacted') AND delivery IN ('', 'delivered');
