"""Run each export in the program that it is meant for."""

import json
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import onnx
import onnxruntime
import polars as pl
from liblinear import liblinearutil

EPOCH = np.datetime64("1970-01-01")


def numbers_of(column):
    if column.dtype.is_temporal():
        return (column.to_numpy() - EPOCH) / np.timedelta64(1, "D")
    return column.cast(pl.Float64).to_numpy()


def run_sqlite(path, frame):
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in frame.columns)
    rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).iter_rows()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE data ({names})")
        database.executemany(f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})", rows)
        return [row[0] for row in database.execute(path.read_bytes().decode())]


def run_duckdb(path, frame):
    frame.write_parquet(path.with_suffix(".parquet"))
    with duckdb.connect(config={"threads": 1}) as database:
        database.read_parquet(str(path.with_suffix(".parquet"))).create("data")
        return [row[0] for row in database.execute(path.read_bytes().decode()).fetchall()]


def run_onnx(path, frame):
    onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    names = {key: json.loads(v) for key, v in session.get_modelmeta().custom_metadata_map.items()}
    feed = {}
    if names["X"]:
        feed["X"] = np.column_stack([numbers_of(frame[name]) for name in names["X"]])
    if names["text"]:
        feed["text"] = np.column_stack([frame[name].fill_null("") for name in names["text"]])
    return session.run(["label"], feed)[0].tolist()


def run_liblinear(path, frame):
    model = liblinearutil.load_model(str(path))
    rows = [dict(enumerate(row, start=1)) for row in frame.iter_rows()]
    return liblinearutil.predict([], rows, model, "-q")[0]


def run_json(path, frame):
    """A scorer written from the manual alone."""
    model = json.loads(path.read_text())
    if model["encoder"]:
        X = np.hstack([encoded(frame[column["name"]], column) for column in model["encoder"]])
    else:
        X = np.column_stack([numbers_of(frame[name]) for name in model["inputs"]])
    for step in model["steps"]:
        if step["step"] == "scale":
            X = (X - step["centre"]) / step["spread"]
        else:
            X = np.column_stack([X[:, factors].prod(axis=1) for factors in step["factors"]])
    scores = X @ np.transpose(model["coef"]) + model["intercept"]
    return [model["classes"][winner(row, model)] for row in scores]


def encoded(cells, column):
    if column["kind"] == "category":
        words = [(cell or "").strip().lower().replace("ς", "σ") for cell in cells]
        places = np.array([column["places"].get(word, -1) for word in words])
        return places[:, None] == np.arange(len(column["levels"]))
    values = numbers_of(cells)
    missing = np.isnan(values) | np.isin(values, column["na"])
    filled = (np.where(missing, column["median"], values) - column["centre"]) / column["spread"]
    return np.column_stack([filled, missing][: 1 + column["flagged"]])


def winner(scores, model):
    if model["rule"] == "threshold":
        return int(scores[0] >= model["threshold"])
    if model["rule"] == "largest":
        return scores.argmax()
    tallies = [[0, 0] for _ in model["classes"]]
    for score, (earlier, later) in zip(scores, model["pairs"], strict=True):
        tallies[later if score >= 0 else earlier][0] += 1
        tallies[later][1] += score
        tallies[earlier][1] -= score
    return tallies.index(max(tallies))


CONSUMERS = {
    "sqlite": ("sql", run_sqlite),
    "duckdb": ("sql", run_duckdb),
    "onnx": ("onnx", run_onnx),
    "json": ("json", run_json),
    "liblinear": ("liblinear", run_liblinear),
}
