"""Who may see a group, deliver to it, and say what it must hold."""

from fastapi import HTTPException, Request

from hss_assets.bim.formats import is_setting
from hss_assets.bim.inbox.uploads import refuse_bad_path
from hss_assets.bim.stage import BimStage
from hss_assets.flows import connect_s3
from hss_assets.server.access import caller_of
from hss_assets.server.callers import ADMIN, READER, WRITER, Caller
from hss_assets.settings import Settings


def may_send(caller: Caller, group: str) -> bool:
    return caller.has_any([WRITER]) if caller.groups is None else group in caller.groups


def may_see(caller: Caller, group: str) -> bool:
    return may_send(caller, group) or (caller.groups is None and caller.has_any([READER]))


def open_stage(settings: Settings) -> BimStage:
    return BimStage(settings.reload(), connect_s3)


def stage_for(settings: Settings, request: Request, group: str, *, sends: bool = False) -> BimStage:
    """The refusal is the same whether or not the group exists."""
    if not (may_send if sends else may_see)(caller_of(request), group):
        role = WRITER if sends else READER
        raise HTTPException(403, f"This needs a token for that group, or one for all with the role {role}.")
    stage = open_stage(settings)
    stage.refuse_bad_name(group)
    return stage


def admit_file(request: Request, group: str, name: str) -> None:
    refuse_bad_path(group)
    refuse_bad_path(name)
    if is_setting(name) and not caller_of(request).may_do_all:
        raise HTTPException(403, f"{name} holds the group's settings or requirements. That needs {ADMIN}.")


def name_of(request: Request) -> str:
    return caller_of(request).name.removeprefix("tokens.")
