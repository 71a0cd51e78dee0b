"""Lets a family keep its shape fields in one dataclass."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Shape = TypeVar("Shape")
T = TypeVar("T")


def of_fields(shape: type[Shape], make: Callable[[Shape], T]) -> Callable[..., T]:
    """Gives `make` the signature of `shape`, from which the harness reads the shape fields."""

    @wraps(shape, assigned=(), updated=())
    def with_fields(**fields: Any) -> T:
        return make(shape(**fields))

    return with_fields


def require_within(shape: object, **limits: tuple[int, int]) -> None:
    """Raises ValueError for a field that is not from its least to its most."""
    for name, (least, most) in limits.items():
        if not least <= (value := getattr(shape, name)) <= most:
            raise ValueError(f"{name} must be from {least:,} to {most:,}, not {value:,}")
