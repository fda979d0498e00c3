"""Write tests/fixtures/tables: invented tables, as pandas, polars and NumPy save them."""

import base64
import datetime
import decimal
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyarrow.parquet.encryption as pe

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


def write_times() -> None:
    """Times, UUIDs and bytes, and timestamps as Spark stores them."""
    moment, midnight = datetime.datetime(2024, 2, 29, 12, 30, 15), datetime.datetime(9999, 12, 31)
    zoned = pd.to_datetime(["2024-02-29 12:30:15", "2024-03-01 01:00:00"]).tz_localize("CET")
    table = {
        "zoned": pa.array(zoned),
        "clock": [datetime.time(12, 30, 15, 250_000), datetime.time()],
        "uuid": pa.array([uuid.UUID(bytes=bytes(range(16))).bytes, None], pa.uuid()),
        "raw": [b"text", b"\xff\x00"],
    }
    pq.write_table(pa.table(table), FOLDER / "times.parquet")
    old = pa.table({"until": [midnight, moment]})
    pq.write_table(old, FOLDER / "int96.parquet", use_deprecated_int96_timestamps=True)


class OpenKeys(pe.KmsClient):
    """Keys that protect nothing: the files only need to be encrypted."""

    def wrap_key(self, key: bytes, master_key_identifier: str) -> bytes:
        return base64.b64encode(key)


def write_faulty() -> None:
    """Checksums, encryption, and two files whose Thrift structures are then edited."""
    table = pa.table({"pay": [1.5, 2.5, 1.5], "job": ["baker", "clerk", "baker"]})
    plain = {"compression": "none", "write_statistics": False, "store_schema": False}
    path = FOLDER / "checksummed.parquet"
    pq.write_table(table, path, write_page_checksum=True, **plain)
    whole, first = path.read_bytes(), pq.read_metadata(path).row_group(0).column(0)

    # Fields 9 and 11, as zigzag numbers: the dictionary's offset moves to the first, and 0 follows.
    offsets = bytes([0x26, 2 * first.data_page_offset, 0x26, 2 * first.dictionary_page_offset])
    assert whole.count(offsets) == 1
    zero = whole.replace(offsets, bytes([0x26, 2 * first.dictionary_page_offset, 0x26, 0]))
    (FOLDER / "zero-offset.parquet").write_bytes(zero)

    # The first dictionary's header claims 2**31 - 1 values, and its page gives up the four bytes.
    path = FOLDER / "huge-dictionary.parquet"
    pq.write_table(table, path, **plain)
    whole, start = path.read_bytes(), bytes.fromhex("150415201520 4c1504")
    assert whole[4:].startswith(start)
    edited = bytes.fromhex("150415181518 4c15feffffff0f") + whole[13:19] + whole[23:]
    path.write_bytes(whole[:4] + edited)

    for name, plaintext_footer in [("encrypted", False), ("encrypted-columns", True)]:
        keys = pe.EncryptionConfiguration(
            "footer", column_keys={"column": ["pay"]}, plaintext_footer=plaintext_footer
        )
        factory = pe.CryptoFactory(lambda _: OpenKeys())
        properties = factory.file_encryption_properties(pe.KmsConnectionConfig(), keys)
        pq.write_table(table, FOLDER / f"{name}.parquet", encryption_properties=properties)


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
    write_times()
    write_faulty()
    write_arrays(rng)


if __name__ == "__main__":
    main()
