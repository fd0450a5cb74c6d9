"""For Smart Sites without a client: the files are delivered, and the run lists what to enter."""

from hss_assets.publish.backends.interface import BackendContext, Outcome, PublicationSpec, ServiceSpec
from hss_assets.publish.items import TILES_PROTOCOL


class _ByHand:
    def __init__(self, context: BackendContext) -> None:
        self._keyword = context.keyword

    def made_for(self, name: str) -> list[str]:
        return []

    def withdraw(self, name: str) -> None:
        """The flow made nothing there."""


class FusionStudio(_ByHand):
    def publish(self, spec: ServiceSpec) -> Outcome:
        keyword = f"keyword {self._keyword}"
        return Outcome(
            to_do=[
                f'In Fusion Studio, add or refresh the data "{spec.data_path}" in the data root, {keyword}.',
                f'In Fusion Studio, have a product "{spec.name}" with that data, {keyword}.',
                f'In Fusion Studio, have a WFS service "{spec.name}" with that product, {keyword}.',
            ]
        )


class AdminApplication(_ByHand):
    def publish(self, spec: PublicationSpec) -> Outcome:
        titled = f'titled "{spec.title}", protocol {TILES_PROTOCOL}'
        steps = [f"In the Admin application, have a Datasource {titled}, URL {spec.tileset_url}"]
        if info := spec.feature_info:
            steps.append(
                f"In the Admin application, give it the feature info: id property {info.id_property}, "
                f"feature type {info.feature_type}, WFS URL {info.wfs_url}"
            )
        roles = ", ".join(spec.initial_roles) or "none"
        steps.append(
            f"In the Admin application, have a Publication {titled}, with that Datasource; roles: {roles}."
        )
        return Outcome(to_do=steps)
