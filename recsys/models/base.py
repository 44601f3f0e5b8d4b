"""What every model provides: frozen settings that fit, and the frozen scorer that they return."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field

from recsys.core.arrays import Bools, Codes, Floats, Longs
from recsys.core.section import Section
from recsys.core.storage import Stored
from recsys.data.attributes import Attributes
from recsys.data.crowd import Crowd
from recsys.data.history import History
from recsys.data.interactions import Interactions
from recsys.data.rows import Rows
from recsys.scoring.scores import Scores

if TYPE_CHECKING:
    from recsys.models.trained import Trained

Shown = TypeVar("Shown", bound=Rows)


@dataclass(frozen=True)
class Range:
    """Values for the tuner to try. They are whole numbers if both ends are."""

    low: float
    high: float
    log: bool = True


SearchSpace = dict[str, Range | tuple[bool | int | float | str, ...]]


@dataclass(frozen=True)
class Epoch(Stored):
    """One point on a learning curve. Lower is better."""

    tag = "epoch"

    epoch: int
    metric: str
    train: float | None
    validation: float | None = None


@dataclass(frozen=True)
class Start:
    """An earlier fit to continue from, with its code (or UNKNOWN) for each user and item."""

    scorer: Scorer
    users: Codes
    items: Codes
    unseen: Bools | None = None
    """For each event, whether it was held out of that fit, where that is known."""


@dataclass(frozen=True)
class Context:
    """What `fit` may use besides the ratings. Everything in it has the data's codes."""

    seed: int = 0
    validation: Interactions | None = None
    """Held-out rows to stop early or learn a blend on. None in the final fit on all the data."""
    catalogue: Attributes | None = None
    user_info: Attributes | None = None
    start: Start | None = None
    report: Callable[[Epoch], None] = field(default=lambda epoch: None)
    """Call it after each epoch. It may raise, to abandon a poor trial."""
    fitted: Mapping[str, Trained] = field(default_factory=dict)
    """Those of `builds_on` that a run has already tuned and fitted on these rows."""
    whole: Crowd | None = None
    """Where the data is a sample of the users, all of them. Only a model that `adds_up` is told."""

    def crowd(self, data: Interactions) -> Crowd:
        return Crowd(data) if self.whole is None else self.whole.sampled(data)


class ModelSettings(Section, Stored):
    tag: ClassVar[str] = "model-settings"
    defined: ClassVar[dict[str, type[ModelSettings]]] = {}
    """By name. A class that is defined again, as in a notebook, takes the old one's place."""
    name: ClassVar[str]
    predicts_ratings: ClassVar[bool] = False
    """A rating model is fitted on, and shown, rated rows alone."""
    gives_logits: ClassVar[bool] = False
    """Its scores are log-odds, so their differences mean something and their zero does not."""
    uses_attributes: ClassVar[bool] = False
    """It is given the catalogue and user info, and the items that have no rows too."""
    scales_with_rows: ClassVar[bool] = False
    """Its lists cost time by the rows, and not by users times items."""
    adds_up: ClassVar[bool] = False
    """It learns from `Context.crowd`, and so from ratings that are spread over a cluster."""
    continues: ClassVar[bool] = False
    """It honours `Context.start`."""
    trains_once: ClassVar[bool] = False
    """A fit costs so much that a run makes one, and continues it on the rest of the data."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if "name" in vars(cls):
            cls.defined[cls.name] = cls

    def fit(self, data: Interactions, context: Context) -> Scorer:
        """`data` is not empty, and each of its users has rows."""
        raise NotImplementedError

    def search_space(self, data: Interactions) -> SearchSpace:
        """The settings that are worth tuning, most telling first."""
        return {}

    def memory_needed(self, data: Interactions) -> int:
        """Roughly, the bytes that fitting takes at its peak."""
        return 0

    def for_refit(self, fitted: Scorer) -> Self:
        """The settings for a fit on all the data, given what validation showed."""
        return self

    def for_night(self, fitted: Scorer) -> Self:
        """The settings to bring `fitted`, which these made, up to date with a few more rows."""
        return self

    def shortened(self) -> Self:
        """For a model that does not continue: settings for a quicker fit that is nearly as good."""
        return self

    @property
    def builds_on(self) -> tuple[str, ...]:
        """The names of the models that it can use as they are, in `Context.fitted`."""
        return ()

    @property
    def knows_repeats(self) -> bool:
        """Whether it is made to rank what a user has bought before."""
        return False

    def shown(self, rows: Shown) -> Shown:
        """What the model learns from and is told of a user. It leaves out carts and views."""
        if self.predicts_ratings:
            return rows.select(rows.rated)
        return rows if rows.log is None else rows.select(~rows.weak)

    def to_stored(self) -> dict[str, Any]:
        return {"model": self.name, "json": self.model_dump_json()}

    @classmethod
    def from_stored(cls, held: dict[str, Any]) -> ModelSettings:
        """This imports the model's module, and so makes the tags of its scorers known."""
        from recsys.models.registry import model_settings

        return model_settings(held["model"], **json.loads(held["json"]))


class RankerSettings(ModelSettings):
    """Of a ranker that learns from carts and views too, each by its weight."""

    cart_weight: float | None = Field(None, ge=0, le=1)
    """What a cart counts for beside a purchase. A run tunes it on validation; else it is 0.5."""
    view_weight: float | None = Field(None, ge=0, le=1)
    """What a view counts for beside the strongest kind. A run tunes it; else it is 0.15."""

    ignore_ratings: bool = False
    """Count every rated item as chosen, however low its rating."""

    def shown(self, rows: Shown) -> Shown:
        rows = self.weighted(rows)
        if self.ignore_ratings:
            rows = replace(rows, rating=np.full_like(rows.rating, np.nan))
        return rows if rows.log is None else rows.select(rows.log.row_weights() > 0)

    def weighted(self, rows: Shown) -> Shown:
        if rows.log is None:
            return rows
        cart = 0.5 if self.cart_weight is None else self.cart_weight
        view = 0.15 if self.view_weight is None else self.view_weight
        log = rows.log
        return rows.remembered(
            ("weighted", cart, view), lambda: replace(rows, log=replace(log, weights=(cart, view)))
        )


class Scorer(Stored):
    """Learned state. A user whose `History.code` is UNKNOWN is folded in from their rows."""

    def scores(self, history: History) -> Scores:
        """Unclipped scores, one row for each user in the batch."""
        raise NotImplementedError

    def predict(self, history: History, user: Codes, item: Codes, time: Longs) -> Floats:
        """Unclipped ratings. `user` holds positions in the batch; an item may be UNKNOWN."""
        raise NotImplementedError

    def aspects(self, history: History, user: Codes, item: Codes) -> dict[str, Floats]:
        """Further scores of these pairs, by name, for a blend to learn from. `user` ascends."""
        return {}

    def similarity(self, items: Codes) -> Scores | None:
        """How like each of these items every item is, if the model can tell."""
        return None
