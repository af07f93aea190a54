"""DuckDB, without extensions. While converting, it spills what does not fit in a little memory."""

import tempfile
from collections.abc import Sequence

import duckdb

from gatecrash.data.spill import spill_folder

MEGABYTES = 96
MOST_MEGABYTES = 2**15


class Database:
    def __init__(self) -> None:
        folder = spill_folder()
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "temp_directory": tempfile.mkdtemp(dir=folder) if folder else "",
            }
        )
        self._connection.execute("SET enable_progress_bar = false")
        self._megabytes = MEGABYTES if folder else None
        if folder:
            # Each thread would hold a batch of every column.
            self._connection.execute(f"SET threads = 1; SET memory_limit = '{MEGABYTES}MB'")

    def execute(self, query: str, parameters: Sequence[object] = ()) -> duckdb.DuckDBPyConnection:
        """A batch of a wide table, or a page of a Parquet file, cannot be spilt. So the limit rises until one fits."""
        while True:
            try:
                return self._connection.execute(query, parameters)
            except duckdb.OutOfMemoryException as error:
                if self._megabytes is None or self._megabytes > MOST_MEGABYTES or "temp_directory_size" in str(error):
                    raise
                self._megabytes *= 2
                self._connection.execute(f"SET memory_limit = '{self._megabytes}MB'")
