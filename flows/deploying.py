"""What a deployment holds: the settings as parameters, and the form that edits them."""

from typing import Any

from recsys.errors import SettingsError
from recsys.models.registry import model_names
from recsys.settings import Settings

_IN_THE_FORM = ["source", "items", "top", "effort", "models", "ranker"]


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


def tidy_form(form: dict[str, Any]) -> dict[str, Any]:
    """A short form: the switches and the everyday settings, titled by their keys in the TOML file.

    With every setting it would be a dozen screens tall. The others pass through it unchanged, and
    its JSON tab edits them.
    """
    settings = form["definitions"][Settings.__name__]
    fields, names = settings["properties"], {"type": "string", "enum": model_names()}
    fields["models"]["items"] = names
    fields["ranker"]["anyOf"] = [names, {"type": "null"}]
    settings["properties"] = _in_order(fields, _IN_THE_FORM)
    # The server checks these too, but the UI draws no field for them.
    settings["patternProperties"] = {
        f"^{key}$": field for key, field in fields.items() if key not in _IN_THE_FORM
    }
    switches = [key for key in form["properties"] if key != "settings"]
    form["properties"] = _in_order(form["properties"], [*switches, "settings"])
    form["properties"]["settings"]["description"] = "The JSON tab has all the other settings."
    return form


def _in_order(fields: dict[str, Any], keys: list[str]) -> dict[str, Any]:
    return {key: fields[key] | {"title": key, "position": at} for at, key in enumerate(keys)}
