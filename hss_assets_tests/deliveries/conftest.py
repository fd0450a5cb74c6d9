import pytest

from hss_assets.cli.main import main


@pytest.fixture
def hss(site, monkeypatch, capfd):
    """A command in this process: its exit status, and all that it printed."""

    def run(*words):
        for name, value in {**site.environment, "HSS_WORKERS": "1"}.items():
            monkeypatch.setenv(name, value)
        capfd.readouterr()
        return main(list(map(str, words))), "".join(capfd.readouterr())

    return run
