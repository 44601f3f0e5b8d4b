"""A default run with and without one enormous user: `python -m benchmarks.bots --help`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import command
from benchmarks.harness import SHAPES, Comparison, show
from recsys.data.generate import planted

_MOST_SLOWING = 1.25


def compare(size: int = 200_000) -> Comparison:
    """On the data's last day the bot rates half of the items, and many that nobody else has."""
    people = planted(*SHAPES["100k"]).ratings.to_table().drop_columns("count").to_pandas()
    known = people["item"].unique()[::2]
    bot = pd.DataFrame(
        {"user": "bot", "item": [*known, *map("only-{}".format, range(size))][:size]}
    )
    bot["rating"] = np.random.default_rng(0).choice(people["rating"], size)
    bot["timestamp"] = people["timestamp"].max() - np.arange(size) // 3
    with tempfile.TemporaryDirectory() as folder:

        def run(rows: pd.DataFrame, name: str) -> command.Finished:
            rows.to_csv(source := Path(folder, f"{name}.csv"), index=False)
            flags = "--json", "--workspace", Path(folder, name)
            return command.run(command.RECSYS, "run", source, *flags)

        runs = run(pd.concat([people, bot]), "with"), run(people, "without")
    quality = (
        done.outcome["metrics"][done.outcome["ranker"]]["test"]["ndcg"]["value"] for done in runs
    )
    job, accuracy = f"default run, a bot of {size:,}", "nDCG@10 {:.3f} / {:.3f}".format(*quality)
    return Comparison(job, "no bot", runs[0].seconds, runs[1].seconds, 1 / _MOST_SLOWING, accuracy)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=200_000)
    show([compare(parser.parse_args().size)])
