"""Pages in a real browser. A visit fails on a console error, a cookie or a request to another host."""

from contextlib import contextmanager

from axe_playwright_python.base import AXE_SCRIPT

PHONE, DESKTOP = 320, 1280
PATIENCE_MS = 40_000

# A violation has the impact of its rule, so the lesser rules need not run. The whole result is slow to bring over.
_SERIOUS_VIOLATIONS = """async () => {
    const lesser = axe._audit.rules.filter(rule => ["minor", "moderate"].includes(rule.impact));
    const rules = Object.fromEntries(lesser.map(rule => [rule.id, {enabled: false}]));
    const {violations} = await axe.run({rules, resultTypes: ["violations"]});
    return violations.map(each => [each.id, each.nodes[0].html]);
}"""


@contextmanager
def visiting(browser, server, width=DESKTOP, **options):
    faults, pages = [], set()
    with browser.new_context(base_url=server.url, viewport={"width": width, "height": 800}, **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()

        def note_console(message):
            # Chromium logs the status of a page that is a refusal.
            is_own_status = "status of" in message.text and message.location["url"] in pages
            if message.type in ("error", "warning") and not is_own_status:
                faults.append(message.text)

        page.on("request", lambda request: request.is_navigation_request() and pages.add(request.url))
        page.on("console", note_console)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("request", lambda request: request.url.startswith(f"{server.url}/") or faults.append(request.url))
        yield page
        assert (faults, context.cookies()) == ([], [])


def assert_fits(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.evaluate("document.fonts.ready")
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"], page.url


def assert_accessible(page):
    page.evaluate(AXE_SCRIPT)
    found = page.evaluate(_SERIOUS_VIOLATIONS)
    assert found == [], (page.url, found)


def names(page, table="ranked"):
    return page.locator(f"#{table} tbody th bdi").all_text_contents()


def follow(page, locator):
    with page.expect_navigation():
        locator.click()
