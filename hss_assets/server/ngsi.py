"""The routes of the ngsi flow."""

from fastapi import APIRouter

from hss_assets.settings import Settings


def build_router(settings: Settings) -> APIRouter:
    return APIRouter()
