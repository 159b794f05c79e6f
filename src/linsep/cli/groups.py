"""Let a command take a dataclass of flags as one argument, so that commands can share flags."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any


def with_groups_spread(command: Callable[..., Any]) -> Callable[..., Any]:
    """The same command as typer wants it, with an argument for each field of each dataclass."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: one.annotation for name, one in parameters.items() if is_dataclass(one.annotation)
    }
    spread = [
        flag.replace(kind=flag.KEYWORD_ONLY)
        for name, one in parameters.items()
        for flag in (
            inspect.signature(groups[name]).parameters.values() if name in groups else [one]
        )
    ]

    @wraps(command)
    def gathering(**flags: Any) -> Any:
        gathered = {
            name: group(**{field.name: flags.pop(field.name) for field in fields(group)})
            for name, group in groups.items()
        }
        return command(**flags, **gathered)

    gathering.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathering.__annotations__ = {flag.name: flag.annotation for flag in spread}
    return gathering
