"""The part of browser.py about services and their credentials."""

from acts import api, confirm, go_to, press, sees
from playwright.sync_api import expect


def service(page, title):
    return page.get_by_role("group", name=title, exact=True)


def secrets():
    return {
        secret["name"]: secret for secret in api("GET", "agents/ann/secrets")["data"]
    }


def save_settings(page, fields):
    for label, value in fields.items():
        page.get_by_label(label).fill(value)
    press(page, "Save")
    expect(page.get_by_role("button", name="Discard changes")).to_be_hidden()
    return api("GET", "agents/ann")


def choose_services(page):
    go_to(page, "Settings")
    assert save_settings(page, {"Integrations": "none"})["integrations"] == []
    agent = save_settings(
        page, {"Integrations": "gmail, google_*", "Tools on the operator": "x_get_*"}
    )
    assert agent["integrations"] == ["gmail", "google_*"]
    assert agent["granted_tools"] == ["x_get_*"]

    go_to(page, "Integrations")
    expect(service(page, "Gmail").locator(".badge")).to_have_text(["Enabled"])
    expect(service(page, "Slack")).to_contain_text("Add slack to the integrations")
    go_to(page, "Settings")
    assert save_settings(page, {"Integrations": ""})["integrations"] is None


def bind_a_secret(page):
    go_to(page, "Access")
    press(page, "Set a secret")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("WHATSAPP_APP_SECRET")
    dialog.get_by_label("Value").fill("slack-water-1234")
    dialog.get_by_label("Give it to commands").check()
    expect(dialog.get_by_label("Hosts")).to_be_disabled()
    dialog.get_by_label("Give it to commands").uncheck()
    dialog.get_by_label("Hosts").fill("site.test, *.tides.test")
    confirm(page, "Save")
    row = page.get_by_role("row").filter(has_text="WHATSAPP_APP_SECRET")
    expect(row).to_contain_text("site.test, *.tides.test")


def give_and_take_a_token(page):
    go_to(page, "Integrations")
    before = secrets()
    card = service(page, "WhatsApp")
    badges = card.locator(".badge")
    expect(badges).to_have_text(["Not enabled"])
    expect(card.get_by_role("button")).to_have_text(["Set credentials"])

    press(card, "Set credentials")
    dialog = page.get_by_role("dialog")
    link = dialog.get_by_role("link").first
    expect(link).to_have_attribute("href", "https://developers.facebook.com/apps")
    confirm(page, "Save")
    sees(page, "Fill in a value")
    # The token comes first.
    dialog.locator("input[type=password]").first.fill("spring-tide-1234")
    dialog.get_by_label("WHATSAPP_APP_SECRET").fill("neap-tide-1234")
    confirm(page, "Save")
    expect(badges).to_have_text(["Enabled", "Its own credentials"])
    expect(card).to_contain_text("also set")
    after = secrets()
    assert len(after) == len(before) + 1
    assert after["WHATSAPP_APP_SECRET"]["hosts"] == ["site.test", "*.tides.test"]
    card.locator("summary").first.click()
    expect(card.get_by_role("list", name="Usable now", exact=True)).to_be_visible()

    press(card, "Disconnect")
    confirm(page, "Disconnect")
    expect(badges).to_have_text(["Not enabled"])
    expect(card.get_by_role("list", name="Not usable now")).to_be_visible()
    expect(card.get_by_role("button", name="Set credentials")).to_be_focused()
    assert secrets().keys() == before.keys()
