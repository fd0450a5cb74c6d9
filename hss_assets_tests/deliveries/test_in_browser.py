"""A sender's whole round in Chromium. The test's own `sync` stands in for the daemon's."""

import re

import pytest
from playwright.sync_api import expect

from hss_assets.server import viewer
from hss_assets_tests.deliveries.files import deliver, ids, numbers, walls
from hss_assets_tests.support import needs
from hss_assets_tests.support.browser import chromium
from hss_assets_tests.support.http import serving
from hss_assets_tests.viewer.pages import colour_in_middle, look_down_on, opened, sign_in

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.getElementById("drop").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.mark.long
def test_a_sender_is_held_mends_the_model_views_its_changes_and_rolls_back(site, tmp_path):
    needs.file(viewer.FILES / viewer.CESIUM_FOLDER)
    site.variables |= {
        "HSS_PUBLISH_INITIAL_ROLES": "staff",
        "HSS_SERVER_TOKENS": '{firm = {groups = ["hall"], roles = ["staff"]}}',
        "HSS_SERVER_TOKENS_FIRM_SECRET": "the-secret-of-the-firm",
    }
    site.write("inbox/hall/client.ids", ids())
    site.write("inbox/depot/notes.txt", "Another firm's.")
    deliver(site, walls(0, 4, 8))
    first = numbers(site)
    with chromium() as browser, serving(site) as url, opened(browser, f"{url}/deliveries") as page:
        page.on("dialog", lambda dialog: dialog.accept())
        sign_in(page, "the-secret-of-the-firm")
        expect(page.locator("#choice option")).to_have_text(["hall"])
        outcome = page.locator("#outcome")
        expect(outcome).to_contain_text("Revision 1 Built")

        page.evaluate(DROP, ["model.ifc", walls(0, None, 8, 12, rating=None).replace("Wall 3", "<i>New</i>")])
        expect(outcome).to_contain_text("Waiting to be built")
        site.sync("bim")
        expect(outcome).to_contain_text("Revision 2 Held")
        expect(outcome).to_contain_text("Revision 1 stays published")
        expect(page.locator("#results li").last).to_contain_text(re.compile("<i>New</i>.*FireRating"))
        with page.expect_download() as download:
            outcome.get_by_role("button", name="Download the report").click()
        assert "3 of 3 failed" in download.value.path().read_text()

        mended = {"name": "model.ifc", "mimeType": "text/plain", "buffer": walls(0, None, 8.5, 12).encode()}
        page.get_by_label("Choose files").set_input_files(mended)
        expect(outcome).to_contain_text("Waiting to be built")
        site.sync("bim", "publish")
        expect(outcome).to_contain_text("Revision 3 Built")
        page.get_by_label("Revision 3").get_by_text("1 added, 1 changed, 1 removed").click()
        expect(page.get_by_label("Revision 3").locator(".changes li")).to_contain_text(
            ["Added", "Removed", "Moved 0.500 m"]
        )

        page.get_by_role("link", name="Map").click()
        page.get_by_label("History").select_option("3")
        page.locator("#history-changes").get_by_role("button", name="Wall 3").click()
        expect(page.locator("#details h2")).to_have_text("Wall 3")
        # The strongest of red, green and blue, on the wall that was added and on the one that was removed.
        for east, more, channel in (
            (12.5, "&history=hall&revision=3", 1),
            (4.5, "&history=hall&revision=3", 0),
            (0.5, "&colour=requirements", 2),
        ):
            look_down_on(page, 513000 + east, 5403000.5, more)
            expect(page.locator("#legend li, #history-changes li")).to_have_count(3)
            colour = colour_in_middle(page)
            assert colour[channel] > 20 + sorted(colour)[1], (east, colour)

        page.get_by_role("link", name="Deliveries").click()
        page.get_by_label("Revision 1").get_by_role("button", name="Roll back to this").click()
        expect(outcome).to_contain_text("Waiting to be built")
        site.sync("bim")
        expect(outcome).to_contain_text("firm rolled it back to revision 1")
    assert numbers(site) == first
