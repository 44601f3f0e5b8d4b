"""The `[publish]` and `[night]` tables."""

from pydantic import Field

from recsys.core.section import Section


class PublishSettings(Section):
    """When a release is held back, and how many are kept."""

    max_shrink: float = Field(0.25, gt=0, le=1)
    """Hold a release if over this share of the ratings, users or catalogue has been lost."""
    max_growth: float = Field(0.5, gt=0)
    """Hold a release if the ratings grew by over this share, other than at their usual pace."""
    max_change: float = Field(0.2, gt=0, le=1)
    """Hold a release if over this share of the old ratings, or of the titles, were altered."""
    max_age_days: float | None = Field(None, gt=0)
    """Hold a release if the newest rating is older than this."""
    keep_releases: int = Field(5, ge=1)
    """Keep this many full releases and as many refreshes, besides the current release."""


class NightSettings(Section):
    """When a run compares all the models again, in place of continuing the last winners."""

    compare_after: int = Field(30, ge=0)
    """Compare again after this many runs that continued. With 0, every run compares."""
    max_change: float = Field(0.2, gt=0)
    """Compare again once over this share of the ratings are new, altered or gone."""
