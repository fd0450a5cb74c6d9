import pytest

from hss_assets.cli.main import COMMANDS, build_parser, main
from hss_assets.flows import SECTIONS
from hss_assets.operations.settings import ServerSettings
from hss_assets.operations.variables import find_strays
from hss_assets.redaction import is_secret, redact
from hss_assets.settings import key_paths, load_settings, variable_of


def strays(site, **variables):
    site.write("hss.toml", "[ngsi.postgresql.dash-boards]\nhost = 'db'")
    return [(s.kind, s.message) for s in find_strays(load_settings(site.data, variables), SECTIONS)]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("HSS_WORKRES", "HSS_WORKERS"),
        ("hss_workers", "HSS_WORKERS"),
        ("HSS_SETTLE_SECOND", "HSS_SETTLE_SECONDS"),
        ("HSS_INBOX", "HSS_BIM_INBOX"),
        ("HSS_WEBHOOK_URL", "HSS_ALERTS_WEBHOOK_URL"),
        ("HSS_BIM__INBOX", "HSS_BIM_INBOX"),
        ("HSS_SERVER_ADMINTOKEN", "HSS_SERVER_ADMIN_TOKEN"),
        ("HSS_PUBLISH_TILES_SFTP_PASS", "HSS_PUBLISH_TILES_SFTP_PASSWORD"),
        ("HSS_NGSI_POSTGRESQL_DASH_BOARDS_PASWORD", "HSS_NGSI_POSTGRESQL_DASH_BOARDS_PASSWORD"),
    ],
)
def test_a_mistyped_variable_names_the_nearest(site, typed, meant):
    assert strays(site, **{typed: "1"}) == [("mistyped", f"{typed} is not a setting; did you mean {meant}?")]


def test_the_secret_of_a_table_that_is_not_declared_is_only_pointed_out(site):
    ((kind, message),) = strays(site, HSS_NGSI_POSTGRESQL_DASHBOARDS_PASSWORD="1")
    assert (kind, "HSS_NGSI_POSTGRESQL_DASH_BOARDS_PASSWORD?" in message) == ("undeclared", True)


def test_what_others_set_is_no_mistake(site):
    cluster = {"HSS_SERVICE_HOST": "10.0.0.1", "HSS_PORT": "tcp://10.0.0.1:80", "HSS_PORT_80_TCP_PORT": "80"}
    assert strays(site, **cluster, HSS_DATA="a", HSS_WORKRES="") == []
    for name in ("HOME", "URL", "SERVER_URL", "TOKEN", "VERSION", "USER", "PORT", "ROOT"):
        assert [kind for kind, _ in strays(site, **{f"HSS_{name}": "1"})] == ["foreign"]


def test_a_kubernetes_service_named_like_a_table_sets_nothing(site):
    address = "tcp://10.0.0.1:80"
    variables = {
        "HSS_SERVER_PORT": address,
        "HSS_SERVER_PORT_80_TCP": address,
        "HSS_SERVER_SERVICE_PORT_HTTP": "80",
        "HSS_DAGSTER_PORT": address,
    }
    settings = load_settings(site.data, variables)
    assert (settings.section(ServerSettings).port, settings.environment) == (8000, {})


def test_a_table_given_whole_in_a_variable_may_hold_its_secret_which_is_then_hidden(site):
    variables = {"HSS_SERVER_TOKENS": "{a = {roles = ['r'], secret = 'inside-the-table'}}"}
    settings = load_settings(site.data, variables)
    assert redact("is inside-the-table") == "is ***"
    assert settings.section(ServerSettings).tokens["a"].secret.get_secret_value() == "inside-the-table"


def test_a_table_that_a_variable_declares_takes_its_secret_from_another(site):
    variables = {"HSS_SERVER_TOKENS": "{a = {roles = ['r']}}", "HSS_SERVER_TOKENS_A_SECRET": "s"}
    assert strays(site, **variables) == []
    assert (
        load_settings(site.data, variables).section(ServerSettings).tokens["a"].secret.get_secret_value()
        == "s"
    )


def test_a_command_refuses_it_without_showing_its_value(site, monkeypatch, capsys):
    monkeypatch.setenv("HSS_SERVER_ADMIN_TOKN", "do-not-show")
    assert main(["--data", str(site.data), "status"]) == 1
    error = capsys.readouterr().err
    assert ("HSS_SERVER_ADMIN_TOKEN?" in error, "do-not-show" in error) == (True, False)


def test_every_secret_and_nothing_else_is_known_by_its_name():
    keys = [key for section in SECTIONS for key in key_paths(section, {}, (section.table,), {})]
    assert len(keys) > 100
    assert [path for path, secret in keys if is_secret(variable_of(path)) != secret] == []


def test_every_command_can_be_loaded_alone():
    def names(parser):
        return set(parser._subparsers._group_actions[0].choices)

    assert names(build_parser()) == set(COMMANDS)
    assert all(command in names(build_parser(command)) for command in COMMANDS)
