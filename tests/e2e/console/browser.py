"""An admin at a desk and a user on a phone work the console. mod.rs scripts the model."""

import re
import shutil
from contextlib import contextmanager, suppress
from pathlib import Path

import integrations
import shelf
from acts import (
    ADMIN_KEY,
    BRIDGE,
    DESK,
    MARKUP,
    PHONE,
    api,
    confirm,
    go_to,
    press,
    say,
    sees,
)
from playwright.sync_api import Error, expect, sync_playwright
from proxy import Proxy

# It only ever bounds a failure.
PATIENCE_MS = 120_000

# No name resolves, so the browser reaches only what the test gives it by address.
LOOPBACK_ONLY = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]

REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation",
  (event) => console.error(`violation of ${event.violatedDirective}`))"""


@contextmanager
def visit(browser, url, device, provoked):
    """Fails on any script error, policy violation, alert or request to another place.

    Chromium logs each refused request, so `provoked` has the statuses that are meant.
    """
    context = browser.new_context(**device)
    context.set_default_timeout(PATIENCE_MS)
    context.add_init_script(REPORT_VIOLATIONS)
    page = context.new_page()
    faults = []

    def logged(message):
        status = re.match(r"Failed to load resource.* status of (\d+)", message.text)
        if message.type == "error" and not (status and int(status[1]) in provoked):
            faults.append(message.text)

    def requested(request):
        if not request.url.startswith((url, "data:")) or ADMIN_KEY in request.url:
            faults.append(f"a request for {request.url}")

    page.on("console", logged)
    page.on("request", requested)
    page.on("pageerror", lambda error: faults.append(error.stack))
    page.on("dialog", lambda dialog: (faults.append(dialog.type), dialog.accept()))
    page.goto(url)
    try:
        yield page
    except Exception:
        print(faults, page.locator("body").aria_snapshot(), sep="\n")
        raise
    assert not faults, faults
    context.close()


def sign_in(page, key):
    field = page.get_by_label("Key", exact=True)
    expect(field).to_be_focused()
    field.fill(key)
    page.keyboard.press("Enter")


def choose_file(page, button, name, content):
    with page.expect_file_chooser() as chooser:
        press(page, button)
    chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": content})


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, f"Download {name}")
    return Path(download.value.path()).read_text()


def set_up_an_agent(page):
    sign_in(page, "a wrong key")
    sees(page, "This key is unknown")
    sign_in(page, ADMIN_KEY)
    sees(page, "No agents yet")
    page.get_by_role("button", name="New agent").first.click()
    page.get_by_label("Id", exact=True).fill("ann")
    confirm(page, "Create")

    go_to(page, "Settings")
    page.get_by_label("TOOLS.md").fill("The tide tables are in /srv.")
    go_to(page, "Usage")
    go_to(page, "Settings")
    page.get_by_label("Preset").select_option("workspace")
    page.get_by_label("Rounds in a turn").fill("5000")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("max_rounds")
    page.get_by_label("Rounds in a turn").fill("30")
    press(page, "Save")
    expect(page.get_by_role("button", name="Discard changes")).to_be_hidden()
    page.get_by_role("button", name="Use the default").last.click()
    expect(page.get_by_label("Rounds in a turn")).to_have_value("25")
    assert set(api("GET", "agents/ann")["overrides"]) == {"tools_md", "permissions"}


def follow_a_turn(page):
    go_to(page, "New chat")
    choose_file(page, "Attach files", f"{MARKUP}.csv", b"low,6")
    page.get_by_role("textbox", name="Message").fill("Check the tides")
    page.keyboard.press("Enter")
    expect(page.get_by_role("group", name="Approval needed")).to_contain_text("sleep")
    press(page, "Allow")

    # The command still runs, so its output is in no stored event.
    output = page.locator(".glimpse")
    expect(output).to_have_text(f"printed {MARKUP}")
    page.get_by_role("textbox", name="Message").fill("Never mind")
    page.reload()
    expect(output).to_have_text(f"printed {MARKUP}")
    expect(page.get_by_role("heading", level=1)).to_have_text("Check the tides")

    press(page, "Send")
    sees(page, "Queued")
    press(page, "Cancel")
    sees(page, "Stopped")
    api("PUT", "agents/ann/files?path=go", "")

    expect(page.locator(".diff .added")).to_have_text("+high tide")
    screenshot = page.get_by_role("img", name="Screenshot")
    screenshot.scroll_into_view_if_needed()
    assert screenshot.evaluate("(img) => img.decode().then(() => img.naturalWidth)") > 0
    press(page, "Cork")

    answer = page.locator(".markdown", has=page.get_by_role("heading", name="Done"))
    expect(answer.locator("pre")).to_have_text(MARKUP)
    expect(answer).to_contain_text(f"It says {MARKUP} and more.")
    expect(answer.get_by_role("cell")).to_have_text(["low", "6"])
    expect(answer.get_by_role("link")).to_have_text(["chart"])
    expect(answer.get_by_role("link")).to_have_attribute("rel", "noopener noreferrer")
    page.locator("summary", has_text="Terminal").click()
    expect(page.locator(".call-body").first).to_contain_text(f"printed {MARKUP}")
    sees(page, f"{MARKUP}.csv")
    assert downloaded(page, f"{MARKUP}.txt") == "high tide\n"
    expect(page.locator("main img")).to_have_count(1)


def switch_stop_and_fail(page):
    page.get_by_label("Model", exact=True).select_option("openai/gpt-6.2-sol")
    say(page, "Think aloud")
    half = page.locator(".markdown", has_text="Half of a")
    expect(half).to_have_text("Half of a thought")
    page.reload()
    expect(half).to_have_text("Half of a thought")
    press(page, "Stop")
    expect(page.get_by_text("Stopped", exact=True)).to_have_count(2)
    say(page, "Again")
    expect(page.get_by_role("alert")).to_contain_text("OPENAI_API_KEY")

    press(page, "Rename")
    page.get_by_label("Title").fill(MARKUP)
    confirm(page, "Save")
    expect(page.get_by_role("navigation", name="Conversations")).to_contain_text(MARKUP)


def look_around(page):
    go_to(page, "Files")
    press(page, f"{MARKUP}.txt")
    expect(page.get_by_role("dialog")).to_contain_text("high tide")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="attachments").click()
    sees(page, "turn_")
    go_to(page, "Computer")
    sees(page, "Running")
    go_to(page, "Usage")
    sees(page, "anthropic/claude-sonnet-5-6")
    go_to(page, "Audit")
    newest_listing = page.get_by_role("row").filter(has_text="List").first
    expect(newest_listing).to_contain_text("/root/attachments")

    go_to(page, "Access")
    press(page, "Set a secret")
    page.get_by_label("Name").fill("TIDE_TOKEN")
    page.get_by_label("Value").fill("ebb-and-flow-1234")
    confirm(page, "Save")
    expect(page.get_by_role("cell", name="TIDE_TOKEN", exact=True)).to_be_visible()
    press(page, "New key")
    confirm(page, "Create")
    key = page.get_by_role("dialog").locator("pre").inner_text()
    confirm(page, "Done")
    return key


def read_a_long_conversation(page):
    for index in range(405):
        switch = {"auto_approve": index % 2 == 0}
        api("PATCH", "agents/ann/conversations/long", switch)
    page.goto(f"{BRIDGE}/#/agents/ann/chat/long")
    notices = page.locator(".timeline .aside")
    expect(notices).to_have_count(400)
    expect(notices.last).to_be_in_viewport()
    press(page, "Show earlier messages")
    expect(notices).to_have_count(405)
    expect(notices.nth(5)).to_be_in_viewport()
    press(page, "Delete the conversation")
    confirm(page, "Delete")
    sees(page, "What shall we work on?")
    expect(page.get_by_role("link", name="long", exact=True)).to_have_count(0)


def work_as_a_user(page, proxy, key):
    rule = {"tool": "terminal", "match": "touch *", "decision": "ask", "admin": True}
    api("PATCH", "agents/ann", {"permissions": "ask", "rules": [rule]})
    api("PUT", "agents/bob", {})
    page.goto(f"{proxy.url}#/agents/bob/files")
    sign_in(page, key)
    expect(page).to_have_url(f"{proxy.url}#/agents/ann/chat")

    press(page, "Auto-approve")
    confirm(page, "Turn on")
    switch = page.get_by_role("button", name="Auto-approve")
    expect(switch).to_have_attribute("aria-pressed", "true")
    say(page, "Tidy up")
    sees(page, "Only an admin can allow this call.")
    expect(page.locator(".glimpse")).to_have_text("unasked")
    expect(page.get_by_role("button", name="Allow")).to_have_count(0)
    press(page, "Deny")
    sees(page, "Left alone.")

    proxy.go_down()
    sees(page, "Reconnecting")
    api(
        "POST",
        f"agents/ann/conversations/{page.url.split('/')[-1]}/messages",
        {"text": "Hi"},
    )
    proxy.is_down = False
    replies = page.locator(".reply .markdown p")
    expect(replies).to_have_text(["Left alone.", "Still here."])

    go_to(page, "Files")
    choose_file(page, "Upload", "notes.txt", b"neap")
    confirm(page, "Allow")
    assert downloaded(page, "notes.txt") == "neap"
    for name in ["Computer", "Usage", "Audit", "Access", "Settings"]:
        go_to(page, name)
        admins = re.compile("New key|Suspend|Delete the agent|Preset")
        expect(page.get_by_text(admins)).to_have_count(0)


def shut_the_user_out(admin, user):
    go_to(admin, "Computer")
    press(admin, "Stop")
    sees(admin, "It is asleep")
    press(admin, "Reset…")
    confirm(admin, "Reset")
    expect(admin.get_by_role("dialog")).to_have_count(0)
    press(admin, "Suspend…")
    confirm(admin, "Suspend")
    sees(admin, "This agent is suspended.")
    user.reload()
    sees(user, "Your agent is suspended")
    press(admin, "Resume")
    sees(admin, "Suspend the agent")
    press(user, "Try again")
    sees(user, "TOOLS.md")

    press(admin, "Delete…")
    admin.get_by_label("Type the agent’s id").fill("ann")
    confirm(admin, "Delete")
    expect(admin.get_by_role("row")).to_contain_text(["Agent", "bob"])
    assert [agent["id"] for agent in api("GET", "agents")["data"]] == ["bob"]
    # Any request tells the page that its key is gone, and its own may do so first.
    with suppress(Error):
        user.evaluate("location.hash = '#/agents/ann/usage'")
    expect(user.get_by_role("heading", name="Sign in to Gangway")).to_be_visible()

    press(admin, "Sign out")
    sees(admin, "Sign in to Gangway")
    assert ADMIN_KEY not in admin.evaluate(
        "JSON.stringify([localStorage, sessionStorage])"
    )


def main():
    expect.set_options(timeout=PATIENCE_MS)
    chromium = shutil.which("chromium")
    assert chromium, "chromium is missing: run the tests with tests/run"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=LOOPBACK_ONLY
        )
        with visit(browser, f"{BRIDGE}/", DESK, {400, 401, 404}) as admin:
            set_up_an_agent(admin)
            follow_a_turn(admin)
            switch_stop_and_fail(admin)
            key = look_around(admin)
            read_a_long_conversation(admin)
            shelf.fill_the_library(admin)
            shelf.follow_a_plan(admin)
            shelf.keep_the_agenda(admin)
            integrations.choose_services(admin)
            proxy = Proxy(BRIDGE)
            with visit(browser, proxy.url, PHONE, {401, 403, 409, 502}) as user:
                work_as_a_user(user, proxy, key)
                shelf.use_it_by_touch(user)
                integrations.bind_a_secret(user)
                integrations.give_and_take_a_token(user)
                # The next step reloads this page.
                go_to(user, "Settings")
                shut_the_user_out(admin, user)


if __name__ == "__main__":
    main()
