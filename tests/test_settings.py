import pytest

from recsys.errors import SettingsError
from recsys.settings import Settings


def loaded(folder, text, **flags):
    (folder / "recsys.toml").write_text(text, encoding="utf-8")
    return Settings.load(folder / "recsys.toml", **flags)


def test_flags_override_the_file_whose_paths_start_at_its_folder(tmp_path):
    text = '\ufeffsource = ["r.csv", "parts/*.gz", "demo"]\ntop = 5\nseed = 3\nworkspace = "ws"'
    settings = loaded(tmp_path, text, top=7, seed=None)
    assert (settings.top, settings.seed, settings.workspace) == (7, 3, tmp_path / "ws")
    assert settings.source == [f"{tmp_path}/r.csv", f"{tmp_path}/parts/*.gz", "demo"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tpo = 3", r"recsys.toml: unknown setting 'tpo'; did you mean 'top'"),
        ("[split]\nmetod = 'rows'", "split: unknown setting 'metod'; did you mean 'method'"),
        ("[model.ease]\nregularisation = 1", "ease: .*did you mean 'regularization'"),
        ("[tuning.grid.ials]\nfactors = [8, -1]", "ials: factors"),
        ("models = ['esae']", "did you mean 'ease'"),
        ("rating_model = 'ease'", "predicts no ratings"),
        ("top = 0", "top: .* 1"),
        ("top = ", "not valid TOML"),
        ("workspace = 's3://bucket/ws'", r"workspace: s3://\.\.\. is a URL"),
        ("destinations = [{kind = 'csv', path = 'gs:/b/out'}]", "path: gs:.* is a URL"),
        ("destinations = [{kind = 'sqlite', path = 'https://b/x.db'}]", "path: https:.* is a URL"),
    ],
)
def test_a_wrong_setting_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message):
        loaded(tmp_path, text)


def test_settings_survive_json_as_a_served_run_needs(tmp_path):
    settings = loaded(tmp_path, 'source = "r.csv"\n[model.ials]\nfactors = 8')
    assert (
        Settings.model_validate_json(settings.model_dump_json()).model_dump()
        == settings.model_dump()
    )


def test_no_password_or_token_is_kept():
    with pytest.raises(SettingsError) as refused:
        Settings.load(source="https://me:hunter2@example.org/r.csv")
    assert "hunter2" not in str(refused.value)
    shown = Settings.load(source="https://example.org/r.csv?token=hunter2").as_published()
    assert shown["source"] == ["https://example.org/r.csv?..."]
    with pytest.raises(SettingsError, match="keeps no URL's query"):
        Settings.parse(shown, "the current release").locate(str)


@pytest.mark.parametrize(
    ("query", "is_secret"),
    [
        ("access_token=abc", True),
        ("v=1&X-Amz-Signature=abc", True),
        ("Authorization=abc", True),
        ("user=ann&pass=abc", True),
        ("access_token_v2=abc", True),
        ("passphrase=abc", True),
        ("api_key=${KEY}", False),
        ("author=ann&design=plain&keyword=tea", False),
    ],
)
def test_a_token_in_a_query_is_told_from_other_parameters(query, is_secret):
    settings = Settings(source=[f"https://example.org/ratings.csv?{query}"])
    assert bool(settings.secret_urls()) == is_secret
