"""Real engines for the exports to run on: SQLite, DuckDB, PostgreSQL and Chromium."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import psycopg
import pytest


def missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


@pytest.fixture(scope="session")
def postgres_port():
    """A server of our own on loopback, whose files go when the tests end."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = debian[-1] if debian else shutil.which("initdb")
    if not initdb:
        missing("PostgreSQL")
    # PostgreSQL refuses to run as root, and its user cannot enter pytest's own folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        if user:
            shutil.chown(folder, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def run(program, *args):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "culmen", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield port
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def run(self, query):
        """The names and rows of a statement's result."""
        cursor = self.connection.execute(query)
        if not cursor.description:
            return [], []
        return [column[0] for column in cursor.description], cursor.fetchall()

    def create(self, types, rows, table="birds"):
        """A table from a mapping of names to SQL types, and rows of Python values."""
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.run(f"CREATE TABLE {quoted(table)} ({columns})")
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join([f"({', '.join('?' * len(types))})"] * len(rows))
            cells = [cell for row in rows for cell in row]
            self.connection.execute(f"INSERT INTO {quoted(table)} VALUES {marks}", cells)

    def load(self, frame, table="birds"):
        kinds = {"Float64": "FLOAT8", "Int64": "BIGINT", "Boolean": "BOOLEAN", "String": "TEXT"}
        self.create({name: kinds[str(t)] for name, t in frame.schema.items()}, frame.rows(), table)


@pytest.fixture(params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "postgres":
        port = request.getfixturevalue("postgres_port")
        # Nothing is committed, so each test starts with no tables.
        connection = psycopg.connect(host="127.0.0.1", port=port, user="culmen", dbname="postgres")
    else:
        connection = (sqlite3 if request.param == "sqlite" else duckdb).connect(":memory:")
    yield Database(request.param, connection)
    connection.close()


@pytest.fixture(scope="module")
def page():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        missing("Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page()
        browser.close()
