"""Images as glTF allows them: PNG or JPEG, and small enough to share a tile with their mesh."""

import io
from dataclasses import replace

from hss_assets.errors import InputError
from hss_assets.tiles.meshes import Texture

MAX_IMAGE_BYTES = 1_500_000
_MAX_SIDE_PX = 4096


def fit_texture(texture: Texture) -> Texture:
    """The texture itself where it will do, else a converted and, if need be, smaller one."""
    from PIL import Image

    try:
        image: Image.Image = Image.open(io.BytesIO(texture.image))
        image.load()
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as cause:
        raise InputError("A texture is damaged or is no image. Save it as PNG or JPEG.") from cause
    small = len(texture.image) <= MAX_IMAGE_BYTES and max(image.size) <= _MAX_SIDE_PX
    if small and image.format in ("PNG", "JPEG"):
        return texture

    see_through = texture.alpha_mode != "OPAQUE" and image.has_transparency_data
    image = image.convert("RGBA" if see_through else "RGB")
    side = min(max(image.size), _MAX_SIDE_PX)
    while True:
        image.thumbnail((side, side))
        encoded = io.BytesIO()
        image.save(encoded, "PNG" if see_through else "JPEG", quality=88)
        if encoded.tell() <= MAX_IMAGE_BYTES:
            return replace(texture, image=encoded.getvalue())
        side //= 2


def thumbnail(texture: Texture, side_px: int) -> Texture:
    """Of one that has been fitted."""
    from PIL import Image

    image: Image.Image = Image.open(io.BytesIO(texture.image))
    see_through = texture.alpha_mode != "OPAQUE" and image.has_transparency_data
    image.thumbnail((max(side_px, 1),) * 2)
    encoded = io.BytesIO()
    image.convert("RGBA" if see_through else "RGB").save(
        encoded, "PNG" if see_through else "JPEG", quality=80
    )
    return min(texture, replace(texture, image=encoded.getvalue()), key=lambda one: len(one.image))


def media_type(image: bytes) -> str:
    return "image/png" if image.startswith(b"\x89PNG") else "image/jpeg"
