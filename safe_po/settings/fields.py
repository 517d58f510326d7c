"""Settings are dataclass fields. One declaration gives the flag, the keyword, the file key and the checks."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from safe_po.system.errors import InputError

T = TypeVar("T")
Options = dict[str, Any]

# The field's words for two settings. Runs, sweeps' folders and public dataclasses keep the names on the left.
NEW_NAMES = {"copies": "num_envs", "skip_silent": "skip_inactive"}


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _whole_number(value: Any) -> Any:
    """Lets 1e6 stand for a million."""
    if isinstance(value, str) and "e" in value.lower():
        return TypeAdapter(float).validate_python(value)
    return _number(value)


def none_if_named(value: Any) -> Any:
    """A flag or a TOML file has only the word for it."""
    return None if isinstance(value, str) and value.strip().lower() == "none" else value


Whole = Annotated[int, BeforeValidator(_whole_number)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Finite = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[Finite, Field(gt=0)]
NonNegative = Annotated[Finite, Field(ge=0)]
Fraction = Annotated[Finite, Field(ge=0, le=1)]
Share = Annotated[Finite, Field(gt=0, le=1)]


def setting(default: T, description: str, *, textbook: T | str | None = None) -> T:
    """A dataclass field with its help. `textbook` is the paper's value, where the default departs from it."""
    return dataclasses.field(default=default, metadata={"help": description, "textbook": textbook})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def shown(name: str) -> str:
    """The flag as help and messages give it."""
    return flag(NEW_NAMES.get(name, name))


def checked(label: str, kind: Any, value: Any) -> Any:
    """`value` as the type `kind`; text is converted."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(f"{label} cannot be {value!r}: {reason}.") from None


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """An instance from those of `values` that are its fields."""
    kinds = get_type_hints(cls, include_extras=True)
    given = (name for name in field_names(cls) if name in values)
    return cls(**{name: checked(shown(name), kinds[name], values[name]) for name in given})


def field_names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def textbook_values(cls: Any) -> dict[str, Any]:
    values = {field.name: field.metadata.get("textbook") for field in dataclasses.fields(cls)}
    return {name: value for name, value in values.items() if value is not None}
