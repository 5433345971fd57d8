"""What the jsonschema package says of an answer, with formats checked."""

import json
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import jsonschema  # type: ignore[import-untyped]


def multiple_of(validator: Any, factor: float, value: Any, _schema: Any) -> Iterator[Exception]:
    """In decimal, as the standard has it. The package divides doubles, so 0.07 fails for 0.01."""
    exact = getattr(value, "text", value)
    if validator.is_type(value, "number") and Fraction(exact) % Fraction(str(factor)):
        yield jsonschema.ValidationError(f"{value} is not a multiple of {factor}")


class Number(float):
    text: str

    def __init__(self, text: str) -> None:
        self.text = text


def problem_with(answer: str, schema: Any) -> str | None:
    draft = jsonschema.validators.validator_for(schema)
    exact = jsonschema.validators.extend(draft, {"multipleOf": multiple_of})
    validator = exact(schema, format_checker=draft.FORMAT_CHECKER)
    error = next(validator.iter_errors(json.loads(answer, parse_float=Number)), None)
    return error and f"{error.message} at {error.json_path}"
