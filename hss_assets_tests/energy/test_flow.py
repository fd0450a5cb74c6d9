"""The energy flow under `hss sync`."""

import shutil

import pytest
from pytest import approx

from hss_assets.cli.main import main
from hss_assets_tests.energy.estate import line, write_meters, write_readings
from hss_assets_tests.support.cases import ChangeCases
from hss_assets_tests.support.site import Site

FLOWS = ("measurements", "site", "energy")


def march(year, kwh):
    return line("m", f"{year}-03-01", f"{year}-03-02", kwh)


def ran(site):
    results = site.sync(*FLOWS)
    assert not any(results.values())
    return sorted(f"{stage} {partition}" for stage, partition in results if stage.startswith("energy"))


def test_only_the_years_whose_inputs_changed_are_worked_out_again(site):
    write_meters(site, ("m", "hall"))
    for year in (2021, 2022, 2024):
        write_readings(site, march(year, 1), name=str(year))
    assert len(ran(site)) == 6
    write_readings(site, march(2022, 2), name="2022")
    assert ran(site) == ["energy 2022", "energy_report 2022"]
    site.stages("measurements")[0].withdrawal("c", "2024.csv").carry_out()
    assert ran(site) == ["energy 2024", "energy_report 2024"]
    assert site.sql("select year, energy_kwh from building_years order by 1") == [(2021, 1), (2022, 2)]

    site.write("measurements/buildings.csv", "id,floor_area_m2\nhall,huge\n")
    assert "buildings.csv, line 2" in site.sync(*FLOWS)["site", "site"]
    status = main(["--data", str(site.data), "report", "--year", "2022", "-o", str(site.data / "r.html")])
    assert (status, "lack the latest changes to site" in (site.data / "r.html").read_text()) == (
        0,
        True,
    )
    assert site.sql("select count(*) from building_years") == [(2,)]


@pytest.fixture(scope="module")
def metered(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("metered"))
    write_meters(site, ("m", "hall"))
    write_readings(site, march(2024, 100))
    assert not any(site.sync("measurements", "site").values())
    return site


class TestChanges(ChangeCases):
    """The input that changes is the tariff."""

    flow = stage = "energy"
    name = "2024"
    # A year has no folder, name or withdrawal of its own.
    test_a_partition_removed_and_restored = test_the_input_folder_unmounted = None
    test_names_with_spaces_commas_and_accents = test_a_withdrawal_undone_with_the_same_files = None
    # These show what the reconciler does for every stage alike, and the other flows run them.
    test_kill_9_during_a_run = test_dagsters_home_lost = test_a_recipe_version_raised = None
    test_a_file_moved_in_with_an_old_mtime = test_a_then_b_failing_half_way_then_a = None
    test_an_outage_then_recovery_with_no_new_change = test_a_slow_copy = test_a_b_a = None

    @pytest.fixture
    def site(self, site, metered):
        shutil.copytree(metered.data, site.data, dirs_exist_ok=True)
        return site

    def put(self, site, name, version):
        return site.write(
            "measurements/tariffs.csv", f"carrier,unit_rate\nelectricity,0.{'AB'.index(version) + 1}\n"
        )

    def shown(self, site, name):
        ((cost,),) = site.sql("select cost from building_years")
        return "A" if cost == approx(10) else "B" if cost == approx(20) else None

    def delete_output(self, site, name):
        shutil.rmtree(site.data / "var/derived/energy")
