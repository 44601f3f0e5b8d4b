"""Converting reviews and CSV to de-duplicated Parquet, beside ISA-L, Polars and pandas.

python -m benchmarks.reading [--reviews 2000000] [--keep FOLDER] [--only gzip|csv|literals]

With `--ratings reviews_X.json.gz`, a file of Amazon's 2014 or 2018 reviews takes the place of the
generated ones. If it is too short, it is repeated with fresh ids.
"""

import argparse
import ast
import gzip
import json
import tempfile
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow.csv
from isal import igzip

import recsys
from benchmarks.harness import Comparison, best_time, show
from recsys.core.atomic import replacing
from recsys.data.generate import planted
from recsys.data.interactions import Interactions
from recsys.data.vocabulary import Vocabulary
from recsys.reading.formats.streams import unpacked
from recsys.reading.writing import write_ratings
from recsys.sources.demo import write_reviews

LITERAL_LINES = 50_000
_ID_KEYS = b'"reviewerID": "', b'"asin": "'


def generate(folder: Path, size: int) -> None:
    """About 900 bytes a review and 9 reviews a user, as in Amazon's 5-core files."""
    random = np.random.default_rng(0)
    data = planted(size // 9, size // 24, size).ratings
    users, items = (
        amazon_ids(random, data.n_users, "A", 13),
        amazon_ids(random, data.n_items, "B0", 8),
    )
    data = Interactions.from_sorted(users, items, data.user, data.item, data.rating, time=data.time)

    letters = np.array(list("eeeeetttaaaoooiiinnnsshhrrddllcumwfgypbvk"))
    words = [
        "".join(random.choice(letters, 2 + int(np.log2(rank + 2) / 2))) for rank in range(9000)
    ]
    words[40], words[200] = "didn't", '"great"'
    often = 1 / np.arange(2, len(words) + 2) ** 1.15
    prose = " ".join(random.choice(words, 4_000_000, p=often / often.sum()))
    lengths = random.lognormal(6.15, 0.9, 50_000).astype(int)
    starts = random.integers(len(prose) - lengths.max(), size=len(lengths))
    texts = np.array([prose[at : at + n] for at, n in zip(starts, lengths, strict=True)], object)
    write_reviews(folder / "reviews.json.gz", data, random.choice(texts, len(data)))

    table = data.to_table().drop_columns("count").take(np.argsort(data.time))
    plain = pyarrow.csv.WriteOptions(quoting_style="none")
    pyarrow.csv.write_csv(table, folder / "ratings.csv", plain)
    with igzip.open(folder / "reviews.json.gz") as lines:
        literals = "".join(f"{json.loads(line)!r}\n" for line in islice(lines, LITERAL_LINES))
    (folder / "literals.json").write_text(literals)


def repeat(source: Path, path: Path, size: int) -> None:
    """Each copy has users and items of its own. It is compressed as `gzip` would, by default."""
    with source.open("rb") as file, unpacked(file) as stream:
        text = stream.read().rstrip() + b"\n"
    if not all(key in text for key in _ID_KEYS):
        raise SystemExit(f"{source} is not JSON Lines of Amazon's 2014 or 2018 reviews.")
    with replacing(path) as unfinished, gzip.open(unfinished, "wb", compresslevel=6) as out:
        for copy in range(-(-size // text.count(b"\n"))):
            fresh = text
            for key in _ID_KEYS:
                fresh = fresh.replace(key, b"%s%d-" % (key, copy))
            out.write(fresh)


def amazon_ids(random: np.random.Generator, count: int, prefix: str, length: int) -> Vocabulary:
    characters = random.choice(list("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"), (count, length))
    return Vocabulary.encode([prefix + "".join(row) for row in characters])[0]


def convert(path: Path) -> int:
    data = recsys.read_ratings(path)
    write_ratings(data, path.with_name("ours.parquet"))
    return len(data)


def inflate(path: Path) -> None:
    block = bytearray(1 << 20)
    with path.open("rb") as file, unpacked(file) as stream:
        while stream.readinto(block):
            pass


def with_polars(path: Path) -> int:
    import polars as pl

    schema = pl.Schema(
        {
            "reviewerID": pl.String,
            "asin": pl.String,
            "overall": pl.Float32,
            "unixReviewTime": pl.Int64,
        }
    )
    reviews = pl.scan_ndjson(path, schema=schema).sort("unixReviewTime", maintain_order=True)
    table = reviews.unique(["reviewerID", "asin"], keep="last").collect()
    table.write_parquet(path.with_name("polars.parquet"), compression="snappy")
    return len(table)


def with_pandas(path: Path, whole_job: bool) -> int:
    import pandas as pd

    frame = pd.read_csv(path, engine="pyarrow")
    if whole_job:
        frame = frame.sort_values("timestamp", kind="stable")
        frame = frame.drop_duplicates(["user", "item"], keep="last")
        frame.to_parquet(path.with_name("pandas.parquet"), index=False)
    return len(frame)


def with_literal_eval(path: Path) -> int:
    with path.open() as lines:
        return sum("overall" in ast.literal_eval(line) for line in lines)


def compare(folder: Path, kind: str) -> list[Comparison]:
    path = (
        folder
        / {"gzip": "reviews.json.gz", "csv": "ratings.csv", "literals": "literals.json"}[kind]
    )
    peers: dict[str, list[tuple[str, Callable[[], int | None], float | None]]] = {
        "gzip": [
            ("ISA-L, inflating only", lambda: inflate(path), 1 / 1.3),
            ("Polars", lambda: with_polars(path), 1.25),
        ],
        "csv": [
            ("pandas (pyarrow)", lambda: with_pandas(path, whole_job=True), 1.0),
            ("pandas (pyarrow), parsing only", lambda: with_pandas(path, whole_job=False), None),
        ],
        "literals": [("ast.literal_eval only", lambda: with_literal_eval(path), 5.0)],
    }
    ours, rows = best_time(lambda: convert(path), repeats=5)
    comparisons = []
    for peer, job, target in peers[kind]:
        seconds, their_rows = best_time(job, repeats=5)
        agreed = f"rows {rows:,} / {their_rows:,}" if their_rows else ""
        comparisons.append(
            Comparison(f"{path.name} to Parquet", peer, ours, seconds, target, agreed)
        )
    return comparisons


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=2_000_000)
    parser.add_argument("--keep", type=Path, help="keep the generated files here, and reuse them")
    parser.add_argument("--only", choices=["gzip", "csv", "literals"], action="append")
    parser.add_argument("--ratings", type=Path, metavar="FILE", help="real reviews")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)) / str(options.reviews)
        kinds = options.only or ["gzip", "csv", "literals"]
        if options.ratings:
            folder, kinds = folder / options.ratings.stem, ["gzip"]
        folder.mkdir(parents=True, exist_ok=True)
        if options.ratings and not (folder / "reviews.json.gz").exists():
            repeat(options.ratings, folder / "reviews.json.gz", options.reviews)
        elif not options.ratings and not (folder / "literals.json").exists():
            generate(folder, options.reviews)
        show(row for kind in kinds for row in compare(folder, kind))


if __name__ == "__main__":
    main()
