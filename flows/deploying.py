"""What a deployment holds: the settings as parameters, and the form that edits them."""

from typing import Any

from recsys.errors import SettingsError
from recsys.settings import Settings

_FIRST_IN_THE_FORM = ["source", "items", "user_info", "top", "effort", "models"]


def parameters_of(settings: Settings) -> dict[str, Any]:
    refuse_tokens(settings)
    return {"settings": settings.model_dump(mode="json", exclude={"schedule"}), "force": False}


def refuse_tokens(settings: Settings) -> None:
    if urls := settings.secret_urls():
        raise SettingsError(
            f"the query of {urls[0]} holds a token, and Prefect keeps and shows a deployment's "
            "settings. Write ${NAME} in its place, and set that environment variable."
        )


def read_settings(config: str) -> dict[str, Any]:
    """A step for prefect.yaml, so that a work pool runs the same file as `recsys run --config`."""
    if config.startswith("{{"):
        raise SettingsError("set RECSYS_CONFIG to the path of a settings file, and deploy again.")
    return parameters_of(Settings.load(config))


def tidy_form(definitions: dict[str, Any]) -> None:
    """Put the source first, and title each field and section with its key in the TOML file."""
    for model in definitions.values():
        for key, field in model.get("properties", {}).items():
            field["title"] = key
    fields = definitions[Settings.__name__]["properties"]
    del fields["schedule"]  # no run reads it
    for position, key in enumerate(dict.fromkeys([*_FIRST_IN_THE_FORM, *fields])):
        fields[key] = fields.pop(key) | {"position": position}
