"""Ours and the peers in turn, on the same data and cores: `python -m benchmarks`.

Install the peers with `make install-peers`. Each module here also runs by itself, with more
options. `scale`, `spark`, `models`, `experiment`, `first_run`, `nights`, `new_items`, `whole_run`,
`sasrec` and `width` run only so.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import SHAPES

BY_SHAPE = ("matfac", "ials", "top_n", "pipeline")
ONCE = ("fm", "torch_mf", "similar", "reading", "destinations", "overhead", "bots", "service")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=BY_SHAPE + ONCE, default=BY_SHAPE + ONCE)
parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["1m", "10m"])
parser.add_argument("--mf-train", type=Path, help="LIBMF's program; without it LIBMF is left out")
given = parser.parse_args()

for name in given.only:
    libmf = ["--mf-train", given.mf_train] if name == "matfac" and given.mf_train else []
    for shape in [["--shape", one] for one in given.shapes] if name in BY_SHAPE else [[]]:
        # In a process of its own, so that no peer's idle threads slow the next job.
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *shape, *libmf], check=True)
