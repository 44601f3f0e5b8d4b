"""A pretrained sentence model in ONNX form: finding its files, and running it."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from recsys.compute.parallel import map_jobs
from recsys.core.arrays import Floats
from recsys.errors import MissingExtraError, ModelError, SettingsError, TransientError
from recsys.reading.settings import EmbeddingSettings

MOST_TOKENS = 128

_TOKENIZER, _POOLING = "tokenizer.json", "1_Pooling/config.json"
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_TEXTS_IN_A_JOB = 16


def model_files(settings: EmbeddingSettings | None) -> list[Path]:
    """The tokenizer, the network and any settings for pooling. Empty if none is named."""
    if settings is None:
        return []
    if not all(map(find_spec, ("huggingface_hub", "onnxruntime", "tokenizers"))):
        raise MissingExtraError.naming("text", "input.embedding")
    folder = settings.path or _from_hub(settings)
    if found := _files_in(folder):
        return found
    raise SettingsError(
        f"input.embedding: {settings.path or settings.model} does not hold both {_TOKENIZER} and "
        f"{' or '.join(_NETWORKS)}. Name a model in ONNX form, such as Xenova/all-MiniLM-L6-v2."
    )


def _files_in(folder: Path) -> list[Path]:
    tokenizer, networks, pooling = (
        [folder / name for name in names if (folder / name).is_file()]
        for names in ([_TOKENIZER], _NETWORKS, [_POOLING])
    )
    return [*tokenizer, networks[0], *pooling] if tokenizer and networks else []


def _from_hub(settings: EmbeddingSettings) -> Path:
    """A copy that is here is used as it is, so a night needs no network and gets no new model."""
    from huggingface_hub import errors, snapshot_download

    def snapshot(is_local: bool) -> Path:
        folder = snapshot_download(
            str(settings.model),
            revision=settings.revision,
            allow_patterns=[_TOKENIZER, *_NETWORKS, _POOLING],
            local_files_only=is_local,
        )
        return Path(folder)

    with suppress(errors.LocalEntryNotFoundError):
        if _files_in(folder := snapshot(True)):
            return folder
    try:
        return snapshot(False)
    except Exception as error:  # its HTTP library's errors come through, and share no base with it
        status = getattr(getattr(error.__cause__ or error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            raise SettingsError(
                f"input.embedding: Hugging Face does not give {settings.model} (HTTP {status}). "
                "Check the name and the revision, and set HF_TOKEN if the model is private."
            ) from None
        raise TransientError(
            f"{settings.model} could not be downloaded from Hugging Face: {error} "
            "With no network, copy it to a folder and set `input.embedding.path`."
        ) from error


class TextModel:
    def __init__(self, files: Sequence[Path]) -> None:
        # It reports to its maker unless this is set before it starts.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # our own pool runs several batches at once
        self._folder = files[0].parent
        with self._blamed():
            tokenizer = Tokenizer.from_file(str(files[0]))
            tokenizer.padding, tokenizer.truncation = None, Truncation(MOST_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._network = onnxruntime.InferenceSession(
                files[1], options, ["CPUExecutionProvider"]
            )
            pooling = json.loads(files[2].read_bytes()) if files[2:] else {}
            self._by_first_token = pooling.get("pooling_mode_cls_token", False)

    def embed(self, texts: list[str]) -> Floats:
        """Texts of one length go together, so no work is spent on padding."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        sizes = np.array(list(map(len, tokens)))
        alike = (np.flatnonzero(sizes == size) for size in np.unique(sizes))
        jobs = [
            job for some in alike for job in np.array_split(some, 1 + len(some) // _TEXTS_IN_A_JOB)
        ]
        with self._blamed():
            done = np.vstack(map_jobs(lambda job: self._run([tokens[at] for at in job]), jobs))
            if not np.isfinite(done).all():
                raise ValueError("it gives numbers that are not finite")
        return done[np.argsort(np.concatenate(jobs))]

    def _run(self, tokens: list[list[int]]) -> Floats:
        ids = np.array(tokens, np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        wanted = {one.name for one in self._network.get_inputs()}
        outputs = self._network.run(None, {name: inputs[name] for name in wanted & set(inputs)})
        named = dict(zip((one.name for one in self._network.get_outputs()), outputs, strict=True))
        output = named.get("sentence_embedding", outputs[0])
        if output.ndim == 3:  # a vector for each token
            output = output[:, 0] if self._by_first_token else output.mean(axis=1)
        return np.array(output, np.float32)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no base of their own
            raise ModelError(
                f"input.embedding: the model in {self._folder} cannot embed text: {error} "
                "Get it afresh, or name a sentence model such as Xenova/all-MiniLM-L6-v2."
            ) from error
