"""Telling a usable texture from a damaged one while its model can still do without it."""

from hss_assets.bim.notices import Notice
from hss_assets.errors import InputError
from hss_assets.tiles.meshes import Texture
from hss_assets.tiles.textures import fit_texture
from hss_assets.wording import first_few


def usable(texture: Texture) -> Texture | None:
    try:
        return fit_texture(texture)
    except InputError:
        return None


def lost_textures(names: list[str]) -> list[Notice]:
    message = (
        f"These textures are missing or unreadable, so their surfaces are drawn plain: {first_few(names)}. "
        "Put them into the group's folder as PNG or JPEG."
    )
    return [Notice("meshing", message)] if names else []
