"""The settings that every PyTorch model has."""

from importlib.util import find_spec
from typing import Literal, Self

from pydantic import Field

from recsys.data.interactions import Interactions
from recsys.errors import MissingExtraError
from recsys.models.base import Context, ModelSettings, Scorer


def has_torch() -> bool:
    """Whether the `deep` extra is installed. To import it would take seconds."""
    return find_spec("torch") is not None


class TorchSettings(ModelSettings):
    early_stopping: bool = True
    """Stop when the validation error no longer falls, and keep the best epoch."""
    patience: int = Field(5, ge=1)
    """How many epochs with no gain on validation end the training."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto uses CUDA where there is one. Only the CPU gives exactly one result for one seed."""

    def fit(self, data: Interactions, context: Context) -> Scorer:
        try:
            import torch  # noqa: F401
        except ImportError as error:
            raise MissingExtraError.naming("deep", self.name) from error
        return self.fit_with_torch(data, context)

    def fit_with_torch(self, data: Interactions, context: Context) -> Scorer:
        raise NotImplementedError


class DeepSettings(TorchSettings):
    factors: int = Field(64, ge=1, le=2048)
    """The length of each user's and each item's vector."""
    epochs: int = Field(30, ge=1)
    """The most passes over the data."""
    learning_rate: float = Field(0.3, gt=0, le=100)
    """The length of an embedding's first steps; later ones shrink (Adagrad)."""
    batch_size: int = Field(1024, ge=1)
    """The ratings in one step."""

    def for_refit(self, fitted: Scorer) -> Self:
        return self.replace(epochs=getattr(fitted, "epochs", self.epochs))
