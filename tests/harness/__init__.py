"""Real servers and clients for the tests and the benchmark. The fixtures built on them are in conftest.py."""

from .dist import DIST, DUCKDB, EXTENSIONS, QOD, ROOT, qod_command, stock_duckdb
from .s3 import S3
from .server import ADMIN_PASSWORD, Server, timeouts
from .waiting import free_port, wait_until, wait_until_busy

__all__ = [
    "ADMIN_PASSWORD",
    "DIST",
    "DUCKDB",
    "EXTENSIONS",
    "QOD",
    "ROOT",
    "S3",
    "Server",
    "free_port",
    "qod_command",
    "stock_duckdb",
    "timeouts",
    "wait_until",
    "wait_until_busy",
]
