-- Holds that depend on other reports are no longer decided once, on arrival. The next two tables
-- are derived: they name reports by number, and change with the reports that they rest on.

-- Results far from the speed of most contributors in their series.
CREATE TABLE outliers (
    report BIGINT NOT NULL,
    place BIGINT NOT NULL,
    series BIGINT NOT NULL,
    reason VARCHAR NOT NULL
);

-- Reports that repeat timings which were first received from another key.
CREATE TABLE copies (report BIGINT NOT NULL, timings BIGINT NOT NULL);

-- Reports from a snapshot, whose server had reviewed them already.
CREATE TABLE reviewed_elsewhere (id VARCHAR NOT NULL);

DROP VIEW held_results;
DROP VIEW report_states;

CREATE VIEW approved AS SELECT subject AS id FROM decisions WHERE action = 'approve';

CREATE VIEW held_results AS
FROM (
    SELECT id, place, reason, false AS is_outlier FROM holds
    UNION ALL
    SELECT id, place, reason, true FROM outliers JOIN reports ON report = number
    ANTI JOIN holds USING (id, place) ANTI JOIN reviewed_elsewhere USING (id)
) ANTI JOIN approved USING (id);

CREATE VIEW report_states AS
WITH reviewed AS (
    SELECT id, number, public_key, machine, received_at, hold, waiting,
        number IN (SELECT report FROM copies) AND id NOT IN (FROM reviewed_elsewhere) AS is_copy
    FROM reports
)
SELECT id, number, public_key, machine, received_at,
    if(is_copy, 'Its timings repeat those of a report from another key.', hold) AS hold,
    waiting AND NOT is_copy AS waiting,
    CASE
        WHEN public_key IN (SELECT subject FROM latest_decisions WHERE action = 'ban') THEN 'banned'
        WHEN id IN (SELECT subject FROM latest_decisions WHERE action = 'hide') THEN 'hidden'
        WHEN (reviewed.hold IS NULL AND NOT is_copy) OR id IN (FROM approved) THEN 'accepted'
        ELSE 'held'
    END AS state
FROM reviewed;

-- The latest decision on each question, such as whether a report is hidden or a key is banned.
CREATE OR REPLACE VIEW latest_decisions AS
SELECT subject, arg_max(action, number) AS action
FROM decisions
GROUP BY subject, regexp_replace(action, '^un', '');

-- The rest of this migration needs the derived tables: see `upkeep._finish_upgrade`.
INSERT INTO facts VALUES ('upgrade_from_0.1', 'pending');
