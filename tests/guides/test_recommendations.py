from tests.guides.pages import Guide


def test_the_shelf_learns_tastes_and_applies_them_to_new_products(
    sqlite_site, monkeypatch, patient_clients, still_clock
):
    monkeypatch.setenv("MANYARMS_KEY", sqlite_site.service.admin_key)
    names = Guide("recommendations.md", sqlite_site.service.url).run_python()
    shelf = names["new_shelf"]
    assert all(int(each.arm.removeprefix("sku-")) >= 60 for each in shelf)
    assert [each.payload["category"] for each in shelf].count("hats") >= 3
    assert {each.name: each.affects for each in names["features"]} == {
        "browsed": "choice",
        "category": "choice",
        "spent_cents": "nothing",
        "cents": "nothing",
    }
    rewards = sqlite_site.export("shelf", table="rewards")
    bought = {row["arm"]: row["reward"] for row in rewards if row["metric"] == "revenue"}
    assert bought == {names["first"].arm: 5_900, names["second"].arm: 1_200}
    sqlite_site.verify()
