"""Tables as files."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from macbench_aggregator.exports import formats


def test_parquet_that_is_streamed_in_batches_reads_back_whole():
    table = pa.table({"number": range(1000), "name": [f"row {n}" for n in range(1000)]})
    chunks = list(formats.stream(table.schema, table.to_batches(100), "parquet"))
    assert max(map(len, chunks)) < sum(map(len, chunks)) / 4
    assert pq.read_table(io.BytesIO(b"".join(chunks))) == table
