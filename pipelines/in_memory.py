"""From a frame to a model and its lists, with no working folder. `api` offers all of it.

torch takes seconds to import, so only the functions that need it import it.
"""

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl
from pydantic import PositiveInt, TypeAdapter, ValidationError

from winnowrec.assets.cache.settings import DeviceSettings, EvaluationSettings, resolve
from winnowrec.assets.in_memory import splitting
from winnowrec.assets.in_memory.options import Options
from winnowrec.assets.in_memory.rows import Rows
from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.ids import Id
from winnowrec.data_lake.records.list_kinds import Kind
from winnowrec.data_lake.sources.shop.frames import Frame
from winnowrec.models.errors import ModelError
from winnowrec.models.recommenders import registry

if TYPE_CHECKING:
    from winnowrec.assets.in_memory.lists import Lists
    from winnowrec.assets.in_memory.trained import Trained

_Ids = Id | Iterable[Id]
_Path = str | PathLike[str]
_Columns = Mapping[str, str | Sequence[str]]
_OPTIONS_AS_ARGUMENTS = {
    r"--map '?([\w.]+)=([^\s,.']*)'?": r'columns={"\1": "\2"}',
    r"--event '?([^=]+)=([\d.]*\d)'?": r'events={"\1": \2}',
    r"--set (\w+)=(\w*)": r"the setting \1=\2",
    r"--date-order (\w+) or (\w+)": r'date_order="\1" or "\2"',
    r"--(split|core)\b": r"\1",
    r"add --orders FILE": "join them on",
    r", line (\d+):": r", row \1:",
}


class Splits(NamedTuple):
    """What `split` gives: Polars frames of the caller's own rows and columns.

    Attributes:
        train: To learn from.
        valid: To make choices on.
        test: To report on.
    """

    train: pl.DataFrame
    valid: pl.DataFrame
    test: pl.DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `fit` and `load` give. Its lists are Polars frames, with ids of the caller's type.

    Attributes:
        trained: Its `model` is the torch module, and its `inputs` number the users and items.
    """

    trained: "Trained"

    def __repr__(self) -> str:
        record, data = self.trained.record, self.trained.model.data
        size = f"{self.trained.inputs.rows['user_id'].n_unique():,} users, {data.items:,} items"
        score = "not validated"
        if record.objective:
            score = f"validation {record.objective} {record.valid_score:.4f}"
        return f"<{record.model}: {', '.join([size, *data.modalities, score])}>"

    @property
    def valid_score(self) -> float:
        """On the validation rows, to choose by: Recall@20, or for a rating model minus RMSE."""
        if (score := self.trained.record.valid_score) is None:
            raise InputError("This model was fitted with validate=False, so it has no such score.")
        return score

    @property
    def notes(self) -> list[str]:
        """How the frame was understood: its columns, events and ratings, and what was left out."""
        return list(map(_in_pythons_words, self.trained.record.notes))

    def recommend(
        self,
        users: _Ids | None = None,
        k: int = 10,
        *,
        kind: str = "for_you",
        items: _Ids | None = None,
    ) -> pl.DataFrame:
        """The best items, as user_id, rank, item_id and score.

        Args:
            users: One id or several; None for every user.
            k: The length of a list.
            kind: For users for_you, new or again. For a basket for_you or together.
            items: In place of `users`: one basket, oldest first. The list has no user_id.
        Raises:
            InputError: An unknown user or item, both at once, a bad `k` or `kind`, or a basket
                for a model that ranks only for its users.
        """
        with _mendable():
            if items is None:
                return self._lists.of_users(users, Kind.named(str(kind)), _length(k))
            if users is not None:
                raise InputError("Give either users, or the items of one basket.")
            return self._lists.of_basket(items, Kind.named(str(kind)), _length(k))

    def similar(self, items: _Ids | None = None, k: int = 10) -> pl.DataFrame:
        """Each item's substitutes, as for_item_id, rank, item_id and score.

        Args:
            items: One id or several; None for every item.
            k: The length of a list.
        Raises:
            InputError: An unknown item, or a bad `k`.
        """
        with _mendable():
            return self._lists.of_items(items, Kind.SIMILAR, _length(k))

    def evaluate(self, held_out: Frame, k: int | Sequence[int] = (10, 20)) -> dict[str, float]:
        """Each metric, such as "recall@20", and how many "users" it is the mean over.

        Args:
            held_out: Rows like those of `fit`. A user that the model does not know is left out,
                and such an item is a miss.
            k: The cutoffs.
        Raises:
            InputError: A bad frame or `k`, or no like to find.
        """
        from winnowrec.assets.in_memory.evaluating import evaluate

        with _mendable():
            cutoffs = resolve("evaluate", EvaluationSettings, {"cutoffs": k}).cutoffs
            return evaluate(self.trained, held_out, cutoffs)

    def save(self, path: _Path) -> None:
        """Write one file for `load`. It holds the users' rows too, since lists need them.

        Args:
            path: A file that exists is replaced.
        Raises:
            InputError: It cannot be written.
        """
        with _mendable():
            self.trained.save(_as_path(path))

    @cached_property
    def _lists(self) -> Lists:
        from winnowrec.assets.in_memory.lists import Lists

        return Lists(self.trained)


def fit(
    frame: Frame,
    items: Frame | None = None,
    model: str | type = registry.DEFAULT_MODEL,
    settings: Mapping[str, Any] | None = None,
    *,
    valid: Frame | None = None,
    validate: bool = True,
    images: _Path | None = None,
    vectors: Mapping[str, Any] | None = None,
    columns: _Columns | None = None,
    events: Mapping[str, float] | None = None,
    date_order: str | None = None,
    seed: int = 0,
) -> Model:
    """Train one model in memory.

    Without `valid`, it makes its choices on the newest rows and then trains again on all, as a
    champion does. With `valid`, it trains on `frame` alone, as in a paper.

    Args:
        frame: The interactions, as a pandas, Polars or Arrow table with the columns of `add`.
        items: Likewise, the items' titles, categories and so on.
        model: A model's name, or your own subclass of Recommender.
        settings: Such as {"width": 128, "like_threshold": 3}.
        valid: The rows to make choices on, such as the number of epochs.
        validate: False trains once on all rows. `settings` must then state `epochs` and the like.
        images: A folder of images, named by item id or in the items' column image.
        vectors: Your own item vectors by name: each a table, or a pair of ids and a matrix.
        columns: Your header for a role, such as {"item_id": "sku"}.
        events: Weights for types of event, such as {"view": 0.1}; 0 ignores one.
        date_order: mdy or dmy, for dates that may be either.
        seed: The same one gives the same model.
    Raises:
        InputError: A bad argument or frame, too few rows, or a failed training.
    """
    with _mendable():
        options = Options.of(
            settings=settings, columns=columns, events=events, date_order=date_order, seed=seed
        )
        rows = Rows.read("frame", frame, options, items)
        later = rows.for_later_frames(options)
        validation = None if valid is None else Rows.read("valid", valid, later)
        from winnowrec.assets.in_memory.content import Content
        from winnowrec.assets.in_memory.training import Training

        name, model_type = _named(model)
        options.check(name, model_type.config_type)
        folder = None if images is None else _as_path(images)
        content = Content(folder, {} if vectors is None else vectors)
        made_of = options, rows, validation, content, validate
        return Model(Training(name, model_type, isinstance(model, str), *made_of).run())


def load(path: _Path, model: type | None = None, *, device: str = "auto") -> Model:
    """Read what `save` wrote. Nothing in the file is executed.

    Args:
        path: The file.
        model: Your own class again, if `fit` was given one.
        device: auto, cpu or cuda.
    Raises:
        InputError: No such file, a damaged one, or a model that has changed since.
    """
    from winnowrec.assets.in_memory.trained import Trained

    with _mendable():
        resolve("load", DeviceSettings, {"device": device})
        return Model(Trained.load(_as_path(path), model and _named(model)[1], device))


def split(
    frame: Frame,
    method: str | None = None,
    shares: Sequence[float] = (80, 10, 10),
    *,
    core: int = 1,
    seed: int = 0,
    settings: Mapping[str, Any] | None = None,
    columns: _Columns | None = None,
    events: Mapping[str, float] | None = None,
    date_order: str | None = None,
) -> Splits:
    """Divide interactions into train, valid and test, as `add` does.

    A row that is malformed, cancelled or outside the k-core is in none.

    Args:
        frame: As for `fit`.
        method: random, user-time, time, leave-last-out or cold-item. None is user-time if the
            rows have times, and else random.
        shares: Percentages for train, valid and test.
        core: Keep only users and items with at least this many interactions.
        seed: Of the methods random and cold-item.
        settings: As for `fit`. allow_repeats and like_threshold count here.
        columns: As for `fit`.
        events: As for `fit`.
        date_order: As for `fit`.
    Raises:
        InputError: A bad argument or frame, or a split that would have no like.
    """
    with _mendable():
        options = Options.of(
            settings=settings, columns=columns, events=events, date_order=date_order
        )
        options.check()
        given = {"split": method, "shares": shares, "core": core, "split_seed": seed}
        options = options.model_copy(update={"settings": given | options.settings})
        return Splits(*splitting.split(frame, options))


def _named(model: object) -> tuple[str, Any]:
    from winnowrec.models.recommenders.base import Recommender

    if isinstance(model, str):
        return model, registry.model_type(model)
    if not inspect.isclass(model) or not issubclass(model, Recommender):
        raise InputError("model must be a name, or a subclass of Recommender: the class itself.")
    if inspect.isabstract(model):
        raise InputError(f"{model.__name__} lacks {', '.join(sorted(model.__abstractmethods__))}.")
    return model.__name__, model


def _length(k: object) -> int:
    try:
        return TypeAdapter(PositiveInt).validate_python(k)
    except ValidationError:
        raise InputError(f"k must be a whole number from 1 up, not {k!r:.60}.") from None


def _as_path(path: object) -> Path:
    if not isinstance(path, str | PathLike):
        raise InputError(f"A path is needed, not {type(path).__name__}.")
    return Path(path).expanduser()


@contextmanager
def _mendable() -> Iterator[None]:
    """One kind of error, which names arguments in place of the command line's options."""
    try:
        yield
    except (InputError, ModelError, OSError) as error:
        raise InputError(_in_pythons_words(str(error))) from error.__cause__


def _in_pythons_words(message: str) -> str:
    for option, argument in _OPTIONS_AS_ARGUMENTS.items():
        message = re.sub(option, argument, message)
    return message
