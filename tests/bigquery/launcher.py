"""Starts local-bigquery, in its own environment and offline. Takes a folder, then the emulator's options.

It differs from the stock emulator in two ways. APPENDS(), which no emulator has, reads a log that the
tests keep beside each table. And metadata takes its time from the file `clock`, if there is one.
"""

import re
import sys
import sysconfig
from pathlib import Path

import duckdb

FOLDER = Path(sys.argv[1])
APPENDS = re.compile(r"APPENDS\(TABLE `([^`]+)`, (TIMESTAMP '[^']+'), (TIMESTAMP '[^']+')\)")
FROM_LOG = r"(SELECT * FROM `\1_log` WHERE _CHANGE_TIMESTAMP >= \2 AND _CHANGE_TIMESTAMP < \3)"
stock_connect = duckdb.connect


def connect_offline(*args, config=None, **kwargs):
    config = dict(config or {})
    # Given at connection time, it would make DuckDB download an extension.
    time_zone = config.pop("TimeZone", None)
    config |= {
        # The tables are tiny, and starting threads costs more than they save.
        "threads": 1,
        "autoinstall_known_extensions": False,
        "extension_directory": str(Path(sys.prefix) / "extensions"),
        "custom_extension_repository": str(FOLDER),
        "autoinstall_extension_repository": str(FOLDER),
    }
    connection = stock_connect(*args, config=config, **kwargs)
    if time_zone:
        connection.execute(f"SET GLOBAL TimeZone = '{time_zone}'")
    return connection


def main():
    duckdb.connect = connect_offline
    with connect_offline() as connection:
        for extension in Path(sysconfig.get_path("purelib")).glob("duckdb_extension_*/**/*.duckdb_extension"):
            connection.execute(f"INSTALL '{extension}'")

    from local_bigquery import cli
    from local_bigquery.catalog import metadata
    from local_bigquery.sql import script

    parse, now, clock = script.parse_script, metadata.now, FOLDER / "clock"
    script.parse_script = lambda sql: parse(APPENDS.sub(FROM_LOG, sql))
    metadata.now = lambda: clock.read_text() if clock.exists() else now()
    cli.main(sys.argv[2:])


if __name__ == "__main__":
    main()
