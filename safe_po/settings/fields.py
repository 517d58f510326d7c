"""Settings are dataclass fields. One declaration gives the flag, the keyword, the file key and the checks."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar, get_type_hints

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from safe_po.system.errors import InputError

T = TypeVar("T")
_GROUP = "safe_po.group"
Options = dict[str, Any]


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


def texts(value: Any) -> list[str]:
    """The word none stands for an empty list, which a flag cannot give."""
    given = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(text, str) and text.isprintable() for text in given):
        raise ValueError("it should be text, or a list of texts")
    if None in map(none_if_named, given) and len(given) > 1:
        raise ValueError("its values hold together, in a sweep too, so none should stand alone")
    return [text for text in given if none_if_named(text) is not None]


def words(value: Any) -> list[str]:
    """Reads "time,spent" and ["Spent", "time"] alike."""
    return sorted(set(" ".join(texts(value)).lower().replace(",", " ").split()))


Whole = Annotated[int, BeforeValidator(_whole_number)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Finite = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_number)]
Positive = Annotated[Finite, Field(gt=0)]
NonNegative = Annotated[Finite, Field(ge=0)]
Fraction = Annotated[Finite, Field(ge=0, le=1)]
Share = Annotated[Finite, Field(gt=0, le=1)]
ProperShare = Annotated[Finite, Field(gt=0, lt=1)]


def setting(default: T, description: str, *, textbook: T | str | None = None) -> T:
    """A dataclass field with its help. `textbook` is the paper's value, where the default departs from it."""
    return dataclasses.field(default=default, metadata={"help": description, "textbook": textbook})


def group(defaults: T, *, textbook: Mapping[str, Any] | None = None) -> T:
    """A field that holds a dataclass of settings. To a user, each of those is a setting like any other."""
    return dataclasses.field(default=defaults, metadata={_GROUP: textbook or {}})


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def checked(label: str, kind: Any, value: Any) -> Any:
    """`value` as the type `kind`; text is converted."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        raise InputError(f"{label} cannot be {value!r}: {reason}.") from None


def build(cls: type[T], values: Mapping[str, Any]) -> T:
    """An instance from those of `values` that are its settings."""
    given = {
        name: checked(flag(name), kind, values[name])
        for name, kind in kinds_of(cls).items()
        if name in values
    }
    groups = {
        field.name: dataclasses.replace(
            defaults, **{name: given.pop(name) for name in field_names(defaults) if name in given}
        )
        for field, defaults in _groups(cls)
    }
    return cls(**given, **groups)


def fields_of(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    """Each setting's declaration, with groups opened."""
    found: dict[str, dataclasses.Field[Any]] = {}
    for field in dataclasses.fields(cls):
        found |= fields_of(field.default) if _GROUP in field.metadata else {field.name: field}
    return found


def field_names(cls: Any) -> list[str]:
    return list(fields_of(cls))


def kinds_of(cls: type[Any]) -> dict[str, Any]:
    """Each setting's type, with its checks."""
    kinds = get_type_hints(cls, include_extras=True)
    for _, defaults in _groups(cls):
        kinds |= kinds_of(type(defaults))
    return {name: kinds[name] for name in fields_of(cls)}


def values_of(settings: Any) -> Options:
    values = dataclasses.asdict(settings)
    for field, _ in _groups(settings):
        values |= values.pop(field.name)
    return values


def textbook_values(cls: Any) -> Options:
    values = {name: field.metadata.get("textbook") for name, field in fields_of(cls).items()}
    for field, _ in _groups(cls):
        values |= field.metadata[_GROUP]
    return {name: value for name, value in values.items() if value is not None}


def _groups(cls: Any) -> list[tuple[dataclasses.Field[Any], Any]]:
    return [(field, field.default) for field in dataclasses.fields(cls) if _GROUP in field.metadata]
