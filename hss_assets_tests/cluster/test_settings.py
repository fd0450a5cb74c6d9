import re

import pytest
import yaml
from celery import Celery

from hss_assets.errors import OutageError, SettingsError
from hss_assets.flows import SECTIONS, refuse_unknown_settings
from hss_assets.runtime.instance import dagster_variables
from hss_assets.settings import load_settings
from hss_assets.storage.cluster.broker import check_broker
from hss_assets.storage.cluster.settings import BROKER_VARIABLE, DATABASE_VARIABLE, ClusterSettings
from hss_assets_tests.support.needs import ROOT
from hss_assets_tests.support.servers import HOST, free_port

DATABASE = "postgresql://hss@db/hss"


def cluster(site, **variables):
    return load_settings(site.data, variables).section(ClusterSettings)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
@pytest.mark.parametrize("rest", ["hss:p%40ss@db:5433/hss?sslmode=require", "/hss?host=/run", "[::1]/hss"])
def test_the_usual_spellings_of_a_database_url(site, scheme, rest):
    url = cluster(site, **{DATABASE_VARIABLE: f"{scheme}://{rest}"}).database_url
    assert url.get_secret_value() == f"postgresql://{rest}"


@pytest.mark.parametrize("mark", "@/#?% ")
@pytest.mark.parametrize("front", ["hunter", "1234"])
@pytest.mark.parametrize(
    ("variable", "form"),
    [(DATABASE_VARIABLE, "postgresql://u:{}@db/hss"), (BROKER_VARIABLE, "redis://:{}@r/0")],
)
def test_a_password_that_was_not_encoded_is_refused_unquoted(site, variable, form, front, mark):
    with pytest.raises(SettingsError, match=f"{variable} must look like") as raised:
        cluster(site, **{DATABASE_VARIABLE: DATABASE, variable: form.format(f"{front}{mark}two")})
    assert front not in str(raised.value) and "two" not in str(raised.value)


def test_workers_need_both_settings(site):
    with pytest.raises(SettingsError, match=f"set {DATABASE_VARIABLE}"):
        cluster(site, **{BROKER_VARIABLE: "redis://redis"})
    assert f"A worker needs {DATABASE_VARIABLE} and {BROKER_VARIABLE}" in site.hss("worker").stderr


def test_a_redis_that_does_not_answer_is_named_without_its_password(site):
    site.variables |= {
        DATABASE_VARIABLE: DATABASE,
        BROKER_VARIABLE: f"redis://:hunter2@{HOST}:{free_port()}/0",
    }
    with pytest.raises(OutageError, match=rf"Redis at {HOST}:\d+/0 cannot be used") as raised:
        check_broker(site.settings)
    assert "hunter2" not in str(raised.value)


def deployed_variables():
    yield dict(re.findall(r"^#?(HSS_\w+)=(.*)", (ROOT / "deploy/hss.env.example").read_text(), re.MULTILINE))
    text = re.sub(r"\$\{\w+:-([^}]*)\}", r"\1", (ROOT / "deploy/compose.yaml").read_text())
    yield yaml.safe_load(re.sub(r"\$\{[^}]*\}", "a" * 24, text))["services"]["worker"]["environment"]


@pytest.mark.parametrize("variables", list(deployed_variables()), ids=["systemd", "compose"])
def test_the_variables_in_deploy_are_settings(site, variables):
    settings = load_settings(site.data, variables)
    refuse_unknown_settings(settings)
    sections = {section.table: settings.section(section) for section in SECTIONS}
    assert sections["cluster"].broker_url and sections["server"].controls_access


@pytest.mark.parametrize(
    "url",
    [
        "redis://h?db=2",
        "rediss://h",
        "rediss://h?ssl_cert_reqs=REQUIRED",
        "rediss://h?ssl_cert_reqs=required&ssl_ca_cert=/x",
    ],
)
def test_a_broker_that_celery_would_refuse_or_trust_blindly(site, url):
    with pytest.raises(SettingsError, match="ssl_cert_reqs"):
        cluster(site, **{DATABASE_VARIABLE: DATABASE, BROKER_VARIABLE: url})


def test_celerys_own_variable_does_not_divert_the_runs(site, monkeypatch):
    ours = "rediss://ours:6379/0?ssl_cert_reqs=required"
    monkeypatch.setenv("CELERY_BROKER_URL", "redis://another")
    settings = load_settings(site.data, {DATABASE_VARIABLE: DATABASE, BROKER_VARIABLE: ours})
    for name, value in dagster_variables(settings).items():
        monkeypatch.setenv(name, value)
    assert Celery(broker=ours, set_as_current=False).conf.broker_url == ours
