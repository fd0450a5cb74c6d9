import duckdb
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from hss_assets.meter_hierarchy import Hierarchy
from hss_assets.site.meters import read_meters

IDS = st.sampled_from("abcd")
KEYS = st.tuples(st.sampled_from("pq"), IDS)


def table(rows, *names):
    schema = pa.schema(dict.fromkeys(("provider_id", "meter_id", *names), pa.string()))
    return pa.Table.from_pylist([dict(zip(schema.names, row, strict=False)) for row in rows], schema)


@given(st.dictionaries(KEYS, st.none() | IDS), st.sets(KEYS))
def test_the_meters_above_one_are_those_that_usage_finds(parents, reporting):
    """Or `building_energy` and `hss usage` would disagree on what is a sub-meter."""
    with duckdb.connect() as connection:
        records = [(*key, parent) for key, parent in parents.items()]
        connection.register("meters", table(records, "parent", "location"))
        connection.register("heard", table(reporting, "location"))
        connection.execute("CREATE VIEW series AS SELECT *, true AS has_energy FROM heard")
        connection.execute("CREATE VIEW measurements AS FROM heard")
        linked, _ = read_meters(connection)
        found = {meter.key: set(meter.above) for meter in linked}
    usage = Hierarchy(parents, reporting)
    for key in reporting:
        assert found[key] == {other for other in reporting if usage.identity(other) in usage.above(key)}
