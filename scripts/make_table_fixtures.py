"""Write tests/fixtures/tables: invented tables, as pandas, polars and NumPy save them."""

import datetime
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "tables"
ROWS = 40


def write_mixed(rng: np.random.Generator) -> None:
    """One table of every common column type, with gaps, in CSV and in Parquet."""
    frame = pd.DataFrame(
        {
            "age": rng.integers(18, 80, ROWS),
            "balance": rng.normal(0, 1000, ROWS),
            "ratio": rng.random(ROWS).astype(np.float32),
            "children": pd.array(rng.integers(0, 4, ROWS), dtype="Int8"),
            "city": pd.Categorical(rng.choice(["Zürich", "Lyon", "Graz"], ROWS)),
            "job": rng.choice(["clerk", "baker", "smith, retired"], ROWS),
            "owner": rng.random(ROWS) < 0.5,
        }
    )
    for column in ["balance", "children", "city", "job"]:
        frame.loc[rng.choice(ROWS, 4, replace=False), column] = None
    frame.to_csv(FOLDER / "mixed.csv", index=False, lineterminator="\n")
    frame.to_parquet(FOLDER / "pandas-snappy.parquet", row_group_size=16)
    frame.set_axis(rng.permutation(ROWS)).to_parquet(
        FOLDER / "pandas-indexed-gzip.parquet",
        compression="gzip",
        data_page_version="2.0",
    )
    polars_frame = pl.from_pandas(frame)
    polars_frame.write_parquet(FOLDER / "polars-zstd.parquet", row_group_size=16)
    polars_frame.write_parquet(FOLDER / "polars-lz4.parquet", compression="lz4")


def write_types() -> None:
    """Parquet types that are stored as something other than what they mean."""
    table = pa.table(
        {
            "price": [decimal.Decimal("-12.50"), decimal.Decimal("0.07")],
            "id": pa.array([2**64 - 1, 2**53 + 1], pa.uint64()),
            "day": [datetime.date(2024, 2, 29), datetime.date(1969, 12, 31)],
            "moment": pa.array([1_709_209_815_250, None], pa.timestamp("ms")),
            "tags": [["a", "b"], []],
            "nothing": [None, None],
        }
    )
    pq.write_table(table, FOLDER / "types.parquet")


def write_arrays(rng: np.random.Generator) -> None:
    """One matrix in each order and width, and arrays that are not tables."""
    matrix = rng.normal(0, 10, (12, 3)).round(3)
    matrix[4, 1] = np.nan
    pd.DataFrame(matrix, columns=["c1", "c2", "c3"]).to_csv(
        FOLDER / "matrix.csv", index=False, lineterminator="\n"
    )
    for order, arrange in [("c", np.ascontiguousarray), ("fortran", np.asfortranarray)]:
        np.save(FOLDER / f"{order}-f64.npy", arrange(matrix))
        np.save(FOLDER / f"{order}-f32.npy", arrange(matrix.astype(np.float32)))
    np.save(FOLDER / "big-endian.npy", matrix.astype(">f8"))
    triplets = np.array([[0, 1, 2], [3, 2, 0]])
    np.save(FOLDER / "triplets.npy", triplets.astype(np.int32))
    pd.DataFrame(triplets, columns=["a", "b", "c"]).to_parquet(FOLDER / "triplets.parquet")
    np.save(FOLDER / "names.npy", np.array([["fig", "lime", "açaí"]]))
    np.save(FOLDER / "cube.npy", np.zeros((2, 2, 2)))
    np.save(FOLDER / "complex.npy", np.zeros((2, 2), complex))


def main() -> None:
    """Write every fixture."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    write_mixed(rng)
    write_types()
    write_arrays(rng)


if __name__ == "__main__":
    main()
