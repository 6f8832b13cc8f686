"""The peak memory of `league score`, as a multiple of the file's size.

    python -m benchmarks.score_file [LAYOUT ...] [--mb 40]

Each file has made-up trades over ten years, in a block that repeats.
The whole process is measured, the interpreter and numpy included.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

DAYS = 3650
# The start, one trade, the end, and the command's options.
LAYOUTS = {
    "csv": ("opened_at,closed_at,r\n", "{opened:%F %T},{closed:%F %T},{r}\n", "", []),
    "wide": ("opened_at,closed_at,r,why\n", "{opened:%F %T},{closed:%F %T},{r}," + "Trend is up. " * 20 + "\n", "", []),
    "shortest": ("closed_at,r\n", "{closed:%F},{r:.0f}\n", "", []),
    "json": ("[", '{{"closed_at":"{closed:%F}","r":{r}}},', '{"closed_at":"2020-01-01","r":1,"why":"😀"}]', []),
    "fills": (
        "time,coin,dir,px,sz,ntl,fee,closedPnl\n",
        "{opened:%m/%d/%Y - %T},C{coin},Open Long,1,1,1,0,0\n{closed:%m/%d/%Y - %T},C{coin},Close Long,1,1,1,0,{r}\n",
        "",
        ["--risk", "1"],
    ),
}


def write(path: Path, layout: str, size: int) -> None:
    start, trade, end, _ = LAYOUTS[layout]
    chance, first = random.Random(1), datetime(2016, 1, 1, tzinfo=UTC)
    block = ""
    for _ in range(min(size // 400, 30_000)):
        opened = first + timedelta(seconds=chance.randrange(DAYS * 86_400))
        r, coin = round(chance.gauss(0, 1), 2), chance.randrange(10_000)
        block += trade.format(opened=opened, closed=opened + timedelta(minutes=5), r=r, coin=coin)
    with path.open("w", encoding="utf-8") as file:
        file.writelines([start, *[block] * (size // len(block)), end])


def measure(path: Path, layout: str) -> tuple[float, float]:
    """Peak megabytes and processor seconds."""
    command = [sys.executable, "-m", "app.cli", "score", str(path), "--json", *LAYOUTS[layout][3]]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"league score failed on the {layout} file.")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", nargs="*", help=f"any of {', '.join(LAYOUTS)}; by default all")
    parser.add_argument("--mb", type=int, default=40)
    options = parser.parse_args()
    if unknown := set(options.layouts) - LAYOUTS.keys():
        parser.error(f"there is no layout {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trades"
        write(path, "csv", 2000)
        print(f"A file of 2 KB: {measure(path, 'csv')[0]:.0f} MB")
        for layout in options.layouts or LAYOUTS:
            write(path, layout, options.mb * 10**6)
            peak_mb, seconds = measure(path, layout)
            size_mb = path.stat().st_size / 1e6
            print(f"{layout}, {size_mb:.0f} MB: {peak_mb:.0f} MB, {peak_mb / size_mb:.1f} times, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
