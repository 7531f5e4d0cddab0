"""Typed settings as a command: flags outrank the environment, which outranks a TOML file."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import click
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lungate.errors import LungateError, explain


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Port = Annotated[int, Field(ge=0, le=65535)]
Address = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]
Commas = BeforeValidator(_split)

S = TypeVar("S", bound=Settings)


def load(kind: type[S], prefix: str, config: Path | None, flags: dict[str, Any]) -> S:
    values: dict[str, Any] = {}
    if config:
        try:
            values = {
                key.replace("-", "_"): value for key, value in tomllib.loads(config.read_text("utf-8-sig")).items()
            }
        except ValueError as error:
            raise LungateError(f"{config} is no TOML file: {error}") from error
    environment = {
        key.removeprefix(prefix).lower(): value for key, value in os.environ.items() if key.startswith(prefix)
    }
    unknown = [f"{key} in {config}" for key in values if key not in kind.model_fields]
    unknown += [prefix + key.upper() for key in environment if key not in kind.model_fields]
    if unknown:
        raise LungateError(f"there is no such setting: {', '.join(unknown)}")
    values |= {key: value for key, value in environment.items() if value}
    try:
        return kind.model_validate(values | {key: value for key, value in flags.items() if value is not None})
    except ValidationError as error:
        raise LungateError(explain(error)) from error


def options(kind: type[Settings]) -> list[click.Parameter]:
    config = click.Path(exists=True, dir_okay=False, path_type=Path)
    found: list[click.Parameter] = [click.Option(["--config"], type=config, help="A TOML file of these settings.")]
    for name, field in kind.model_fields.items():
        shown = "" if field.is_required() or field.default in (None, "", ()) else f" [default: {field.default}]"
        metavar = "PATH" if "Path" in str(field) else "N" if isinstance(field.default, int | float) else "TEXT"
        found.append(click.Option([f"--{name.replace('_', '-')}"], metavar=metavar, help=f"{field.description}{shown}"))
    return found


def settings_command(kind: type[S], prefix: str) -> Callable[[Callable[[S], None]], click.Group]:
    """A command that runs with its settings. Sub-commands added to it get them as their `obj`."""

    def decorate(run: Callable[[S], None]) -> click.Group:
        def callback(config: Path | None, **flags: Any) -> None:
            context = click.get_current_context()
            context.obj = load(kind, prefix, config, flags)
            if context.invoked_subcommand is None:
                run(context.obj)

        epilog = f"Each option may also be set in the environment, as {prefix}NAME."
        return click.Group(
            callback=callback,
            params=options(kind),
            help=run.__doc__,
            epilog=epilog,
            invoke_without_command=True,
            subcommand_metavar="",
        )

    return decorate
