import pytest

from hss_assets.cli.c2t import main
from hss_assets_tests.city.driving import City

C2T_VARIABLES = ("COUNTRY", "CITYDB_SRID", "IMPORT_LIMIT", "THREAD_COUNT", "LOG_LEVEL", "LOG_FORMAT")


@pytest.fixture
def city(site):
    return City(site)


@pytest.fixture
def c2t(site, monkeypatch, capsys, caplog):
    """`c2t` in this process, from the folder that holds data/: its exit code and all that it said."""
    monkeypatch.chdir(site.data.parent)
    monkeypatch.setattr("hss_assets.cli.c2t.show_logs", lambda: None)

    def call(*arguments, **variables):
        with monkeypatch.context() as patch:
            for name in C2T_VARIABLES:
                patch.delenv(name, raising=False)
            for name, value in {
                "COUNTRY": "germany",
                "HSS_WORKERS": "1",
                **site.variables,
                **variables,
            }.items():
                patch.setenv(name, str(value))
            caplog.clear()
            code = main([str(argument) for argument in arguments])
        return code, "".join(f"{line}\n" for line in caplog.messages) + capsys.readouterr().out

    return call
