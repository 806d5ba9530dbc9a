"""Runs dbt with the profile that the manual gives."""

import os
import subprocess
import sys
from pathlib import Path

import yaml

from flight.tenant import PASSWORD


def dbt(site, folder, project, *words, pool, **settings):
    """As alice, in `folder`. Those of the `project`'s files that are not there yet are written first."""
    target = {"type": "qod", "host": "localhost", "port": site.server.flight_port, "tls_skip_verify": True}
    target |= {"tenant": site.tenant, "pool": pool, "username": "alice", "password": PASSWORD}
    target |= {"database": "lake", "schema": "analytics", "threads": 2}
    files = {
        "profiles.yml": yaml.safe_dump({"shop": {"target": "test", "outputs": {"test": target}}}),
        "dbt_project.yml": yaml.safe_dump({"name": "shop", "profile": "shop", **settings}),
    }
    for name, text in (project | files).items():
        (folder / name).parent.mkdir(exist_ok=True)
        if name in files or not (folder / name).exists():
            (folder / name).write_text(text)
    command = [Path(sys.executable).with_name("dbt"), *words, "--no-version-check"]
    env = os.environ | {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
