"""The stages' settings, and how one flat mapping of names reaches stages and models.

`width` sets every width; `winnow.width` sets that model's, and wins.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
)

from winnowrec.data_lake.errors import InputError, describe, unknown
from winnowrec.data_lake.prepare.interactions import InteractionSettings
from winnowrec.models.recommenders import registry
from winnowrec.models.search.search_settings import SearchSettings
from winnowrec.models.settings import Settings, Several


class DeviceSettings(Settings):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Not among `STAGE_SETTINGS`, since it is in no key and makes no run a trial."""


class FeatureSettings(Settings):
    feature_width: PositiveInt = 128
    """Models read each modality reduced to at most this many columns."""


class TextSettings(FeatureSettings):
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    """A sentence-transformers model: a hub name or a folder."""


class ImageSettings(FeatureSettings):
    image_encoder: str = "facebook/dinov2-small"
    """A model of timm's or transformers': a hub name or a folder."""


class ReviewSettings(FeatureSettings):
    review_width: PositiveInt = 200
    review_epochs: PositiveInt = 10
    review_seed: NonNegativeInt = 0


class ReviewSampleSettings(Settings):
    most_reviews: PositiveInt = 500_000
    """doc2vec reads at most this many, spread evenly over the items."""


class ItemImageSettings(Settings):
    most_pictures: PositiveInt = 8
    """An item's vector is the mean over at most this many of its images."""


class FetchSettings(Settings):
    fetch_pictures: bool | None = None
    """By default, unless the dataset has a folder of images or ready-made vectors."""
    picture_seconds: PositiveFloat = 20.0
    private_hosts: Several[str] = ()
    """Hosts that URLs in the data may lead to although they are not public."""


class CategorySettings(FeatureSettings):
    most_categories: PositiveInt = 2048
    """Only this many of the commonest categories get a column."""


class GraphSettings(Settings):
    neighbours: PositiveInt = 10
    """K: the nearest other items that each item is joined to, in each modality."""
    most_exact_items: PositiveInt = 50_000
    """Above this many distinct vectors, a CPU finds the neighbours with an approximate index."""


class NeighbourSettings(Settings):
    similar_users: PositiveInt = 10
    """The most alike other users that each user is joined to."""
    overlap_shrinkage: NonNegativeFloat = 25.0
    """A correlation over n items is scaled by n / (n + this)."""
    friend_weight: NonNegativeFloat = 0.2
    """What being friends adds to a similarity."""


class ContentSettings(Settings):
    without: Several[str] = ()
    """Modalities that models do not read."""


class EvaluationSettings(Settings):
    cutoffs: Several[PositiveInt] = Field(default=(10, 20), min_length=1)
    """Each k that metrics are computed at."""


class GateSettings(Settings):
    least_drop_share: Annotated[float, Field(ge=0, le=1)] = 0.5
    """A file under this share of the median size of recent ones is reported."""
    least_gain_share: Annotated[float, Field(le=1)] = 0.5
    """Of the gain on the newest accepted rows."""
    most_lost_share: Annotated[float, Field(ge=0, le=1)] = 0.1
    """Of the champion's rows or users. Past it, nothing is published until an operator agrees."""


class ChampionSettings(Settings):
    candidates: Several[str] = Field(default=(registry.DEFAULT_MODEL,), min_length=1)
    window_users: PositiveInt = 200
    """The newest rows are the window only if they hold this many known users."""
    margin: Annotated[float, Field(ge=0, lt=1)] = 0.03
    """A model loses only if it is behind by more than this share, and by more than chance."""
    full_training_days: PositiveFloat = 28.0
    """A champion continues for at most this long, by the rows' own times."""
    full_training_share: NonNegativeFloat = 0.2
    """And until the rows have grown by this share. With 0, every training is a full one."""
    most_decay: Annotated[float, Field(gt=0, le=1)] = 0.4
    """How far its score on new rows may fall under its validation score, as a share of that."""


class ListSettings(Settings):
    list_length: PositiveInt = 20
    listed_items: PositiveInt = 20_000
    """Only this many of the most liked items get stored `together` and `similar` lists."""
    allow_repeats: bool | None = None
    """Whether `for_you` may hold what its user has had. By default, if repeats count."""
    relist_days: PositiveInt = 7
    """While a champion continues, a user who did nothing is scored once in so many days."""
    steadiness: Annotated[float, Field(ge=1, le=10)] = 3.0
    """In any other new lists, such a user's served items compete with their rank ÷ this."""


CONTENT_SETTINGS: dict[str, type[BaseModel]] = {
    "text_features": TextSettings,
    "image_features": ImageSettings,
    "item_images": ItemImageSettings,
    "review_features": ReviewSettings,
    "training_reviews": ReviewSampleSettings,
    "category_features": CategorySettings,
    "given_features": FeatureSettings,
    "item_graphs": GraphSettings,
    "item_content": ContentSettings,
}
STAGE_SETTINGS: dict[str, type[BaseModel]] = {
    "interactions": InteractionSettings,
    "fetching": FetchSettings,
    **CONTENT_SETTINGS,
    "user_neighbours": NeighbourSettings,
    "evaluation": EvaluationSettings,
    "data_gate": GateSettings,
    "champion": ChampionSettings,
    "recommendations": ListSettings,
}


def names_read(scope: str, kind: type[BaseModel]) -> dict[str, str]:
    """The field that each name sets in this stage or model, the weaker names first."""
    scopes = [("", kind), (f"{scope}.", kind)]
    if issubclass(kind, Settings) and kind.inherits:
        scopes.insert(1, (f"{kind.inherits[0]}.", kind.inherits[1]))
    return {prefix + field: field for prefix, reader in scopes for field in reader.model_fields}


def resolve[SettingsT: BaseModel](
    scope: str, kind: type[SettingsT], *layers: Mapping[str, Any]
) -> SettingsT:
    """Later layers win."""
    names = names_read(scope, kind).items()
    values = {field: layer[name] for layer in layers for name, field in names if name in layer}
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad setting for {scope}: {describe(error)}") from error


def check(models: Iterable[str], *layers: Mapping[str, Any]) -> None:
    """Refuse a name that nothing reads, and a value that a stage or one of `models` would."""
    scopes = STAGE_SETTINGS | {"search": SearchSettings} | dict(_model_settings(models))
    scopes["hardware"] = DeviceSettings
    for scope, kind in scopes.items():
        resolve(scope, kind, *layers)
    given = {name for layer in layers for name in layer}
    if given - names_of(scopes.items()):
        known = names_of([*scopes.items(), *_model_settings(registry.registered())])
        for name in sorted(given - known):
            alike = [other for other in known if ("." in other) == ("." in name)]
            raise unknown("setting", name, alike, "docs/settings.md explains each.")


def portable(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Without those of one machine and its network, which no export may set for another."""
    local = names_of([("hardware", DeviceSettings), ("fetching", FetchSettings)])
    return {name: value for name, value in settings.items() if name not in local}


def model_scopes(model: str) -> dict[str, type[BaseModel]]:
    """What can be set for a model without changing the task that it is judged on."""
    model_type = registry.model_type(model)
    return {
        model: model_type.config_type,
        **(CONTENT_SETTINGS if model_type.reads_content else {}),
        **({"user_neighbours": NeighbourSettings} if model_type.reads_neighbours else {}),
    }


def scoped(scopes: Mapping[str, type[BaseModel]], given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `given` that these scopes read, under the names that no other name can beat."""
    return {
        f"{scope}.{field}": given[name]
        for scope, kind in scopes.items()
        for name, field in names_read(scope, kind).items()
        if name in given
    }


def _model_settings(models: Iterable[str]) -> Iterator[tuple[str, type[BaseModel]]]:
    return ((name, registry.model_type(name).config_type) for name in models)


def names_of(scopes: Iterable[tuple[str, type[BaseModel]]]) -> set[str]:
    return {name for scope, kind in scopes for name in names_read(scope, kind)}
