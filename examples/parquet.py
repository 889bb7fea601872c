"""Fits a logistic regression to a Parquet file, reading it a batch at a time.

python examples/parquet.py    # needs pyarrow and formulaic
"""

import tempfile
from pathlib import Path

import lmfast
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def write_orders(path: Path) -> None:
    """A million invented orders, of which dearer ones and those by post come back more often."""
    rng, rows = np.random.default_rng(0), 1_000_000
    price, channel = rng.lognormal(3, 1, rows), rng.choice(["app", "post", "shop"], rows)
    odds = -3 + 0.4 * np.log(price) + 0.7 * (channel == "post")
    returned = odds + rng.logistic(size=rows) > 0
    columns = {"price": price, "channel": channel, "customer": rng.integers(0, 5_000, rows)}
    pq.write_table(pa.table(columns | {"returned": returned}), path, row_group_size=100_000)


with tempfile.TemporaryDirectory() as folder:
    write_orders(orders := Path(folder, "orders.parquet"))
    batches = lmfast.Chunks(lambda: pq.ParquetFile(orders).iter_batches(100_000))
    print(
        lmfast.logistic("returned ~ np.log(price) + channel", batches, cluster="customer").summary()
    )
