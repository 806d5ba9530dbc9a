-- Disabling a user ends their sessions for good, and a restart does not bring a leaver back.

ALTER TABLE qodstate_user
    -- Takes the place of the tenant's provider_id for this user, once their sessions have been ended.
    ADD provider_id uuid,
    -- When they or their tenant were last disabled. A provider's token from before then is refused.
    ADD revoked_at timestamptz;
CREATE INDEX ON qodstate_user (tenant_id, subject);

WITH disabled AS (
    UPDATE qodstate_user u SET password_id = gen_random_uuid(), provider_id = gen_random_uuid(), revoked_at = now()
    FROM qodstate_tenant t
    WHERE t.id = u.tenant_id AND (u.settings @> '{"enabled": false}' OR t.settings @> '{"disabled": true}')
    RETURNING u.id
)
DELETE FROM qodstate_token WHERE user_id IN (SELECT id FROM disabled);

-- What the start-up manifest last said of each user's sign-in, as keyed digests. A row outlives its user.
CREATE TABLE qodstate_start_up_user (
    tenant_id uuid NOT NULL REFERENCES qodstate_tenant ON DELETE CASCADE,
    name text COLLATE "C" NOT NULL,
    digests bytea[] NOT NULL,
    PRIMARY KEY (tenant_id, name)
);
