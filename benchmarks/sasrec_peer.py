"""RecTools' SASRec, for `benchmarks.sasrec`. It runs in an environment of its own.

Arguments: a CSV file of `user, item, timestamp`, the CSV file of lists to write, the threads, and
the CPU seconds to train for.
"""

import sys
import time
from typing import Any

import pandas as pd
import torch
from pytorch_lightning import Callback, Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel

# Its default, 256 wide at a rate of 0.001, is made for hours on a GPU. This is the paper's size
# with the full softmax, and with small batches, a high rate and little dropout for a short run.
SETTINGS = {
    "n_factors": 64,
    "n_blocks": 2,
    "n_heads": 2,
    "session_max_len": 100,
    "loss": "softmax",
    "dropout_rate": 0.1,
    "batch_size": 32,
    "lr": 0.002,
}


class Deadline(Callback):
    def __init__(self, cpu_seconds: float) -> None:
        self._end = time.process_time() + cpu_seconds

    def on_train_batch_end(self, trainer: Trainer, *_: Any) -> None:
        trainer.should_stop = time.process_time() >= self._end


def main(events: str, lists: str, threads: str, cpu_seconds: str) -> None:
    torch.set_num_threads(int(threads))
    torch.set_flush_denormal(True)
    seed_everything(0)
    rows = pd.read_csv(events).rename(columns={"user": "user_id", "item": "item_id"})
    rows = rows.assign(weight=1, datetime=pd.to_datetime(rows.pop("timestamp"), unit="s"))
    data = Dataset.construct(rows)
    trainer = Trainer(
        accelerator="cpu",
        max_epochs=-1,
        callbacks=[Deadline(float(cpu_seconds))],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    model = SASRecModel(**SETTINGS, get_trainer_func=lambda: trainer).fit(data)
    print(f"RecTools trained for {model.fit_trainer.current_epoch} epochs", file=sys.stderr)
    model.recommend(rows["user_id"].unique(), data, 10, filter_viewed=True).to_csv(lists)


if __name__ == "__main__":
    main(*sys.argv[1:])
