"""The settings that both ways of training MatFac share."""

from typing import ClassVar, Self

from pydantic import Field

from recsys.data.interactions import Interactions
from recsys.models.base import ModelSettings, Scorer
from recsys.models.common.factors import FactorScorer


class MatFac(ModelSettings):
    predicts_ratings = True
    continues = True
    start_length: ClassVar[float]
    """Of the random vectors that training starts from. Short ones let strong tastes grow first."""

    factors: int = Field(64, ge=1, le=2048)
    """The length of each user's and each item's vector."""
    epochs: int = Field(20, ge=1)
    """The most passes over the ratings."""
    biases: bool = True
    """Add the mean rating and a bias for each user and item to the product of the vectors."""
    regularization: float | None = Field(None, ge=0, le=1e6)
    """The four penalties' default, for each rating on a 1 to 5 scale; unset, it suits the data."""
    user_regularization: float | None = Field(None, ge=0, le=1e6)
    """The penalty on users' vectors."""
    item_regularization: float | None = Field(None, ge=0, le=1e6)
    """The penalty on items' vectors."""
    user_bias_regularization: float | None = Field(None, ge=0, le=1e6)
    """The penalty on users' biases."""
    item_bias_regularization: float | None = Field(None, ge=0, le=1e6)
    """The penalty on items' biases."""
    shrinkage: float = Field(1, gt=0, le=100)
    """Multiplies the penalties on vectors where they are unset, and so chosen to suit the data."""
    tolerance: float = Field(0, ge=0)
    """Stop once the training RMSE is under this."""
    early_stopping: bool = True
    """Stop when the validation RMSE no longer falls, and keep the best epoch."""
    patience: int = Field(5, ge=1)
    """How many epochs with no gain on validation end the training."""

    def memory_needed(self, data: Interactions) -> int:
        # The vectors in training, the best epoch's, and a copy on its way to replace those.
        return 3 * 4 * (self.factors + 16) * (data.n_users + data.n_items) + 12 * len(data)

    def for_refit(self, fitted: Scorer) -> Self:
        assert isinstance(fitted, FactorScorer)
        return self.replace(epochs=min(fitted.epochs, self.epochs))

    def for_night(self, fitted: Scorer) -> Self:
        """Few passes, as they add up from night to night."""
        return self.replace(epochs=min(self.epochs, 2))
