"""The runtimes that an export is for. Each gives a frame's outputs, with None or NaN for none."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def is_numeric(column):
    return pd.api.types.is_numeric_dtype(column)


@contextlib.contextmanager
def postgres():
    """A server of its own, on a socket in a temporary folder. It refuses to run as root."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs, user = Path(found).resolve().parent, "nobody" if os.geteuid() == 0 else None
    # Another user must reach the folder, and a socket's path must be short.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            words = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(words, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run("pg_ctl", "-o", f"-k {folder} -h '' -F", "-l", f"{folder}/log", "-w", "start")
        try:
            with psycopg.connect(host=folder, user="test", dbname="postgres") as connection:
                connection.autocommit = True
                yield connection
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


def in_onnx(path, frame):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    feed = {}
    for one in session.get_inputs():
        column = frame[one.name]
        if one.type == "tensor(double)":
            feed[one.name] = np.array(column.tolist(), float)
        else:
            feed[one.name] = np.array(["" if pd.isna(x) else str(x) for x in column], object)
    found = dict(zip([o.name for o in session.get_outputs()], session.run(None, feed), strict=True))
    if "point" in found:
        return pd.DataFrame(found["point"]).add_prefix("z")
    return pd.DataFrame(found).replace({"code": {-1: np.nan}, "prediction": {"": None}})


def in_database(connection, path, frame, table="data"):
    """The query must keep the column `row`, which this adds."""
    frame = frame.assign(row=range(len(frame)))
    kinds = [("DOUBLE PRECISION" if is_numeric(frame[name]) else "TEXT") for name in frame]
    columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in zip(frame, kinds, strict=True))
    connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
    connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    if isinstance(connection, sqlite3.Connection):
        marks = ", ".join("?" * frame.shape[1])
        connection.executemany(f"INSERT INTO {quoted(table)} VALUES ({marks})", rows)
    elif isinstance(connection, psycopg.Connection):
        with connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    else:
        connection.from_df(frame).insert_into(quoted(table))
    result = connection.execute(Path(path).read_text())
    names = [column[0] for column in result.description]
    found = pd.DataFrame(result.fetchall(), columns=names)
    return found.sort_values("row").drop(columns="row").reset_index(drop=True)


def everywhere(model, frame, folder, server, table="data"):
    """By runtime, what an export of the estimator gives."""
    model.export(folder / "m.onnx")
    model.export(folder / "m.sql", table=table, keep="row")
    databases = {"sqlite": sqlite3.connect(":memory:"), "duckdb": duckdb.connect(), "pg": server}
    found = {n: in_database(own, folder / "m.sql", frame, table) for n, own in databases.items()}
    return found | {"onnx": in_onnx(folder / "m.onnx", frame)}
