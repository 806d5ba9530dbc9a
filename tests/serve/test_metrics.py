"""The Grafana dashboard and the manual's table, against what a server really exports."""

import json
import re
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from flight.raw import Raw
from flight.tenant import ENDLESS
from harness import ADMIN_PASSWORD, ROOT, wait_until, wait_until_busy

TENANT = {"name": "watched", "tenantDbs": [{"name": "db"}], "pools": [{"name": "p", "tenantDb": "db"}]}
DASHBOARD = json.loads((ROOT / "deploy/grafana/qod.json").read_text())
QUERIES = [
    *((target["expr"], target.get("legendFormat", "")) for panel in DASHBOARD["panels"] for target in panel["targets"]),
    *((variable["query"], "") for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"),
]


@pytest.fixture(scope="module")
def exported(serve_module):
    """Each metric's labels, once the server has done all that it counts."""
    server = serve_module(manifest={"tenants": [TENANT]})
    server.api("POST", "/api/tenants/watched/databases/db/upkeep").raise_for_status()

    def running():
        return [statement for statement in server.api("GET", "/api/statements").json()["items"] if statement["node"]]

    def scrape():
        return server.api("GET", "/metrics").text

    # ADBC would prepare the query first, and that too is listed as a running statement.
    client = Raw(server, tenant="watched", pool="p", superuser="true").handshake("admin", ADMIN_PASSWORD)
    with ThreadPoolExecutor() as threads:
        threads.submit(client.info, ENDLESS)
        try:
            wait_until(running)
            wait_until_busy(*server.nodes()).kill()
            wait_until(lambda: "qod_statement_retries_total" in scrape(), "the read to be tried again")
        finally:
            client.action("CloseSession")
    server.sql("watched", "p", "SELECT 1")
    assert "\nqod_node_failures_total 1\n" in scrape()

    labels = defaultdict(set)
    for name, pairs in re.findall(r"^(qod_\w+)(\{.*\})? ", scrape(), re.MULTILINE):
        labels[name].update(re.findall(r'(\w+)="', pairs))
    return dict(labels)


def test_the_dashboard_asks_only_for_metrics_and_labels_that_are_exported(exported):
    assert QUERIES
    for query, legend in QUERIES:
        groups = re.findall(r"by \((.*?)\)", query) + re.findall(r"^label_values\(.*, (\w+)\)$", query)
        grouped = {label for group in groups for label in group.split(", ")}
        assert set(re.findall(r"\{\{(\w+)\}\}", legend)) <= grouped, query
        selectors = re.findall(r"(qod_\w+)(\{.*?\})?", query)
        assert selectors, query
        for metric, matchers in selectors:
            assert metric in exported, query
            assert grouped | set(re.findall(r"(\w+)[=!]", matchers)) <= exported[metric], query


def test_the_manual_gives_each_metrics_labels(exported):
    rows = re.findall(r"^\| `(qod_\w+)` \|(.*?)\|", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert rows
    for metric, labels in rows:
        assert exported.get(metric, exported.get(f"{metric}_count")) == set(re.findall(r"`(\w+)`", labels)), metric
