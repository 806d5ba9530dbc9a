"""schemathesis against the OpenAPI document: no server error, and no reply that the document does not describe.

FUZZ_EXAMPLES sets how many requests each operation gets.
"""

import collections
import itertools
import os

import hypothesis
import pytest
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi import checks
from werkzeug.exceptions import NotFound

from manager.rest import NAMES, Rest, Tenant, on, web_server

pytestmark = pytest.mark.slow

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
SETTINGS = hypothesis.settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "8")),
    derandomize=True,
    database=None,
    deadline=None,
    phases=[hypothesis.Phase.generate],
    suppress_health_check=list(hypothesis.HealthCheck),
)


@pytest.fixture
def nowhere():
    with web_server(NotFound()) as url:
        yield url


def confine(value, folder, url):
    """A superuser may name any host or folder, so each generated one is replaced with one of the test's own."""
    if isinstance(value, list):
        return [confine(item, folder, url) for item in value]
    if not isinstance(value, dict):
        return value
    value = {key: confine(item, folder, url) for key, item in value.items()}
    pinned = {
        "objectStore": {"endpoint": url},
        "authConfig": {"issuer": url, "jwksUrl": None},
        "postgres": {"host": "127.0.0.1", "port": int(url.rsplit(":", 1)[1])},
        "sqlite": {"path": f"{folder}/feed.sqlite"},
    }
    value |= {key: value[key] | pin for key, pin in pinned.items() if isinstance(value.get(key), dict)}
    # Nor may it start nodes by the hundred.
    fixed = {"dataPath": None, "fileRoots": [], "roleDistribution": {}}
    value |= {key: pin for key, pin in fixed.items() if key in value}
    return value | {"suspended": True} if "tenantDb" in value and "alias" not in value else value


def aim(case, tenant, turn):
    """Random names find nothing, so two requests in three name what exists and reach the handler's depths."""
    parameters, body = case.path_parameters or {}, case.body
    if turn % 3 == 0:
        return
    for precondition in "If-Match", "If-None-Match":
        case.headers.pop(precondition, None)
    last = case.path.rsplit("/", 1)[1].strip("{}")
    real = {name: value for name, value in {**NAMES, "tenant": tenant}.items() if name in parameters}
    parameters.update({name: value for name, value in real.items() if (case.method, name) != ("DELETE", last)})
    if isinstance(body, dict) and "tenantDb" in body:
        body["tenantDb"] = "sales"
    if isinstance(body, dict) and case.path.endswith("trials"):
        body["username"] = "alice"
    if isinstance(body, dict) and case.method == "PUT" and last in real and last != "tenant":
        body.update({key: real[last] for key in ("name", "alias", "username") if key in body})
    if case.query:
        case.query.pop("tenant", None)


def test_the_api_keeps_to_its_document(serve, tmp_path, nowhere):
    server = serve()
    tenant = Tenant(server, nodes=1)
    tenant.sql("CREATE TABLE customer (id INT, phone TEXT)")
    tenant.root.patch("pools/bi", {"suspended": True})
    tenant.root.post(
        "sources", {"alias": "feed", "tenantDb": "sales", "disabled": True, "sqlite": {"path": f"{tmp_path}/f"}}
    )
    tenant.root.post("roles/analyst/row-policies", on("customer", predicateSql="id > 0"))
    token = Rest(server).post("/api/me/tokens", {"name": "fuzz"})["token"]
    schema = schemathesis.openapi.from_url(f"{server.url}/api/openapi.json")
    statuses, turns = collections.Counter(), itertools.count()

    def try_case(case):
        aim(case, tenant.name, next(turns))
        case.body = confine(case.body, tmp_path, nowhere)
        case.headers.pop("Authorization", None)
        reply = case.call(headers={"Authorization": f"Bearer {token}"}, allow_redirects=False, timeout=120)
        statuses[reply.status_code] += 1
        # 503 is how /ready says no.
        case.validate_response(reply, checks=CHECKS[case.path == "/ready" :])

    for result in schema.get_all_operations():
        operation = result.ok()
        strategy = operation.as_strategy()
        if operation.body or operation.query:
            strategy |= operation.as_strategy(schemathesis.GenerationMode.NEGATIVE)
        SETTINGS(hypothesis.given(strategy)(try_case))()

    print(sorted(statuses.items()))
    assert min(statuses[200], statuses[400]) > 50, statuses
    assert statuses[201] > 5, statuses
