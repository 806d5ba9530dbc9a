"""Free ports, and waiting on a condition."""

import os
import random
import socket
import time
from collections.abc import Callable
from typing import TypeVar

import psutil

T = TypeVar("T")

_handed_out: set[int] = set()


def _own_ports() -> range:
    """A port is free only until its server starts, so each pytest-xdist worker draws from a range of its own."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))
    size = 22_000 // workers
    # A worker that replaces a crashed one gets a higher number.
    first = 10_000 + worker % workers * size
    return range(first, first + size)


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return port not in _handed_out


def free_port(count: int = 1) -> int:
    """The first of `count` free ports in a row, below the range that outgoing connections draw from."""
    while True:
        first = random.SystemRandom().choice(_own_ports()[:-count])
        ports = range(first, first + count)
        if all(map(_is_free, ports)):
            _handed_out.update(ports)
            return first


def wait_until(
    condition: Callable[[], T | None],
    what: str = "the condition",
    timeout: float = 120,
    ignoring: type[Exception] | tuple[type[Exception], ...] = (),
) -> T:
    """Returns the first true value of `condition`. An exception listed in `ignoring` means "not yet"."""
    deadline, pause = time.monotonic() + timeout, 0.02
    while True:
        last: object
        try:
            if last := (value := condition()):
                assert value is not None
                return value
        except ignoring as error:
            last = error
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}; last saw {last!r}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)


def wait_until_busy(*nodes: psutil.Process) -> psutil.Process:
    """The first node that works. A statement is listed with its node before it is sent there, so that tells less."""
    before = {node: node.cpu_times().user for node in nodes}
    return wait_until(
        lambda: next((node for node in nodes if node.cpu_times().user > before[node] + 0.5), None), "a node to work"
    )
