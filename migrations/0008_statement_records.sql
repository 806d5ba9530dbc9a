-- A record for each statement, which follows its transaction to the end.

ALTER TABLE qodstate_audit ADD snapshot bigint, ADD script uuid, ADD transaction uuid;
CREATE INDEX ON qodstate_audit (script) WHERE script IS NOT NULL;
CREATE INDEX ON qodstate_audit (transaction) WHERE transaction IS NOT NULL;

-- A statement can be reported several times, and in any order. The report that knows more wins.
CREATE FUNCTION qodstate_certainty(outcome text) RETURNS integer LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE outcome WHEN 'skipped' THEN 0 WHEN 'uncommitted' THEN 1 WHEN 'unknown' THEN 1 WHEN 'ok' THEN 3 ELSE 2 END
$$;
