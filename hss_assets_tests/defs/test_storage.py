import dagster as dg
import pytest
from dagster._core.definitions.run_request import InstigatorType
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.scheduler.instigation import InstigatorState, InstigatorStatus, SensorInstigatorData
from dagster._core.storage.schedules import SqliteScheduleStorage

from hss_assets.defs.storage import Ticks


def sensor(name):
    origin = RemoteInstigatorOrigin(RemoteRepositoryOrigin(RegisteredCodeLocationOrigin("hss"), "all"), name)
    return InstigatorState(origin, InstigatorType.SENSOR, InstigatorStatus.RUNNING, SensorInstigatorData())


def rows(storage):
    with storage.connect() as connection:
        return [
            connection.exec_driver_sql(f"SELECT selector_id, status, {body} FROM {table}").all()
            for table, body in (("jobs", "job_body"), ("instigators", "instigator_body"))
        ]


def test_a_sensors_state_is_stored_as_dagster_stores_it(tmp_path):
    Ticks.from_config_value(None, {"base_dir": str(tmp_path / "ours")}).dispose()
    ours = Ticks.from_config_value(None, {"base_dir": str(tmp_path / "ours")})
    theirs = SqliteScheduleStorage.from_local(str(tmp_path / "theirs"))
    changed = sensor("a").with_status(InstigatorStatus.STOPPED).with_data(SensorInstigatorData(cursor="7"))
    for storage in (ours, theirs):
        storage.add_instigator_state(sensor("a"))
        storage.add_instigator_state(sensor("b"))
        storage.update_instigator_state(changed)
        with pytest.raises(dg.DagsterInvariantViolationError):
            storage.update_instigator_state(sensor("unknown"))
        assert storage.get_instigator_state(changed.instigator_origin_id, changed.selector_id) == changed
    assert rows(ours) == rows(theirs)
