"""`sasrec` beside RecTools' SASRec: `python -m benchmarks.sasrec --help`.

Each user's last item is held out, and the whole catalogue is ranked. The peer trains for a fixed
time. Ours is fitted afresh for 1, 2, 4... epochs, and the first fit that has the peer's nDCG@10 is
timed. Times are CPU seconds over the threads. RecTools needs NumPy 1, so install `rectools[torch]`
in an environment of its own.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, show
from recsys.core.arrays import Codes
from recsys.core.resources import limits, thread_count
from recsys.data.generate import numbered
from recsys.data.interactions import Interactions
from recsys.data.rows import DAY
from recsys.models.deep.sasrec import Sasrec
from recsys.models.trained import train
from recsys.scoring.metrics import hits, ndcg

# The peer's large tensors would else be mapped afresh in each step, at a page fault for each page.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def compare(sequences: Path, peer_python: Path, seconds: float, threads: int) -> list[Comparison]:
    data, held = _split(sequences)
    theirs = _peer_ndcg(data, held, peer_python, seconds, threads)
    history, everything = data.history(), np.ones(data.n_items, bool)
    with limits(threads=threads):
        train(Sasrec(epochs=1, device="cpu"), data.select(data.user < 10))  # imports and compiles
        for epochs in (1, 2, 4, 8, 16, 32):
            start = time.process_time()
            model = train(Sasrec(epochs=epochs, device="cpu"), data)
            taken = (time.process_time() - start) / threads
            ours = _ndcg(model.scores(history).top(10, history, everything).item, held)
            if ours >= theirs:
                break
    job, accuracy = f"sasrec, {epochs} epochs", f"nDCG@10 {ours:.4f} / {theirs:.4f}"
    taken = taken if ours >= theirs else np.inf
    return [Comparison(job, "RecTools SASRec", taken, seconds, 3, accuracy)]


def _ndcg(lists: Codes, held: Interactions) -> float:
    return float(ndcg(hits(lists, held), held.user_sizes).mean())


def _split(sequences: Path) -> tuple[Interactions, Interactions]:
    lines = [line.split() for line in sequences.read_text().splitlines()]
    sizes = np.array([len(line) for line in lines])
    ids, codes = np.unique(np.concatenate(lines), return_inverse=True)
    item = codes.astype(np.int32)
    user = np.repeat(np.arange(len(lines), dtype=np.int32), sizes)
    steps_back = sizes.cumsum()[user] - 1 - np.arange(len(user))
    order = np.lexsort((item, user))
    names = numbered("U", len(lines)), numbered("I", len(ids))
    rows = Interactions.from_sorted(*names, user[order], item[order], time=-DAY * steps_back[order])
    return rows.select(rows.time < 0), rows.select(rows.time == 0)


def _peer_ndcg(
    data: Interactions, held: Interactions, python: Path, seconds: float, threads: int
) -> float:
    with tempfile.TemporaryDirectory() as folder:
        events, lists = Path(folder, "events.csv"), Path(folder, "lists.csv")
        pd.DataFrame({"user": data.user, "item": data.item, "timestamp": data.time}).to_csv(events)
        script = Path(__file__).with_name("sasrec_peer.py")
        words = [python, "-I", script, events, lists, str(threads), str(seconds * threads)]
        subprocess.run(list(map(str, words)), check=True, env=os.environ | _KEEP_MEMORY)
        items = pd.read_csv(lists).pivot(index="user_id", columns="rank", values="item_id")
    return _ndcg(items.to_numpy(), held)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sequences", type=Path, help="a line for each user: items, oldest first")
    parser.add_argument("--peer-python", type=Path, required=True, help="one that has RecTools")
    parser.add_argument("--seconds", type=float, default=600, help="how long the peer trains")
    parser.add_argument("--threads", type=int, default=thread_count())
    show(compare(**vars(parser.parse_args())))
