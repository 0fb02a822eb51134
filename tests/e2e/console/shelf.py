"""The part of browser.py about what an agent keeps, plans and delegates."""

import re

from acts import MARKUP, api, confirm, go_to, press, say, sees
from playwright.sync_api import expect


def open_tab(page, name):
    page.locator(".tabs").get_by_role("link", name=name).click()
    expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()


def fill_in(page, fields):
    for label, value in fields.items():
        page.get_by_role("dialog").get_by_label(label, exact=True).fill(value)
    confirm(page, "Save")


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def edit(page, text, action="Edit"):
    row(page, text).get_by_role("button").first.click()
    confirm(page, action)


def fill_the_library(page):
    go_to(page, "Library")
    sees(page, "No memories yet")
    press(page, "New memory")
    page.get_by_label("Type").select_option("user")
    fill_in(page, {"Name": "Harbour", "Text": MARKUP})
    expect(row(page, "harbour")).to_contain_text(MARKUP)
    edit(page, "harbour")
    fill_in(page, {"Description": "Brest"})
    expect(row(page, "harbour")).to_contain_text("Brest")

    open_tab(page, "Profiles")
    press(page, "New profile")
    fill_in(page, {"Name": "pilot", "Instructions": "Steer."})
    press(page, "Delete pilot")
    confirm(page, "Delete")
    sees(page, "No profiles of its own yet")

    open_tab(page, "Skills")
    expect(row(page, "/commit")).to_contain_text("Bundled")
    edit(page, "/commit", "Make a copy")
    content = f"---\ndescription: {MARKUP}\n---\nDredge $ARGUMENTS twice."
    fill_in(page, {"Name": "Review", "Instructions": content})
    expect(page.get_by_role("alert")).to_contain_text("is taken")
    fill_in(page, {"Name": "dredge"})
    expect(row(page, "/dredge")).to_contain_text(MARKUP)


def follow_a_plan(page):
    go_to(page, "New chat")
    box = page.get_by_role("textbox", name="Message")
    box.fill("/re")
    options = page.get_by_role("listbox").get_by_role("option")
    expect(options).to_contain_text(["/research", "/review", MARKUP])
    box.press("ArrowUp")
    box.press("Enter")
    expect(box).to_have_value("/dredge ")
    say(page, "/dredge the channel")

    plan = page.get_by_role("group", name="Plan to approve")
    expect(plan.get_by_role("listitem")).to_have_text(f"Dig {MARKUP}")
    expect(plan.get_by_role("button")).to_have_text(["Approve", "Deny"])
    checklist = page.get_by_role("list", name="Checklist").get_by_role("listitem")
    expect(checklist).to_have_text(["Sounding", MARKUP])
    # No event tells of the user's own change.
    api("PATCH", "agents/ann/tasks/2", {"title": "Chart"})
    page.reload()
    expect(checklist).to_have_text(["Sounding", "Chart"])
    press(page, "Approve")

    approval = page.get_by_role("group", name="Approval needed")
    expect(approval).to_contain_text("for a sub-agent")
    press(page, "Allow")
    expect(page.locator(".glimpse").last).to_contain_text("terminal until")
    api("PUT", "agents/ann/files?path=sounded", "")
    sees(page, "Dredged.")
    expect(checklist).to_have_text(["Sound", "Chart"])
    page.get_by_role("link", name="See what it did").click()
    expect(page.locator(".bubble")).to_have_text("Sound the channel")
    expect(box).to_be_hidden()
    page.get_by_role("link", name="Go back").click()
    sees(page, "1 of 2")


def keep_the_agenda(page):
    go_to(page, "Agenda")
    edit(page, "Chart")
    page.get_by_label("Status").select_option("cancelled")
    confirm(page, "Save")
    expect(row(page, "Chart").get_by_role("img", name="Cancelled")).to_be_visible()
    press(page, "New task")
    fill_in(page, {"Title": MARKUP})
    expect(row(page, MARKUP).get_by_role("img", name="To do")).to_be_visible()

    open_tab(page, "Schedules")
    press(page, "New job")
    page.get_by_label("Repeat").select_option("Once")
    when = {"Date and time": "2099-01-31T07:15", "Time zone": "Asia/Tokyo"}
    fill_in(page, {"Name": "Neaps", "Prompt": "Report.", **when})
    expect(row(page, "Neaps")).to_contain_text(re.compile("31.*2099, 07:15"))
    press(page, "Pause Neaps")
    expect(row(page, "Neaps")).to_contain_text("Paused")
    edit(page, "Neaps")
    page.get_by_label("Repeat").select_option("Every weekday")
    fill_in(page, {"Time": "06:05"})
    expect(row(page, "Neaps")).to_contain_text("Every weekday at 06:05 · Asia/Tokyo")
    [job] = api("GET", "agents/ann/schedules")["data"]
    assert (job["schedule"], job["enabled"]) == ("5 6 * * 1-5", False), job

    soon = {"prompt": "Tell the tide", "delay_seconds": 1, "conversation": "tide"}
    api("POST", "agents/ann/schedules", soon)
    page.evaluate("location.hash = '#/agents/ann/chat/tide'")
    sees(page, "The tide is out.")
    message = {"text": "How deep?", "output_schema": {"type": "object"}}
    api("POST", "agents/ann/conversations/tide/messages", message)
    expect(page.locator(".steps > .code")).to_contain_text(f'"depth": "{MARKUP}"')
    page.get_by_role("link", name="Scheduled").click()
    expect(row(page, "Tell the tide").get_by_role("link")).to_contain_text("Succeeded")


def use_it_by_touch(page):
    go_to(page, "New chat")
    page.get_by_role("button", name="Run a skill").tap()
    page.get_by_role("option", name="/dredge").tap()
    expect(page.get_by_role("textbox", name="Message")).to_have_value("/dredge ")
    for name in ["Agenda", "Library", "Settings"]:
        go_to(page, name)
