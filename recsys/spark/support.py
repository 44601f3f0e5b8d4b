"""What the Spark engine can do. Anything else is refused by name, before work starts."""

from recsys.data.profile import Profile
from recsys.errors import SettingsError
from recsys.evaluation import plan
from recsys.evaluation.settings import ComparisonSettings
from recsys.models.registry import model_class
from recsys.spark.session import require_spark

ALS = "spark-als"
MODELS = (
    *plan.YARDSTICKS,
    *("trending", "rp3beta", "ease", "graph-filter", "sequence", "content"),
    *(ALS, "buy-again", "blend"),
)
"""Those of ours that add up."""

_OR_LOCAL = 'or set engine = "local".'


def check_supported(settings: ComparisonSettings, has_user_info: bool) -> None:
    for name in _named(settings):
        if not model_class(name).adds_up:
            raise SettingsError(
                f"the Spark engine does not support the model {name}. "
                f"Choose from {', '.join(MODELS)}, {_OR_LOCAL}"
            )
    for setting, value, remedy in (
        ("tuning.folds", settings.tuning.folds, "Remove it, to tune on the validation part"),
        ("user_info", has_user_info, "None of its models reads one: remove it"),
    ):
        if value:
            raise SettingsError(
                f"the Spark engine does not support {setting}. {remedy}, {_OR_LOCAL}"
            )
    require_spark("The Spark engine")


def plan_run(settings: ComparisonSettings, profile: Profile) -> plan.RunPlan:
    """The local engine's plan, less the models that do not add up."""
    named = _named(settings)
    if ALS in named and not profile.has_ratings:
        own = {"implicit": True} | settings.model.get(ALS, {})
        settings = settings.replace(model=settings.model | {ALS: own})
    return plan.plan_run(settings, profile, among={*MODELS, *named})


def _named(settings: ComparisonSettings) -> list[str]:
    pinned = filter(None, (settings.ranker, settings.rating_model))
    return [*settings.models, *pinned, *settings.model, *settings.tuning.grid]
