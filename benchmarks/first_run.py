"""A default run beside Surprise's grid search: `python -m benchmarks.first_run RATINGS.csv`.

The file is in MovieLens's form. Surprise does a 3-fold grid search over SVD, fits the best on all
the ratings, and makes each user's top 25 by the recipe in its manual. Our kernels are compiled.
"""

import argparse
import tempfile
from collections import defaultdict
from heapq import nlargest
from pathlib import Path

from benchmarks import command
from benchmarks.harness import Comparison, best_time, show

GRID = {"n_factors": [50, 100, 150], "n_epochs": [20, 40], "reg_all": [0.02, 0.1]}


def compare(source: Path) -> list[Comparison]:
    with tempfile.TemporaryDirectory() as folder:
        ours = command.run(command.RECSYS, "run", source, "--json", "--workspace", folder)
    theirs, _ = best_time(lambda: _surprise(source), repeats=1)
    return [Comparison("default run", "Surprise's grid search", ours.seconds, theirs, 1)]


def _surprise(source: Path) -> dict[str, list[tuple[float, str]]]:
    from surprise import SVD, Dataset, Reader
    from surprise.model_selection import GridSearchCV

    reader = Reader(line_format="user item rating timestamp", sep=",", skip_lines=1)
    data = Dataset.load_from_file(str(source), reader)
    search = GridSearchCV(SVD, GRID, measures=["rmse"], cv=3, n_jobs=-1)
    search.fit(data)
    everything = data.build_full_trainset()
    best = search.best_estimator["rmse"].fit(everything)
    scored = defaultdict(list)
    for user, item, _, estimate, _ in best.test(everything.build_anti_testset()):
        scored[user].append((estimate, item))
    return {user: nlargest(25, pairs) for user, pairs in scored.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a MovieLens ratings.csv")
    show(compare(parser.parse_args().source))
