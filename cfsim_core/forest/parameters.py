"""Validation of the public forests' constructor parameters.

Each constrained type has a `description`, which completes the error message "... must be <description>".
"""

from numbers import Integral, Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError


class InvalidParameterError(ValueError, TypeError):
    """A constructor parameter has an invalid type or value. The base classes match scikit-learn's error."""


class ParameterSchema(BaseModel):
    """Constraints on an estimator's attributes. Strict mode rejects conversions such as "5" or 5.0 to 5."""

    model_config = ConfigDict(strict=True, from_attributes=True, arbitrary_types_allowed=True, allow_inf_nan=False)


def validate_parameters(estimator: object, schema: type[ParameterSchema]) -> None:
    """Raise `InvalidParameterError` for the first attribute of `estimator` that violates `schema`."""
    try:
        schema.model_validate(estimator)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        raise InvalidParameterError(
            f"The {name!r} parameter of {type(estimator).__name__} must be {schema.model_fields[name].description}. "
            f"Got {getattr(estimator, name)!r} instead."
        ) from None


def _require_categories(value: Any) -> Any:
    is_array_like = not np.isscalar(value) and (hasattr(value, "__len__") or hasattr(value, "__array__"))
    if is_array_like or (isinstance(value, str) and value == "auto"):
        return value
    raise ValueError("categories must be 'auto' or array-like")


# Strict mode alone would reject numpy scalars, which parameter grids often contain.
Integer = Annotated[int, BeforeValidator(lambda value: int(value) if isinstance(value, Integral) else value)]
RealNumber = Annotated[float, BeforeValidator(lambda value: float(value) if isinstance(value, Real) else value)]
Boolean = Annotated[
    bool,
    BeforeValidator(lambda value: bool(value) if isinstance(value, np.bool_) else value),
    Field(description="a bool"),
]

PositiveInteger = Annotated[Integer, Field(ge=1, description="an int >= 1")]
IntegerAtLeastTwo = Annotated[Integer, Field(ge=2, description="an int >= 2")]
MaxDepth = Annotated[PositiveInteger | None, Field(description="an int >= 1 or None")]
MaxFeatures = Annotated[
    PositiveInteger | Annotated[RealNumber, Field(gt=0, le=1)] | Literal["sqrt", "log2"] | None,
    Field(description="an int >= 1, a float in (0, 1], 'sqrt', 'log2' or None"),
]
RandomState = Annotated[
    Annotated[Integer, Field(ge=0, lt=2**32)] | np.random.RandomState | None,
    Field(description="an int in [0, 2**32 - 1], a numpy RandomState or None"),
]
Categories = Annotated[Any, AfterValidator(_require_categories), Field(description="'auto' or an array-like")]
