"""What several request bodies have in common."""

from typing import Annotated

from pydantic import BeforeValidator

from winnowrec.data_lake.errors import InputError
from winnowrec.data_lake.ids import id_text


def _as_text(value: object) -> str:
    try:
        return id_text(value)
    except InputError as error:
        raise ValueError(str(error)) from None  # for a 422 that names the field


Id = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | int)]
