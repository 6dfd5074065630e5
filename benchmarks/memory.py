"""Peak memory and time per gigabyte as a CSV grows from 270 MB to 2.7 GB. Needs about 15 GB of disk.

dropscore makes no temporary files: what does not fit in memory goes to the store.
"""

import argparse

from benchmarks.files.cases import CASES
from benchmarks.speed import compare

_GROWTH = (1, 3.7, 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="a factor for the number of rows")
    scale = parser.parse_args().scale
    print(f"{'rows':>12}{'file MB':>9}{'prepare':>9}{'publish':>9}{'s per GB':>10}{'peak MB':>9}")
    for growth in _GROWTH:
        case = CASES["csv"].scaled(growth * scale)
        [trial] = compare(case, (), rounds=1)["dropscore"]
        size = case.source.stat().st_size
        print(
            f"{case.rows:12,}{size / 1e6:9,.0f}{trial.prepare:9.2f}{trial.publish:9.2f}"
            f"{trial.work / size * 1e9:10.1f}{trial.peak_mb:9,.0f}",
            flush=True,
        )
