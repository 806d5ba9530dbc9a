"""What clients were told, and the checks of it against what the databases hold in the end."""

import contextlib
import itertools
import re
import time
from collections import Counter, namedtuple

# Every value that no client of the test may see holds this.
MARKER = "HIDDEN"
# Longer than any fault, and than the minute after which qod gives up on a silent manager.
HANG_SECONDS = 120

DONE, REFUSED, UNKNOWN = "acknowledged", "refused", "unknown"

# Every error that a fault may cause, and what it promises of a write. The first that fits counts.
PROMISES = [
    (UNKNOWN, "outcome unknown|may or may not|partly committed"),
    # DuckLake's, when it loses Postgres while it reads inlined rows.
    (UNKNOWN, "DuckDB failed with an internal error"),
    (REFUSED, "object store is away"),
    # The client's own words for a server that is gone.
    (UNKNOWN, "error reading from server|connection error|connection reset|broken pipe|error for HTTP POST"),
    (UNKNOWN, "Connection refused|Connection aborted|transport is closing"),
    (REFUSED, "rolled back|changed nothing|Transaction conflict"),
    (REFUSED, "try again|no manager|control store did not answer|has no node ready|session has expired"),
]

Write = namedtuple("Write", "database table id rows")


class History:
    def __init__(self):
        self.ids = itertools.count(1)
        self.outcomes, self.errors, self.violations = {}, Counter(), []
        self.under_way, self.succeeded_at, self.longest = {}, {}, 0.0

    def write(self, database, table, rows=1):
        return Write(database, table, next(self.ids), rows)

    @contextlib.contextmanager
    def call(self, client, errors, *writes):
        """Times one exchange with qod, and notes how its writes ended. `errors` are those of its driver."""
        started = self.under_way[client] = time.monotonic()
        self.outcomes |= dict.fromkeys(writes, UNKNOWN)
        try:
            yield
        except errors as error:
            self.outcomes |= dict.fromkeys(writes, self.promise(str(error)))
            raise
        else:
            self.outcomes |= dict.fromkeys(writes, DONE)
            self.succeeded_at[client] = started
        finally:
            self.longest = max(self.longest, time.monotonic() - self.under_way.pop(client))

    def promise(self, message):
        self.look_at(message)
        for outcome, signs in PROMISES:
            if sign := re.search(signs, message):
                self.errors[sign[0]] += 1
                return outcome
        self.violations.append(f"unclear error: {message}")
        return UNKNOWN

    def look_at(self, seen):
        self.expect(MARKER not in str(seen), f"leak: {str(seen)[:300]}")
        return seen

    def expect(self, holds, violation):
        if not holds:
            self.violations.append(violation)

    def acknowledged(self, database, table):
        writes = [write for write, outcome in self.outcomes.copy().items() if outcome == DONE]
        return [write for write in writes if (write.database, write.table) == (database, table)]

    def hangs(self):
        waited = {client: time.monotonic() - since for client, since in self.under_way.copy().items()}
        return [f"hang: {client}, {seconds:.0f} s" for client, seconds in waited.items() if seconds > HANG_SECONDS]

    def compare(self, database, table, stored):
        """`stored` has the number of rows of each write's id."""
        stored, found = dict(stored), []
        for write, outcome in self.outcomes.items():
            if (write.database, write.table) != (database, table):
                continue
            rows = stored.pop(write.id, 0)
            if rows > write.rows:
                found.append(f"doubled: {write} has {rows} rows")
            elif 0 < rows < write.rows:
                found.append(f"torn: {write} has {rows} rows")
            elif outcome == DONE and not rows:
                found.append(f"lost: {write}")
            elif outcome == REFUSED and rows:
                found.append(f"refused but stored: {write}")
        return found + [f"never sent: {database}.{table} {id}" for id in stored]
