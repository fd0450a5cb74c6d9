from pathlib import PurePosixPath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hss_assets.ngsi.rules.routing import Route
from hss_assets.ngsi.settings import Layout
from hss_assets.ngsi.sinks.names import Refused, file_name, table_name


def route(path="/4wheels", parts=("car1", "car"), service="vehicles"):
    return Route(service, path, "_".join(parts), parts, None, None, ())


@pytest.mark.parametrize(
    ("model", "at_root", "plain", "encoded"),
    [
        ("dm-by-service-path", None, "4wheels", "x002f4wheels"),
        ("dm-by-entity", "car1_car", "4wheels_car1_car", "x002f4wheelsxffffcar1xffffcar"),
        ("dm-by-entity-type", "car", "4wheels_car", "x002f4wheelsxffffcar"),
        ("dm-by-fixed-entity-type", "car", "car", "car"),
        ("dm-by-attribute", "car1_car_oil", "4wheels_car1_car_oil", "x002f4wheelsxffffcar1xffffcarxffffoil"),
    ],
)
def test_tables_by_data_model(model, at_root, plain, encoded):
    assert table_name(Layout(data_model=model), route(), "oil") == ("vehicles", plain)
    assert table_name(Layout(data_model=model, enable_encoding=True), route(), "oil") == ("vehicles", encoded)
    if at_root:
        assert table_name(Layout(data_model=model), route("/"), "oil")[1] == at_root
    else:
        with pytest.raises(Refused, match="path /"):
            table_name(Layout(data_model=model), route("/"), "oil")


@pytest.mark.parametrize(
    ("layout", "where", "table"),
    [
        ({}, route("/A/b", ("urn:x:1.é", "T-1")), "a_b_urn_x_1.__t-1"),
        ({"data_model": "dm-by-entity-type"}, route(parts=("grouped",)), "4wheels_grouped"),
        (
            {"enable_encoding": True},
            route("/", ("Ax00e9=", "🔋")),
            "x002fxffffx0041xx00e9xffffxffffxd83dxdd0b",
        ),
        (
            {"enable_encoding": True, "data_model": "dm-by-entity-type"},
            route("/", ("a", "Car")),
            "x002fxffffcar",
        ),
        ({}, route("/", ("a" * 61, "b")), "a" * 61 + "_b"),
    ],
)
def test_characters_in_table_names(layout, where, table):
    assert table_name(Layout(**layout), where, "")[1] == table


def test_a_name_is_never_cut_short():
    with pytest.raises(Refused, match="63"):
        table_name(Layout(), route("/", ("a" * 62, "b")), "")
    with pytest.raises(Refused, match="255"):
        file_name(Layout(), route("/", ("a" * 250, "b")), "")


@pytest.mark.parametrize(
    ("layout", "where", "name"),
    [
        ({}, route(), "vehicles/4wheels/car1_car/car1_car.txt"),
        ({}, route("/", ("u:1", "Car")), "vehicles/u_1_Car/u_1_Car.txt"),
        ({"enable_lowercase": True}, route("/A/b", ("All",)), "vehicles/a/b/all/all.txt"),
        ({"enable_encoding": True}, route(), "vehicles/4wheels/car1xffffcar/car1xffffcar.txt"),
        ({"enable_encoding": True}, route("/", ("U:a/b",)), "vehicles/U:ax002fb/U:ax002fb.txt"),
        ({"data_model": "dm-by-service-path"}, route(), "vehicles/4wheels/4wheels.txt"),
    ],
)
def test_files(layout, where, name):
    assert file_name(Layout(**layout), where, "") == name


NAMES = st.text("./\\\0at", min_size=1, max_size=6)


@given(NAMES, NAMES, NAMES, st.booleans())
@example("..", "../..", "..", False)
@example("..", "a.txt", ".", True)
def test_a_file_stays_inside_its_folder(service, path, destination, encoding):
    name = file_name(Layout(enable_encoding=encoding), route(f"/{path}", (destination,), service), "")
    assert PurePosixPath(name).parts == tuple(name.split("/"))
    assert not any(step == ".." or step.endswith(".txt") for step in name.split("/")[:-1])
    assert "\0" not in name
