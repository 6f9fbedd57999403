-- A compound command counts once for each part whose rule sent it to the judge.
CREATE OR REPLACE VIEW judgements AS
SELECT
    org, id, call, time, agent, outcome, via,
    arrayJoin(JSONExtract(judge, 'types', 'Array(String)')) AS type,
    JSONExtractString(judge, 'mode') AS mode,
    JSONExtractString(judge, 'choice') AS choice,
    JSONExtractString(judge, 'risk') AS risk,
    JSONExtract(judge, 'confidence', 'Nullable(Float64)') AS confidence,
    JSONExtractString(judge, 'applied') AS applied,
    JSONExtractString(judge, 'obstacle') AS obstacle
FROM call_rows FINAL
WHERE judge != '';

CREATE OR REPLACE VIEW warm_up AS
SELECT
    org, type,
    countIf(outcome = 'approved') AS agreed,
    countIf(outcome = 'denied') AS overruled,
    toBool(agreed >= 5) AS warm
FROM judgements
WHERE choice = 'allow' AND outcome IN ('approved', 'denied')
GROUP BY org, type;

CREATE OR REPLACE VIEW vetoes AS
SELECT org, type, agreed, overruled FROM warm_up WHERE overruled >= 2 AND 100 * overruled > 5 * agreed;

CREATE OR REPLACE VIEW judge_agreement AS
SELECT
    org, type,
    count() AS judged,
    countIf(applied = 'allow') AS cleared,
    countIf(choice IN ('allow', 'deny') AND outcome IN ('approved', 'denied')) AS compared,
    countIf((choice, outcome) IN (('allow', 'approved'), ('deny', 'denied'))) AS matched
FROM judgements
GROUP BY org, type;
