from playwright.sync_api import expect


def test_an_arms_features_are_edited_and_shown_with_the_visitors(site, tab):
    site.create(features=["<b>spend"])
    tab.open(experiment="ad")
    tab.press("Add arm")
    tab.submit("Add arm", {"Key": "c", "Features": '{"kind": "boots", "price": 59.9}'})
    card = tab.card("Which features matter")
    expect(card).to_contain_text("An arm's “price” has no proven effect")
    expect(card).to_contain_text("The visitor's “<b>spend”")
    assert site.read()["arms"][2]["features"] == {"kind": "boots", "price": 59.9}

    tab.press("Edit c")
    tab.submit("Save", {"Features": ""})
    expect(card).not_to_contain_text("price")
    assert site.read()["arms"][2]["features"] is None
