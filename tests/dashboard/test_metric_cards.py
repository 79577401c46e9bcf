"""Setting up metrics and guardrails, and reading them."""

from playwright.sync_api import expect

from tests.api.test_guardrails import visit


def test_a_guardrail_from_its_form_to_its_breach(site, tab):
    site.create(strategy="split", metrics=[{"key": "<i>revenue", "type": "real"}])
    tab.open(experiment="ad")
    tab.press("Add metric")
    tab.fill({"Key": "reward", "Guardrail in %": "150"})
    tab.press("Add metric")
    expect(tab.fault("Key")).to_contain_text("Another metric has this key.")
    expect(tab.fault("Guardrail in %")).to_contain_text("below 100")
    tab.submit("Add metric", {"Key": "error", "Better is": "lower", "Guardrail in %": "7"})
    assert site.read()["metrics"][1]["guardrail"] == 0.07
    expect(tab.cells("Finding", "error").last).to_contain_text("Guardrail: too early to tell")

    visit(site, {"a": 0.05, "b": 0.25})
    tab.refreshes_to(tab.card("error"), "breached")
    expect(tab.card("error").locator(".lift.worse")).to_have_count(1)
    expect(tab.card("<i>revenue")).to_contain_text("Higher is better")
    expect(tab.page.locator(".warnings")).to_contain_text("On error, b is more than 7% worse")
    expect(tab.card("Changes")).to_contain_text("Reason: on error it was more than 7% worse")

    tab.press("Edit the metric error")
    tab.submit("Save", {"Guardrail in %": ""})
    expect(tab.card("Changes")).to_contain_text("Guardrail: 7% → none")
    expect(tab.cells("Finding", "error").last).not_to_contain_text("Guardrail")
