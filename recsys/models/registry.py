"""The table of models. A new model is one file and one line here."""

from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from recsys.core.section import nearest
from recsys.errors import SettingsError
from recsys.models.base import ModelSettings

# Simplest first: where two models are within noise of each other, the earlier one wins.
# Each is named and not imported, so it may live in any layer, and costs nothing until it is used.
MODELS = {
    "popular": "models.popular.Popular",
    "baseline": "models.baseline.Baseline",
    "most-bought": "models.most_bought.MostBought",
    "trending": "models.trending.Trending",
    "rp3beta": "models.rp3beta.RP3Beta",
    "ease": "models.ease.Ease",
    "graph-filter": "models.graph_filter.GraphFilter",
    "sequence": "models.sequence.Sequence",
    "content": "models.content.Content",
    "matfac-als": "models.matfac.als.MatFacAls",
    "matfac-sgd": "models.matfac.sgd.MatFacSgd",
    "ials": "models.ials.ImplicitAls",
    "spark-als": "spark.als.SparkAls",
    "surprise-normal": "models.surprise.normal.SurpriseNormal",
    "surprise-baseline": "models.surprise.baseline.SurpriseBaseline",
    "surprise-slope-one": "models.surprise.slope_one.SurpriseSlopeOne",
    "surprise-co-clustering": "models.surprise.co_clustering.SurpriseCoClustering",
    "surprise-knn-basic": "models.surprise.knn.SurpriseKnnBasic",
    "surprise-knn-means": "models.surprise.knn.SurpriseKnnMeans",
    "surprise-knn-zscore": "models.surprise.knn.SurpriseKnnZScore",
    "surprise-knn-baseline": "models.surprise.knn.SurpriseKnnBaseline",
    "surprise-nmf": "models.surprise.factorisation.SurpriseNmf",
    "surprise-svd": "models.surprise.factorisation.SurpriseSvd",
    "surprise-svdpp": "models.surprise.factorisation.SurpriseSvdPlusPlus",
    "rbm": "models.rbm.model.Rbm",
    "fm": "models.fm.FactorisationMachine",
    "torch-mf": "models.deep.torch_mf.TorchMf",
    "deep-mf": "models.deep.deep_mf.DeepMf",
    "wide-deep": "models.deep.wide_deep.WideDeep",
    "sasrec": "models.deep.sasrec.Sasrec",
    "buy-again": "models.blend.BuyAgain",
    "blend": "models.blend.Blend",
}


ENTRY_POINTS = "recsys.models"
"""The group under which another package names its models."""


@cache
def installed_models() -> dict[str, EntryPoint]:
    return {one.name: one for one in entry_points(group=ENTRY_POINTS) if one.name not in MODELS}


def model_names() -> list[str]:
    """Ours, and then those that are installed or that this program has defined."""
    return list(dict.fromkeys([*MODELS, *sorted({*installed_models(), *ModelSettings.defined})]))


def model_class(name: str) -> type[ModelSettings]:
    if name in MODELS:
        module, _, attribute = MODELS[name].rpartition(".")
        found: type[ModelSettings] = getattr(import_module(f"recsys.{module}"), attribute)
        return found
    if name in ModelSettings.defined:
        return ModelSettings.defined[name]
    if name not in installed_models():
        raise SettingsError(f"unknown model '{name}'; {nearest(name, model_names())}")
    entry = installed_models()[name]
    try:
        found = entry.load()
    except (ImportError, AttributeError) as error:
        raise SettingsError(f"the model '{name}' ({entry.value}) does not load: {error}") from error
    if getattr(found, "name", None) != name:
        raise SettingsError(f'{entry.value} must be a ModelSettings with name = "{name}".')
    return found


def name_and_settings(model: str | ModelSettings) -> tuple[str, dict[str, Any]]:
    """Of a model that a program gives by its name, or as an object with the settings to fix."""
    if isinstance(model, str):
        return model, {}
    if not isinstance(model, ModelSettings) or not hasattr(model, "name"):
        raise SettingsError("a model is a name, or an instance of a ModelSettings with a `name`.")
    if type(model) is not model_class(model.name):
        raise SettingsError(f"another model is named '{model.name}'. Give yours a name of its own.")
    return model.name, {key: getattr(model, key) for key in model.model_fields_set}


def model_settings(name: str, /, **given: Any) -> ModelSettings:
    return model_class(name).parse(given, name)
