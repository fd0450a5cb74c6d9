from typing import ClassVar

import pytest
from pydantic import SecretStr

from hss_assets.errors import SettingsError
from hss_assets.settings import Group, Section, load_settings


class Server(Group):
    host: str = "here"
    password: SecretStr | None = None


class Example(Section):
    table: ClassVar[str] = "example"
    inbox: str = "inbox"
    roles: tuple[str, ...] = ()
    main: Server = Server()
    others: dict[str, Server] = {}  # noqa: RUF012


def load(tmp_path, text="", **variables):
    (tmp_path / "hss.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_settings(tmp_path, variables)


def test_the_data_folder_is_the_argument_then_the_variable_then_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_settings("a", {"HSS_DATA": "b"}).data == tmp_path / "a"
    assert load_settings(None, {"HSS_DATA": "b"}).data == tmp_path / "b"
    assert (load_settings(None, {}).data, load_settings(None, {}).settle_seconds) == (tmp_path / "data", 5)


def test_variables_override_the_file_at_every_depth(tmp_path):
    settings = load(
        tmp_path,
        'settle_seconds = 9\n[example]\ninbox = "a"\n[example.others.east-1]\nhost = "b"',
        HSS_SETTLE_SECONDS="0.5",
        HSS_EXAMPLE_ROLES="x, y",
        HSS_EXAMPLE_MAIN_HOST="c",
        HSS_EXAMPLE_OTHERS_EAST_1_PASSWORD="[1,2]",
    )
    example = settings.section(Example)
    assert (settings.settle_seconds, example.inbox, example.roles, example.main.host) == (
        0.5,
        "a",
        ("x", "y"),
        "c",
    )
    assert example.others["east-1"].password.get_secret_value() == "[1,2]"
    assert "[1,2]" not in repr(settings) + repr(example)


def test_a_file_saved_by_notepad_reads_the_same(tmp_path):
    assert load(tmp_path, "\ufeff[example]\r\ninbox = 'Modèles'\r\n").section(Example).inbox == "Modèles"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[example]\ninbx = 'a'", r"`example.inbx` is not a setting; did you mean `inbox`\?"),
        (
            "[example.others.a]\nHost = 'a'",
            r"`example.others.a.Host` is not a setting; did you mean `host`\?",
        ),
        ("[exampel]", r"did you mean `example`\?"),
        ("settle_seconds = -1", "`settle_seconds`: Input should be greater"),
        ("settle_seconds = 2,5", "not valid TOML.*line 1"),
        ("[example]\ninbox = 'é'".encode("cp1252"), "Save it as UTF-8"),
        ("[example.main]\npassword = 'hunter2'", "set HSS_EXAMPLE_MAIN_PASSWORD instead"),
    ],
)
def test_a_mistake_is_named_with_its_mend(tmp_path, text, message):
    with pytest.raises(SettingsError, match=message) as caught:
        settings = load(tmp_path, text)
        settings.refuse_unknown_tables([Example])
        settings.section(Example)
    assert "hss.toml" in str(caught.value)
    assert "hunter2" not in str(caught.value)


def test_a_reload_sees_each_edit_after_a_table_was_read(tmp_path):
    settings = load_settings(tmp_path, {})
    for inbox in "aba":
        (tmp_path / "hss.toml").write_text(f"[example]\ninbox = '{inbox}'")
        settings = settings.reload()
        assert settings.section(Example).inbox == inbox


def test_a_mistake_names_the_file_or_the_variable_that_holds_it(tmp_path):
    with pytest.raises(SettingsError, match=r"^HSS_SETTLE_SECONDS: `settle_seconds`"):
        load_settings(tmp_path, {"HSS_SETTLE_SECONDS": "soon"})
    (tmp_path / "hss.toml").write_text("[example]\ninbx = 'a'")
    with pytest.raises(SettingsError, match=r"^\S+hss\.toml: `example.inbx`"):
        load_settings(tmp_path, {"HSS_EXAMPLE_INBOX": "b"}).section(Example)
