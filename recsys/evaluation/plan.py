"""Which models a run trains and how hard it tunes them, to suit the data's size."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from recsys.core.resources import memory_bytes
from recsys.data.profile import Profile
from recsys.errors import ModelError, SettingsError
from recsys.evaluation.settings import ComparisonSettings
from recsys.models.base import RankerSettings
from recsys.models.deep.settings import has_torch
from recsys.models.registry import model_class, model_names

YARDSTICKS = ("popular", "baseline", "most-bought")
_ANY_SIZE = 10**12

# For each model that runs unasked: the most ratings at which it does, and its number of trials.
_STANDARD = {
    "popular": (_ANY_SIZE, 0),
    "baseline": (_ANY_SIZE, 8),
    "most-bought": (_ANY_SIZE, 0),
    "trending": (_ANY_SIZE, 0),
    "rp3beta": (_ANY_SIZE, 6),
    "ease": (3_000_000, 4),
    "graph-filter": (12_000_000, 0),
    "sequence": (3_000_000, 0),
    "content": (1_000_000, 0),
    "matfac-als": (3_000_000, 6),
    "matfac-sgd": (_ANY_SIZE, 8),
    "ials": (12_000_000, 6),
    "surprise-svd": (300_000, 0),
    "fm": (12_000_000, 0),
    "sasrec": (12_000_000, 0),
    "buy-again": (_ANY_SIZE, 0),
    "blend": (_ANY_SIZE, 0),
}
_QUICK = (*YARDSTICKS, "trending", "rp3beta", "ease", "matfac-sgd", "buy-again")
_WEIGHTS = {"cart": [0.5, 0.2, 1.0], "view": [0.15, 0.04, 0.5]}  # on a tie, the first
_THOROUGH_ONLY = {"rbm": (1_000_000, 0)}
_THOROUGH_FACTOR = 5
_FEWEST_EVENTS_FOR_SASREC = 120_000
_LEAST_THOROUGH_TRIALS = 6
_TUNING_RATINGS = 300_000
_BLEND_BYTES_A_RATING, _MOST_FOR_ANY_BLEND = 350, 12_000_000
# Searched in place of Optuna's trials, where each fit costs much however small the sample.
_GRIDS = {"spark-als": {"factors": [8, 16, 32]}}
_WITHOUT_TORCH = (
    "With the deep extra, the run would also try sasrec. It takes a few minutes, and gains most "
    "where histories are long and people choose one item after another."
)


@dataclass(frozen=True)
class Search:
    trials: int = 0
    most_ratings: int = _TUNING_RATINGS
    """Optuna's trials run on a sample of users with about this many ratings."""
    folds: int | None = None
    grid: dict[str, list[Any]] = field(default_factory=dict)

    def combinations(self) -> list[dict[str, Any]]:
        """Of the grid's values. An empty grid has one, which changes nothing."""
        return [dict(zip(self.grid, one, strict=True)) for one in product(*self.grid.values())]


@dataclass(frozen=True)
class RunPlan:
    searches: dict[str, Search]
    """Every model to train, simplest first."""
    rankers: list[str]
    """The models whose lists may be published."""
    rating_models: list[str]
    notes: list[str]
    fixed: dict[str, dict[str, Any]]
    """Each model's settings before tuning."""
    allow_repeats: bool
    """Whether an item that a user comes back to is listed, and is a hit."""
    weights: dict[str, list[float]]
    """The values to try for each kind's weight. The best go to all models, by `weighted`."""
    stand_in: list[str] = field(default_factory=list)
    """What predicts ratings if every rating model fails."""

    def weighted(self, weights: dict[str, float]) -> RunPlan:
        fixed = {
            name: weights | own if issubclass(model_class(name), RankerSettings) else own
            for name, own in self.fixed.items()
        }
        return replace(self, fixed=fixed)

    def surviving(self, failures: dict[str, str]) -> tuple[list[str], list[str]]:
        """The rankers and rating models that did not fail. Some of each kind must be left."""
        rankers = [name for name in self.rankers if name not in failures]
        raters = [name for name in self.rating_models if name not in failures] or self.stand_in
        for planned, left in ((self.rankers, rankers), (self.rating_models, raters)):
            if planned and not left:
                raise ModelError(failures[planned[0]])
        return rankers, raters


def counts_repeats(settings: ComparisonSettings, profile: Profile) -> bool:
    """Only a purchase keeps an item out of a list, so in a log of clicks repeats always count."""
    allowed = settings.rules.allow_repeats or profile.activity.strongest != "purchase"
    return allowed and profile.activity.repeats > 0


def plan_run(
    settings: ComparisonSettings, profile: Profile, among: Container[str] | None = None
) -> RunPlan:
    """`among` holds the models that can run, where not all can, as on a cluster."""
    repeats = counts_repeats(settings, profile)
    yardsticks = [name for name in YARDSTICKS if repeats or name != "most-bought"]
    listed = settings.models or _suited(settings, profile, repeats)
    listed = [name for name in listed if among is None or name in among]
    notes = []
    if "sasrec" in listed and not (has_torch() or _asked_for("sasrec", settings)):
        listed = [name for name in listed if name != "sasrec"]
        if "sasrec" in settings.given(settings.ranker or "blend").builds_on:
            notes.append(_WITHOUT_TORCH)
    may_drop_blend = among is None and "blend" in listed and not _asked_for("blend", settings)
    if may_drop_blend and (why := _too_large(profile)):
        listed = [name for name in listed if name != "blend"]
        notes.append(why)
    pinned = [name for name in (settings.ranker, settings.rating_model) if name]
    names = [name for name in model_names() if name in {*yardsticks, *listed, *pinned}]
    rating_models = [name for name in names if settings.given(name).predicts_ratings]
    if settings.rules.allow_repeats and not repeats:
        notes.append("No user came back to an item, so models are judged on new items alone.")
    if not profile.has_ratings:
        notes.append("The data has no ratings, so rating models and their metrics are left out.")
        names = [name for name in names if name not in rating_models]
        if unusable := [name for name in pinned if name not in names] or (
            [] if set(listed) & set(names) else listed
        ):
            raise SettingsError(
                f"{unusable[0]} needs ratings, and the data has none. Try ease, ials or blend."
            )
        rating_models = []
    elif settings.rating_model:
        rating_models = [settings.rating_model]
    else:
        rating_models = [name for name in rating_models if name in listed] or ["baseline"]
    rankers = [settings.ranker] if settings.ranker else [name for name in names if name in listed]
    if not settings.models:
        members = [one for name in rankers for one in settings.given(name).builds_on]
        needed = {*yardsticks, *rankers, *rating_models, *members}
        names = [name for name in names if name in needed]
    if settings.split.validation == 0 and max(len(rankers), len(rating_models)) > 1:
        raise SettingsError(
            "split.validation = 0 leaves nothing to choose winners by. Raise it, list one model, "
            "or pin ranker and rating_model."
        )
    stand_in = ["baseline"] if rating_models and not settings.rating_model else []
    searches = {name: _search(name, settings) for name in names}
    untuned = settings.replace(effort="quick")
    for name in _outclassed(settings, names, rankers, rating_models):
        searches[name] = _search(name, untuned)
    fixed = {name: _fixed(name, settings, repeats) for name in names}
    weights = _weights(settings, profile.activity.weaker_kinds)
    return RunPlan(searches, rankers, rating_models, notes, fixed, repeats, weights, stand_in)


def _outclassed(
    settings: ComparisonSettings, names: list[str], rankers: list[str], rating_models: list[str]
) -> list[str]:
    """Those that run unasked beside the blend or fm. Tuning seldom closes the gap to these."""
    if settings.effort != "standard":
        return []
    return [
        name
        for name in names
        if not (name in YARDSTICKS or _asked_for(name, settings))
        and ("fm" in rating_models if settings.given(name).predicts_ratings else "blend" in rankers)
    ]


def _asked_for(name: str, settings: ComparisonSettings) -> bool:
    return name in {*settings.models, settings.ranker, *settings.model, *settings.tuning.grid}


def _too_large(profile: Profile) -> str | None:
    """For the blend. Its own check would come too late: its final fit takes the most by far."""
    needed, allowed = _BLEND_BYTES_A_RATING * profile.ratings, memory_bytes()
    if profile.ratings <= _MOST_FOR_ANY_BLEND or needed <= allowed:
        return None
    return (
        f"The blend is left out, as a run with it would need about {needed / 1e9:.0f} GB, and the "
        f"limit is {allowed / 1e9:.0f} GB. To try it all the same, name it as the ranker."
    )


def _fixed(name: str, settings: ComparisonSettings, repeats: bool) -> dict[str, Any]:
    own = settings.model.get(name, {})
    if name != "blend":
        return own
    if settings.effort == "quick" and not (settings.models or settings.ranker or own):
        own = {"members": ["rp3beta"]}
    return {"repeats": True} | own if repeats else own


def _weights(settings: ComparisonSettings, kinds: list[str]) -> dict[str, list[float]]:
    given = settings.weights.model_dump(exclude_none=True)
    return {f"{kind}_weight": [given[kind]] if kind in given else _WEIGHTS[kind] for kind in kinds}


def _suited(settings: ComparisonSettings, profile: Profile, repeats: bool) -> list[str]:
    thorough = settings.effort == "thorough"
    sizes = _STANDARD | _THOROUGH_ONLY if thorough else _STANDARD
    lacks_input = {"content": not profile.describes_items} | dict.fromkeys(
        ("trending", "sequence"), not profile.has_times
    )
    lacks_input |= dict.fromkeys(("most-bought", "buy-again"), not repeats)
    fewest = _FEWEST_EVENTS_FOR_SASREC / (_THOROUGH_FACTOR if thorough else 1)
    lacks_input["sasrec"] = not profile.has_times or profile.rows < fewest
    # Only a re-ranker brings back what was left in a cart, so then even a quick run has one.
    quick = (*_QUICK, "blend") if profile.activity.weaker_kinds and not repeats else _QUICK
    names = [
        name
        for name, (most, _) in sizes.items()
        if profile.ratings <= most * (_THOROUGH_FACTOR if thorough else 1)
        and not lacks_input.get(name)
        and (settings.effort != "quick" or name in quick)
    ]
    return [*names, *settings.model, *settings.tuning.grid]


def _search(name: str, settings: ComparisonSettings) -> Search:
    trials, most_ratings = _STANDARD.get(name, (0, 0))[1], _TUNING_RATINGS
    if settings.effort == "quick":
        trials = 0
    elif settings.effort == "thorough" and name != "sasrec":  # each trial would take minutes
        trials = max(_THOROUGH_FACTOR * trials, _LEAST_THOROUGH_TRIALS)
        most_ratings *= _THOROUGH_FACTOR
    tuning = settings.tuning
    trials = trials if tuning.trials is None else tuning.trials
    if grid := tuning.grid.get(name):
        return Search(folds=tuning.folds, grid=grid)
    if name in _GRIDS and tuning.trials is None and settings.effort != "quick":
        fixed = settings.model.get(name, {})
        grid = {key: values for key, values in _GRIDS[name].items() if key not in fixed}
        return Search(folds=tuning.folds, grid=grid)
    return Search(trials, most_ratings, tuning.folds) if trials else Search()
