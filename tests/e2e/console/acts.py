"""What the people in browser.py do again and again."""

import json
import sys
import urllib.request

from playwright.sync_api import expect

BRIDGE, ADMIN_KEY, MARKUP = sys.argv[1:]

DESK = {"viewport": {"width": 1280, "height": 800}}
PHONE = {
    "viewport": {"width": 375, "height": 740},
    "is_mobile": True,
    "has_touch": True,
}

WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def api(method, path, body=None):
    data = None if body is None else json.dumps(body).encode()
    headers = {"authorization": f"Bearer {ADMIN_KEY}"}
    request = urllib.request.Request(
        f"{BRIDGE}/v1/{path}", data, headers, method=method
    )
    with WITHOUT_PROXY.open(request) as response:
        return json.loads(response.read() or "null")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, name):
    press(page.get_by_role("dialog"), name)


def sees(page, text):
    expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()


def go_to(page, name):
    menu = page.get_by_role("button", name="Open the menu")
    if page.viewport_size == PHONE["viewport"]:
        menu.click()
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(name)
    overflow = "(element) => element.scrollWidth - element.clientWidth"
    assert page.locator("main .scroller").evaluate(overflow) == 0, f"{name} is too wide"


def say(page, text):
    box = page.get_by_role("textbox", name="Message")
    box.fill(text)
    press(page, "Send")
    expect(box).to_have_value("")
