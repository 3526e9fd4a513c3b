"""Field types for the spec's keys. Scalars arrive as text, spelt as the user typed them."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, StringConstraints
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema, core_schema

T = TypeVar("T")


# The base of every model of keys. A model's docstring is published in the JSON Schema, so this one has none.
class Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel, defer_build=True)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def any_case(*spellings: str) -> BeforeValidator:
    """A validator that accepts these words in any letter case, and gives the spelling listed here."""
    known = {spelling.lower(): spelling for spelling in spellings}
    return BeforeValidator(lambda value: known.get(value.strip().lower(), value) if isinstance(value, str) else value)


def _built_when_given(model: type[Keys], _handler: object) -> CoreSchema:
    return core_schema.no_info_plain_validator_function(model.model_validate, metadata={"model": model})


# Keys under a key. Their model is built only if a spec has them, since building all is a tenth of a short run.
Nested = Annotated[T, GetPydanticSchema(_built_when_given)]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed)]
AnyNumber = Annotated[list[T], BeforeValidator(_listed)]
