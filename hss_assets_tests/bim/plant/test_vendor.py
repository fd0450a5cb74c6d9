"""The driver of the vendor's converters, run against a stand-in."""

import logging
import signal
import subprocess
import sys

import pytest

from hss_assets.bim.plant.converters import Converters
from hss_assets.errors import InputError, OutageError, SettingsError
from hss_assets_tests.bim.plant.cluster import BINZ, STAND_IN, Cluster
from hss_assets_tests.support.waiting import until


@pytest.fixture
def cluster(site):
    return Cluster(site)


def test_each_half_is_converted_only_when_its_own_inputs_change(cluster, caplog):
    geometry, labels = (
        ["Block_100.binz", "Block_206.BINZ", "directory.prj"],
        ["Block_100.mdb2", "Block_206.mdb2"],
    )
    with caplog.at_level(logging.INFO):
        result = cluster.convert()
    assert "binz: converting 100%" in caplog.messages
    assert sorted(path.name for path in result.tileset.rglob("*.*")) == ["0.glb", "1.glb", "tileset.json"]
    assert result.geopackage and not result.notices and cluster.take_calls() == [geometry, labels]
    assert cluster.convert() == result and cluster.take_calls() == []
    for name, calls in (
        ("Block_206.mdb2", labels),
        ("Block_100.binz", geometry),
        ("directory.prj", geometry),
    ):
        cluster.write(name, "second")
        cluster.convert()
        assert cluster.take_calls() == [calls]
    assert len(list((cluster.site.data / "store").glob("*/*"))) == 2


def test_the_program_and_the_template_are_part_of_the_fingerprint(cluster):
    def fingerprint():
        return str(Converters(cluster.site.settings).recipe())

    program = cluster.site.write("bin/convert", "#!/bin/sh\n")
    program.chmod(0o755)
    seen = [fingerprint()]
    cluster.site.write("stand_in.py", STAND_IN.read_text() + "\n")
    seen.append(fingerprint())
    for flags in ([], ["--fast"]):
        cluster.set_up(binz=["bin/convert", *flags, "{folder}", "{output}"])
        seen.append(fingerprint())
    program.write_text("#!/bin/sh\nexit 0\n")
    seen.append(fingerprint())
    program.touch()
    assert len(set(seen)) == 5 and fingerprint() == seen[-1]


def test_file_names_reach_the_converter_as_they_are(cluster):
    name = "-a b; $(c) {output} 'd'.binz"
    cluster.write(name, "first")
    notices = cluster.convert().notices
    assert name in cluster.take_calls()[0]
    assert [(notice.file, "no .mdb2" in notice.message) for notice in notices] == [(name, True)]


@pytest.mark.parametrize(
    ("name", "wish", "message"),
    [
        (
            "Block_100.binz",
            "fail",
            r"(?s)binz\) failed with exit status 1. Its output ends:\nstep 81\n.*licence expired$",
        ),
        ("Block_100.binz", "silent", r"wrote 0 tileset.json.*Its output ends:\nconverting 100%$"),
        ("Block_100.binz", "junk", r"cannot be used.*tiles/0\.glb, which is missing"),
        ("Block_100.binz", "garble", "not what their names say: tiles/0.glb"),
        ("Block_100.mdb2", "silent", "wrote no file"),
        ("Block_100.mdb2", "junk", "not a GeoPackage"),
    ],
)
def test_a_failure_is_explained_and_the_last_good_result_stays(cluster, name, wish, message):
    good = cluster.convert()
    cluster.write(name, wish)
    with pytest.raises(InputError, match=message):
        cluster.convert()
    cluster.take_calls()
    cluster.write(name, "first")
    assert cluster.convert() == good and cluster.take_calls() == []


def test_a_secret_in_its_output_reaches_neither_the_log_nor_the_error(cluster, monkeypatch, caplog):
    """In two writes, across a colour's code, and on a last line that has no end."""
    monkeypatch.setenv("HSS_SERVER_ADMIN_TOKEN", "hunter2-and-more")
    cluster.write("Block_100.binz", "leak")
    with caplog.at_level(logging.INFO), pytest.raises(InputError) as raised:
        cluster.convert()
    # Its arguments, since an error's text is redacted once more as it is shown.
    for text in (caplog.text, raised.value.args[0]):
        assert all(line in text for line in ("key *** refused", "key *** in bold", "last key ***"))
        assert "hunte" not in text and "and-more" not in text


def test_a_converter_that_meets_a_full_disk_is_tried_again(cluster):
    cluster.write("Block_100.binz", "full")
    with pytest.raises(OutageError, match="the disk is full"):
        cluster.convert()


def test_a_timeout_ends_the_converter_and_its_children(cluster, monkeypatch):
    cluster.write("Block_100.binz", "hang")
    # The clock passes the limit once the converter is well under way, however slow the machine is.
    clock = type("Clock", (), {"monotonic": lambda: 1e6 * (cluster.site.data / "pids").exists()})
    monkeypatch.setattr("hss_assets.bim.plant.converters.time", clock)
    with pytest.raises(InputError, match=r"(?s)timed out.*timeout_seconds, 21600 s.*converting 100%"):
        cluster.convert()
    cluster.wait_for_converter_to_die()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_the_converter_does_not_outlive_a_cancelled_or_killed_run(cluster, ending):
    cluster.write("Block_100.binz", "hang")
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from hss_assets.bim.plant.converters import Converters\n"
        "from hss_assets.settings import load_settings\n"
        "settings = load_settings(); file = settings.data / 'inbox/Cluster_A/Block_100.binz'\n"
        "Converters(settings).binz.run([file], file.parent, file, file.parent)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], env=cluster.site.environment, stderr=subprocess.DEVNULL
    ) as run:
        try:
            until((cluster.site.data / "pids").exists, "the converter to start")
        finally:
            run.send_signal(ending)
    cluster.wait_for_converter_to_die()


def test_without_the_metadata_converter_no_link_is_claimed(cluster):
    cluster.set_up(binz=BINZ)
    result = cluster.convert()
    assert not result.geopackage and "cannot be joined to the tiles" in result.notices[0].message


def test_what_stands_in_the_way_is_said(cluster):
    cluster.set_up()
    with pytest.raises(
        InputError, match=r"Block_100\.binz.*\[converters\], set binz.*glTF, GLB, OBJ and MDB2 need no"
    ):
        cluster.convert()
    cluster.set_up(binz=["no-such-converter", "{inputs}", "{output}"])
    with pytest.raises(SettingsError, match="no-such-converter, which is missing"):
        cluster.convert()
    cluster.set_up(binz=BINZ)
    (cluster.folder / "directory.prj").unlink()
    with pytest.raises(InputError, match=r"directory\.prj, which the group lacks"):
        cluster.convert()
    cluster.write("office.ifc", "")
    with pytest.raises(InputError, match=r"mixes BINZ .* with other models \(office\.ifc\)"):
        cluster.convert()


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (["convert", "{input}", "{output}"], "{input} is no placeholder"),
        (["convert", "{inputs}"], "must hold {output}"),
        (["convert {inputs} {output}"], "the program alone"),
        ("convert {inputs} {output}", "converters.binz"),
    ],
)
def test_a_wrong_template_is_explained(cluster, template, message):
    cluster.set_up(binz=template)
    with pytest.raises(SettingsError, match=message):
        cluster.convert()
