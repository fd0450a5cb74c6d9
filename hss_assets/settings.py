"""The data folder and its settings: `hss.toml`, overridden by `HSS_*` variables.

Each flow declares its own table as a `Section` and asks for it with `Settings.section`, so a
mistake in one flow's table stops that flow alone.
"""

import difflib
import os
import re
import tomllib
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from hss_assets.errors import SettingsError
from hss_assets.redaction import note_secrets
from hss_assets.text import read_text

SETTINGS_FILE = "hss.toml"
OWN_VARIABLES = ("HSS_DATA", "HSS_DAGSTER_PORT")
"""Those that stand for no key."""
ANY_NAME = "\0"
# `Path` makes one slash of the two. A user and a password are left out.
_ADDRESS = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+):/+(?:.*@)?(.*)")
# Kubernetes gives every container these for a service named hss or hss-anything, so one named
# hss-server brings HSS_SERVER_PORT=tcp://10.0.0.1:8000.
_OF_A_SERVICE = re.compile(
    r"HSS_(\w+_)?(SERVICE_(HOST|PORT\w*)=|PORT_\d+_(TCP|UDP|SCTP)\w*=|PORT=(tcp|udp|sctp)://)"
)


class Group(BaseModel):
    """A table of settings. Unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Section(Group):
    """A top-level table of `hss.toml`."""

    table: ClassVar[str]


def _usable_cores() -> int:
    """In a container, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class General(Group):
    """The keys that stand above every table."""

    settle_seconds: float = Field(5, ge=0)
    """How long files must have stopped changing before they are read."""
    workers: int = Field(default_factory=_usable_cores, ge=1)
    """How many processes a run may use. The default is the number of usable cores."""


G = TypeVar("G", bound=Group)
S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class Settings:
    data: Path
    settle_seconds: float
    workers: int
    document: Mapping[str, Any] = field(repr=False)
    environment: Mapping[str, str] = field(repr=False)
    _sections: dict[type, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def var(self) -> Path:
        return self.data / "var"

    @cached_property
    def kept(self) -> Path:
        """What cannot be rebuilt from the inputs, and belongs in a back-up."""
        return self.var / "kept"

    @cached_property
    def derived(self) -> Path:
        """What hss rebuilds when it is missing."""
        return self.var / "derived"

    @cached_property
    def locks(self) -> Path:
        return self.var / "locks"

    def path(self, setting: str | Path, name: str | None = None) -> Path:
        """A path from a setting; a relative one starts at the data folder."""
        if address := _ADDRESS.match(str(setting)):
            raise SettingsError(
                f"{f'`{name}`' if name else 'A setting'} takes a path, not the address {address[1]}://"
                f"{address[2]}. Mount it, and name the folder that it is mounted on."
            )
        return Path(os.path.abspath(self.data / Path(setting).expanduser()))

    def section(self, model: type[S]) -> S:
        if model not in self._sections:
            table = self.document.get(model.table, {})
            self._sections[model] = _parse(model, table, (model.table,), self.data, self.environment)
        return self._sections[model]

    def reload(self) -> "Settings":
        """With `hss.toml` as it is now."""
        fresh = load_settings(self.data, self.environment)
        # By their text, since 1, 1.0 and true are equal in Python.
        is_same = fresh == self and repr(fresh.document) == repr(self.document)
        return self if is_same else fresh

    @property
    def is_plain(self) -> bool:
        """Nothing is set that a flow would have to recognise."""
        plain = {*OWN_VARIABLES, *(variable_of([key]) for key in General.model_fields)}
        given = {name for name in self.environment if name.upper().startswith("HSS_")}
        return self.document.keys() <= General.model_fields.keys() and given <= plain

    def refuse_unknown_tables(self, sections: Iterable[type[Section]]) -> None:
        known = [*General.model_fields, *(section.table for section in sections)]
        problems = [_unknown_key((key,), known) for key in self.document if key not in known]
        if problems:
            raise SettingsError(f"{self.data / SETTINGS_FILE}: {'; '.join(problems)}")


def load_settings(data: Path | str | None = None, environment: Mapping[str, str] | None = None) -> Settings:
    """Read the settings of a data folder: the given one, else `HSS_DATA`, else `./data`."""
    plain = default_settings(data, environment)
    file = plain.data / SETTINGS_FILE
    document = read_toml(file, SettingsError) if file.exists() else {}
    top = {key: document[key] for key in General.model_fields if key in document}
    general = _parse(General, top, (), plain.data, plain.environment)
    return Settings(plain.data, general.settle_seconds, general.workers, document, plain.environment)


def default_settings(
    data: Path | str | None = None, environment: Mapping[str, str] | None = None
) -> Settings:
    """As if there were no `hss.toml`, for telling of a mistake in it."""
    environment = {
        name: value
        for name, value in (os.environ if environment is None else environment).items()
        if not _OF_A_SERVICE.match(f"{name}={value}")
    }
    note_secrets(environment)
    folder = Path(os.path.abspath(Path(data or environment.get("HSS_DATA") or "data").expanduser()))
    general = General()
    return Settings(folder, general.settle_seconds, general.workers, {}, environment)


def read_toml(file: Path, error: type[Exception]) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(file))
    except UnicodeDecodeError as cause:
        raise error(f"{file} is not UTF-8 text (byte {cause.start}). Save it as UTF-8.") from cause
    except tomllib.TOMLDecodeError as cause:
        raise error(
            f"{file} is not valid TOML: {cause}. Text needs quotes, a number a decimal point, "
            "and a Windows path single quotes."
        ) from cause
    except (ValueError, RecursionError) as cause:
        raise error(
            f"{file} holds a number that is too long, or lists that are nested too deeply."
        ) from cause
    except OSError as cause:
        raise error(f"{file} cannot be read: {cause.strerror}.") from cause


def describe_mistakes(model: type[BaseModel], error: ValidationError, place: tuple[str, ...] = ()) -> str:
    """Every mistake in a table, each with its key, and for an unknown key the nearest known one."""
    problems = []
    for mistake in error.errors(include_input=False, include_url=False):
        inner = tuple(str(part) for part in mistake["loc"])
        if mistake["type"] == "extra_forbidden":
            problems.append(_unknown_key((*place, *inner), _keys_at(model, inner[:-1])))
        else:
            message = mistake["msg"].removeprefix("Value error, ")
            problems.append(f"`{'.'.join((*place, *inner))}`: {message}" if place or inner else message)
    return "; ".join(problems)


def variable_of(path: Iterable[str]) -> str:
    return "HSS_" + "".join(c if c.isalnum() else "_" for c in "_".join(path).upper())


def key_paths(
    model: type[BaseModel], table: Any, place: tuple[str, ...], env: Mapping[str, str]
) -> Iterator[tuple[tuple[str, ...], bool]]:
    """Every key's path, and whether it is a secret. `ANY_NAME` stands for a table that is not declared."""
    for name, declared in model.model_fields.items():
        here = (*place, declared.alias or name)
        kinds = list(_kinds(declared.annotation))
        yield here, SecretStr in kinds
        if inner := _model_among(kinds):
            value = table.get(here[-1]) if isinstance(table, dict) else None
            value = _from_variable(env[variable_of(here)], kinds) if env.get(variable_of(here)) else value
            if {dict, list} & set(kinds):
                items = dict(enumerate(value)) if isinstance(value, list) else value
                for key, item in {**(items if isinstance(items, dict) else {}), ANY_NAME: {}}.items():
                    yield from key_paths(inner, item, (*here, str(key)), env)
            else:
                yield from key_paths(inner, value, here, env)


def _parse(model: type[G], table: Any, place: tuple[str, ...], data: Path, env: Mapping[str, str]) -> G:
    try:
        return model.model_validate(_overridden(model, table, place, env))
    except ValidationError as error:
        # The cause is dropped because it quotes the values, and one may be a secret.
        paths = [(*place, *map(str, mistake["loc"])) for mistake in error.errors(include_input=False)]
        sources = dict.fromkeys(source for path in paths for source in _sources(path, data, env))
        raise SettingsError(f"{' or '.join(sources)}: {describe_mistakes(model, error, place)}") from None


def _sources(path: tuple[str, ...], data: Path, env: Mapping[str, str]) -> list[str]:
    """Where a key got its value. A table may have it from the file and from variables."""
    for length in range(len(path), 0, -1):
        if env.get(variable := variable_of(path[:length])):
            return [variable]
    inner = sorted(name for name in env if name.startswith(f"{variable_of(path)}_") and env[name])
    return [str(data / SETTINGS_FILE), *inner]


def _overridden(
    model: type[BaseModel], table: Any, place: tuple[str, ...], env: Mapping[str, str], in_file: bool = True
) -> Any:
    """The table with the environment's values laid over it, at every depth."""
    if not isinstance(table, dict):
        return table
    merged = dict(table)
    for name, declared in model.model_fields.items():
        key = declared.alias or name
        here = (*place, key)
        variable = variable_of(here)
        kinds = list(_kinds(declared.annotation))
        inner = _model_among(kinds)
        if SecretStr in kinds and key in table and in_file:
            raise SettingsError(
                f"{SETTINGS_FILE}: `{'.'.join(here)}` is a secret. Remove it and set {variable} instead."
            )
        deeper = partial(_overridden, env=env, in_file=in_file and not env.get(variable))
        if env.get(variable):
            merged[key] = _from_variable(env[variable], kinds)
        if inner and dict in kinds and isinstance(merged.get(key), dict):
            merged[key] = {k: deeper(inner, v, (*here, k)) for k, v in merged[key].items()}
        elif inner and list in kinds and isinstance(merged.get(key), list):
            merged[key] = [deeper(inner, v, (*here, str(i))) for i, v in enumerate(merged[key])]
        elif inner and not {dict, list} & set(kinds):
            nested = deeper(inner, merged.get(key, {}), here)
            if nested:
                merged[key] = nested
    return merged


def _from_variable(text: str, kinds: list[Any]) -> Any:
    """A list or table is written as in TOML; a list may also be plain items between commas."""
    if SecretStr in kinds and not {list, dict} & set(kinds):
        return text
    if {list, dict} & set(kinds) and text.lstrip().startswith(("[", "{")):
        try:
            return tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            return text
    return [item.strip() for item in text.split(",")] if list in kinds else text


def _kinds(annotation: Any) -> Iterator[Any]:
    """Every type that an annotation mentions, with each kind of container as `list` or `dict`."""
    origin = typing.get_origin(annotation) or annotation
    if isinstance(origin, type):
        if issubclass(origin, Mapping):
            yield dict
        else:
            yield list if issubclass(origin, list | tuple | set | frozenset) else origin
    for argument in typing.get_args(annotation):
        yield from _kinds(argument)


def _model_among(kinds: Iterable[Any]) -> type[BaseModel] | None:
    return next((kind for kind in kinds if issubclass(kind, BaseModel)), None)


def _keys_at(model: type[BaseModel], path: tuple[str, ...]) -> list[str]:
    for part in path:
        if part in model.model_fields:
            model = _model_among(_kinds(model.model_fields[part].annotation)) or model
    return [declared.alias or name for name, declared in model.model_fields.items()]


def _unknown_key(path: tuple[str, ...], known: list[str]) -> str:
    nearest = difflib.get_close_matches(path[-1].lower(), known, n=1)
    mend = f"did you mean `{nearest[0]}`?" if nearest else f"the keys there are {', '.join(sorted(known))}"
    return f"`{'.'.join(path)}` is not a setting; {mend}"
