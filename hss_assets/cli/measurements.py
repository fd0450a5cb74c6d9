"""The measurements flow's commands."""

from hss_assets.cli.arguments import Commands


def register(commands: Commands) -> None:
    pass
