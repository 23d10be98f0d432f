"""Stands in for an agent: it writes to the database that it is given."""

import os
import sqlite3
from contextlib import closing

with closing(sqlite3.connect(os.environ["DATABASE_PATH"])) as database, database:
    database.execute("INSERT INTO visits DEFAULT VALUES")
    [visits] = database.execute("SELECT count(*) FROM visits").fetchone()
print(f"visit {visits} to branch {os.environ['DATABASE_BRANCH']}")
