"""Tenants on the shared server, whose rules each test sets as it needs."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from access.lake import Lake
from access.tenant import Tenant

NUMBERS = count()


@pytest.fixture(scope="session")
def loaded(qod):
    tenant = Tenant(qod)
    tenant.set_rules()
    tenant.as_superuser(
        "CREATE TABLE account (id INTEGER, owner VARCHAR, phone VARCHAR)",
        # One Parquet file for each thousand ids.
        *(
            f"INSERT INTO account SELECT i, ['alice', 'bob'][1 + i % 2], 'HIDDEN' || i FROM range({n}, {n + 1000}) r(i)"
            for n in range(0, 5000, 1000)
        ),
        "CREATE TABLE other AS SELECT 1 AS id",
    )
    return tenant


@pytest.fixture
def tenant(loaded):
    loaded.set_rules()
    return loaded


@pytest.fixture
def lake(qod):
    with contextlib.closing(Lake(qod, f"fresh{next(NUMBERS)}")) as lake:
        yield lake


@pytest.fixture
def threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool
