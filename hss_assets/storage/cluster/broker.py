"""The Redis through which runs reach the workers."""

from hss_assets.errors import OutageError
from hss_assets.settings import Settings
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, ClusterSettings, place_of

QUEUE = "dagster"
TRANSPORT_OPTIONS = {"socket_connect_timeout": 3, "socket_timeout": 10, "socket_keepalive": True}


def check_broker(settings: Settings) -> None:
    """Raise unless the broker, if there is one, answers."""
    if url := settings.section(ClusterSettings).broker_url:
        waiting_messages(url.get_secret_value())


def waiting_messages(url: str) -> int:
    from kombu import Connection
    from redis import RedisError

    with Connection(url, transport_options=TRANSPORT_OPTIONS) as connection:
        try:
            return int(connection.channel().queue_declare(QUEUE).message_count)
        except RedisError as error:
            raise OutageError(
                f"Redis at {place_of(url)} cannot be used: {error} Start it, or mend {BROKER_VARIABLE}."
            ) from None
