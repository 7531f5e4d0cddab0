"""Typed settings as a command: flags outrank the environment, which outranks a TOML file."""

import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import click
from pydantic import BeforeValidator, Field, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, TomlConfigSettingsSource

from lungate.errors import LungateError, explain


class _TomlFile(TomlConfigSettingsSource):
    """Its keys may be spelled as the flags are, and it may start with the byte order mark that Windows adds."""

    def _read_file(self, file_path: Any) -> dict[str, Any]:
        try:
            table = tomllib.loads(file_path.read_text("utf-8-sig"))
        except ValueError as error:
            raise LungateError(f"{file_path} is no TOML file: {error}") from error
        return {key.replace("-", "_"): value for key, value in table.items()}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
        env_ignore_empty=True,
        enable_decoding=False,  # a list in a variable has commas, and is not JSON
    )

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: Any,
        env_settings: Any,
        dotenv_settings: Any,
        file_secret_settings: Any,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        """In order of rank."""
        prefix = env_settings.env_prefix
        if not prefix:  # made in code, where a shell's HOST or PORT must not count
            return (init_settings,)
        config = init_settings.init_kwargs.pop("config")
        file_settings = _TomlFile(settings_cls, config)
        # pydantic-settings would pass over a mistyped variable in silence.
        unknown = [f"{key} in {config}" for key in file_settings.toml_data if key not in cls.model_fields]
        for variable in os.environ:
            if variable.startswith(prefix) and variable.removeprefix(prefix).lower() not in cls.model_fields:
                unknown.append(variable)
        if unknown:
            raise LungateError(f"there is no such setting: {', '.join(unknown)}")
        return init_settings, env_settings, file_settings


def _split(value: Any) -> Any:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


Port = Annotated[int, Field(ge=0, le=65535)]
Address = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]
Commas = BeforeValidator(_split)


def load[S: Settings](kind: type[S], prefix: str, config: Path | None, flags: dict[str, Any]) -> S:
    given = {name: value for name, value in flags.items() if value is not None}
    arguments: dict[str, Any] = {"_env_prefix": prefix, "config": config, **given}
    try:
        return kind(**arguments)
    except ValidationError as error:
        raise LungateError(explain(error)) from error


def options(kind: type[Settings]) -> list[click.Parameter]:
    file = click.Path(exists=True, dir_okay=False, path_type=Path)
    config = click.Option(["--config"], type=file, help="A TOML file of these settings.")
    return [config, *(_option(name, field) for name, field in kind.model_fields.items())]


def _option(name: str, field: FieldInfo) -> click.Option:
    text = field.description
    if not field.is_required() and field.default not in (None, "", ()):
        text = f"{text} [default: {field.default}]"
    if "Path" in str(field):
        metavar = "PATH"
    elif isinstance(field.default, int | float):
        metavar = "N"
    else:
        metavar = "TEXT"
    return click.Option([f"--{name.replace('_', '-')}"], metavar=metavar, help=text)


def settings_command[S: Settings](kind: type[S], prefix: str) -> Callable[[Callable[[S], None]], click.Group]:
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
