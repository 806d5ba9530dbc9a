-- When a tenant was last disabled. A provider's token from before then is refused, even of someone who is no user yet.

ALTER TABLE qodstate_tenant ADD revoked_at timestamptz;

UPDATE qodstate_tenant SET revoked_at = now() WHERE settings @> '{"disabled": true}';
