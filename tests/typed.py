"""Generated graphs with several relations, with attributes on their edges, or in a database."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd

from sgrl_dgl import SGRL


def quick(**options):
    return SGRL(**{"hidden_dim": 128, "epochs": 3} | options)


def papers(count=300, seed=0):
    """A paper's class shows only in its one venue. Its 20 terms and its authors are random."""
    rng = np.random.default_rng(seed)
    paper = np.arange(count)
    labels = paper % 3

    def random(kind, each, size):
        ends = rng.integers(size, size=each * count)
        return pd.DataFrame({"paper": paper.repeat(each), kind: ends})

    edges = {
        ("paper", "term"): random("term", 20, 200),
        ("paper", "by", "author"): random("author", 3, 150),
        ("paper", "venue"): pd.DataFrame(
            {"paper": paper, "venue": 4 * labels + rng.integers(4, size=count)}
        ),
    }
    return edges, pd.Series(labels, name="area")


def ratings(count=200, seed=0):
    """Random edges, on which every fifth account is rated negatively. Return those accounts too."""
    rng = np.random.default_rng(seed)
    source, target = rng.integers(count, size=(2, 10 * count))
    is_fraud = np.arange(count) % 5 == 0
    edges = pd.DataFrame(
        {
            "source": source,
            "target": target,
            "rating": rng.integers(1, 10, len(source)) * np.where(is_fraud[target], -1, 1),
            "channel": rng.choice(["web", "app", "phone"], len(source)),
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 360, len(source)), "D"),
        }
    )
    return edges.astype({"day": str}), pd.Series(is_fraud.astype(int), name="fraud")


SHOP = """
CREATE TABLE Genre (Id INTEGER PRIMARY KEY, Name TEXT);
CREATE TABLE Album (Id INTEGER PRIMARY KEY);
CREATE TABLE Track (Id INTEGER PRIMARY KEY, Album REFERENCES album, GenreId REFERENCES Genre(ID),
                    Seconds REAL, Cover BLOB);
CREATE TABLE Customer (Email TEXT PRIMARY KEY, LastLogin TEXT) WITHOUT ROWID;
CREATE TABLE Invoice (Id INTEGER PRIMARY KEY, Email REFERENCES Customer, InvoiceDate TEXT);
CREATE TABLE Line (Id INTEGER PRIMARY KEY, Invoice REFERENCES Invoice, Track REFERENCES Track,
                   Price REAL);
CREATE TABLE Settings (Name TEXT, Value TEXT);
"""


def shop(path, then=""):
    """Write a database in which albums and customers keep to one of three genres."""
    rng = np.random.default_rng(0)
    rows = {
        "Genre": [(i, name) for i, name in enumerate(["rock", "jazz", "folk"])],
        "Album": [(i,) for i in range(15)],
        "Track": [(i, i % 15, i % 3, rng.uniform(100, 400), b"png") for i in range(120)],
        "Customer": [(f"c{i}@example.org", f"2024-{1 + i % 12:02}-01") for i in range(30)],
        "Invoice": [(i, f"c{i % 30}@example.org", f"2024-{1 + i // 8:02}-15") for i in range(90)],
        "Line": [
            (i, i % 90, 3 * int(rng.integers(40)) + i % 3, rng.uniform(1, 2)) for i in range(360)
        ],
    }
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.executescript(SHOP)
        for table, values in rows.items():
            marks = ", ".join("?" * len(values[0]))
            connection.executemany(f"INSERT INTO {table} VALUES ({marks})", values)
        connection.executescript(then)
    return path
