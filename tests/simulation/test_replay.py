import json
from dataclasses import replace

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from benchmarks.replay.coverage import coverage
from benchmarks.replay.worlds import EVEN, RATES, WORLDS, World, as_csv
from manyarms.cli.replay import replay as command
from manyarms.models.strategies.registry import STRATEGIES
from manyarms.simulation.replay.estimates import Estimator
from manyarms.simulation.replay.learning import replay
from manyarms.simulation.replay.log import read_log

app = typer.Typer(rich_markup_mode=None)
app.command()(command)

CLEAN = "arm,probability,reward,device\nGröße,0.25,1234.5,tv\nb,0.75,0,phone\nGröße,0.25,-2,tv\n"


@pytest.fixture(autouse=True)
def _keep_logs(monkeypatch):
    """The command would point this process's logs at a stream that is closed afterwards."""
    monkeypatch.setattr("manyarms.telemetry.logs.set_up_logs", lambda: None)


def run(tmp_path, text, *arguments):
    (tmp_path / "log.csv").write_text(text, encoding="utf-8")
    return CliRunner().invoke(app, [str(tmp_path / "log.csv"), *arguments])


def figures(tmp_path, text, *arguments):
    result = run(tmp_path, text, "--json", *arguments)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def sample(size, world=WORLDS["an even split"]):
    return world.sample(size, np.random.default_rng(7)).log


def holds(finding, truth):
    low, high = finding["interval"]
    return low <= truth <= high


@pytest.mark.parametrize("world", ["uneven, by device", "revenue", "20 visits a user"])
def test_intervals_hold_the_truth(world):
    found = coverage(WORLDS[world], 6_000, 400, seed=5, learners=0)
    for claim in ("even split", "one arm", "its gain"):
        held, made, _ = found[claim]
        assert 0.91 <= held < 0.995, claim
        assert made > 0.95


def test_a_learners_interval_holds_its_true_value():
    held, made, _ = coverage(WORLDS["an even split"], 2_000, 20, seed=5, learners=20)["auto"]
    assert held >= 0.85
    assert made == 1


def test_the_estimate_is_the_mean_weighted_by_inverse_probabilities():
    log = sample(5_000, WORLDS["uneven, by device"])
    mean = np.average(log.rewards, weights=(log.arms.codes == 1) / log.probabilities)
    assert Estimator(log).fixed_arms()["b"].estimate == pytest.approx(mean)


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_strategy_sees_no_reward_before_its_choice(name):
    log, strategy = sample(1_500), STRATEGIES[name]()
    other = replace(log, rewards=np.where(np.arange(len(log)) < 1_000, log.rewards, 1.0))
    first, second = (replay(strategy, each, 0) for each in (log, other))
    assert np.array_equal(first.chances[:1_001], second.chances[:1_001])
    assert first.learned_from == pytest.approx(len(log) / 4, rel=0.2)


def test_context_is_shown_to_beat_every_fixed_arm(tmp_path):
    text = as_csv(sample(80_000))
    found = figures(tmp_path, text, "--strategy", "auto", "--strategy", "split")
    assert found["context"] == ["device"]
    truths = np.array([0.5, 0.3, 0.2]) @ RATES
    assert found["strategies"]["auto"]["interval"][0] > truths.max()
    assert found["strategies"]["auto"]["gain_interval"][0] > 0
    assert holds(found["strategies"]["split"], truths.mean())
    assert all(map(holds, found["arms"].values(), truths))
    blind = figures(tmp_path, text, "--strategy", "auto", "--context", "")["strategies"]["auto"]
    assert blind["interval"][0] < truths.max()


def test_auto_learns_from_a_column_of_numbers(tmp_path):
    rng = np.random.default_rng(3)
    spends, arms = rng.lognormal(8, 1, 6_000).round(), rng.integers(2, size=6_000)
    rewards = rng.random(6_000) < np.where(arms == (spends > np.exp(8)), 0.5, 0.1)
    rows = (
        f"{arm},0.5,{reward},{spend}"
        for arm, reward, spend in zip(arms, rewards, spends, strict=True)
    )
    found = figures(tmp_path, "\n".join(["arm,probability,reward,spend", *rows]))
    assert found["features"] == ["spend"]
    assert found["strategies"]["auto"]["interval"][0] > 0.4
    assert found["strategies"]["thompson"]["estimate"] < 0.34


def test_it_says_when_the_log_cannot_tell(tmp_path):
    assert Estimator(sample(60)).even_split().reason == "too_little_data"
    log = sample(5_000)
    halved = replace(log, probabilities=log.probabilities / 2)
    assert Estimator(halved).even_split().reason == "wrong_probabilities"
    before = "".join(f"a,1,{row % 9 == 0}\n" for row in range(2_000))
    after = "".join(f"{'ab'[row % 2]},0.5,{row % 9 == 0}\n" for row in range(2_000))
    text = f"arm,probability,reward\n{before}{after}"
    arms = figures(tmp_path, text)["arms"]
    assert holds(arms["a"], 1 / 9)
    assert (arms["b"]["estimate"], arms["b"]["reason"]) == (None, "not_covered")
    assert "only 50% of the visitors" in " ".join(run(tmp_path, text).stdout.split())


def test_repeat_visitors_widen_the_interval():
    log = sample(20_000, World(EVEN, visits=1_000))
    alike, apart = (
        Estimator(each).even_split().interval for each in (log, replace(log, users=None))
    )
    assert np.ptp(alike) > 1.5 * np.ptp(apart)


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Log\n\nArm;Probability;Reward;device\nGröße;0,25;1.234,50 €;tv\n;;;\n"
        "b ;0,75;;phone\nGröße;0,25;-2;tv\nTotal;;1.232,5;\n".encode(),
        'arm,probability,reward,device\nGröße,25%,"$1,234.50",tv\nb,75%,FALSE,phone\n'
        "Größe,25%,($2.00),tv\n".encode(),
    ],
)
def test_a_file_as_spreadsheets_save_it_gives_the_same_log(data):
    log = read_log(data)
    assert [log.arms.values[code] for code in log.arms.codes] == ["Größe", "b", "Größe"]
    assert log.probabilities.tolist() == [0.25, 0.75, 0.25]
    assert log.rewards.tolist() == [1234.5, 0, -2]
    assert list(log.context) == ["device"]


EXPORT = [
    "decision_id,time,user_id,arm,probability,reward,plays,slot,excluded,metric.revenue,context.os",
    "d1,1800000001,u1,a,0.5,1,1,0.0,false,20,ios",
    "d2,1800000002,u2,b,0.5,0,1.0,0,false,0,android",
    "d3,1800000003,u3,a,0.5,2,1,0,false,35,android",
]


@pytest.mark.parametrize("spell", [str, str.upper, str.title])
@pytest.mark.parametrize("gone", [(), (0,), (0, 6), (0, 7), (0, 6, 7), (0, 6, 7, 8)])
def test_an_edited_export_is_learned_from_by_its_context_alone(spell, gone):
    lines = [spell(EXPORT[0]), *EXPORT[1:]]
    if 8 not in gone:
        lines.append("d4,1800000004,u4,b,0.5,0,0,0,true,0,ios")
    rows = ([cell for at, cell in enumerate(line.split(",")) if at not in gone] for line in lines)
    data = "\n".join(map(",".join, rows)).encode()
    log = read_log(data)
    assert log.rewards.tolist() == [1, 0, 2]
    assert ([name.lower() for name in log.context], log.features) == (["os"], {})
    assert list(read_log(data, context=["os"]).context) == ["os"]


@pytest.mark.parametrize(
    "total",
    [
        "Total,,,,1.5,3,3,0,,55,",
        ",,Total: all, --,0.5,1,1,0,,18.3,",
        ",,,TOTAL,1.5,3,3,0,,55,",
        "Gesamt,,,,1.5,3,3,0,,55,",
        ",,,,1.5,3,3,0,,55,,Grand total",
    ],
)
def test_a_total_is_left_out_wherever_its_label_stands(total):
    notes = []
    log = read_log("\n".join([*EXPORT, total]).encode(), note=notes.append)
    assert (log.rewards.tolist(), notes) == ([1, 0, 2], ["Line 5 is left out as a total."])


@pytest.mark.parametrize(
    ("copies", "arms", "said"),
    [(1, 2, "Line 2 has 'Boots', read as 'boots'."), (90, 3, "are read as two arms")],
)
def test_a_stray_capital_makes_no_new_arm(copies, arms, said):
    rows, notes = "Boots,0.5,1\n" * copies + "boots,0.5,0\nclogs,0.5,1\n" * 100, []
    log = read_log(f"arm,probability,reward\n{rows}".encode(), note=notes.append)
    assert (len(log.arms.values), len(log)) == (arms, 200 + copies)
    assert said in notes[0]


def test_utf8_is_never_taken_for_another_encoding():
    name = "Zoë Létô-Guçsütö"
    assert name in read_log(as_csv(sample(200)).replace("\na,", f"\n{name},").encode()).arms.values


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("item,p,reward\na,1,1\n", [], "No row names the columns arm, probability"),
        ("arm,probability,reward\n", [], "no decisions"),
        (CLEAN + "b,0,1,tv\n", [], "Line 5 has '0' under 'probability'"),
        (CLEAN + "b,25,1,tv\n", [], "Line 5 has '25' under 'probability'"),
        (CLEAN + "b,0.5,inf,tv\n", [], "Line 5 has 'inf' under 'reward'"),
        (CLEAN + ",0.5,1,tv\n", [], "where an arm belongs"),
        (CLEAN + "b,0,5,1,tv\n", [], "Line 5 has more cells"),
        (CLEAN + "b,0.5", [], "Line 5 has fewer cells"),
        ("arm;probability;reward\na;50%;1.234\n", [], "can be read in two ways"),
        (CLEAN, ["--context", "country"], "no column 'country'"),
        (CLEAN, ["--context", "reward"], "only one of"),
        (CLEAN, ["--column", "item=arm"], "not one of arm, probability"),
        (CLEAN, ["--strategy", "best"], "should be one of auto"),
    ],
)
def test_a_fault_is_named(tmp_path, text, arguments, message):
    result = run(tmp_path, text, *arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_rows_are_put_in_order_of_time_and_a_sorted_sheet_is_shuffled():
    rows = "a,1,1,2026-01-02 00:00\nb,1,2,2026-01-01T00:00:00Z\n"
    log = read_log(f"Item,probability,reward,At\n{rows}".encode(), {"arm": "item", "time": "at"})
    assert (log.rewards.tolist(), np.diff(log.times).tolist()) == ([2, 1], [86_400])
    header, *lines = as_csv(sample(500)).splitlines()
    notes = []
    log = read_log("\n".join([header, *sorted(lines)]).encode(), note=notes.append)
    assert "shuffled" in notes[0]
    assert np.count_nonzero(np.diff(log.arms.codes)) > 300


def test_columns_are_sorted_into_context_and_features():
    rows = (
        f'a,1,0,{row % 3},{row * 1.5 if row else "NA"},r{row},web,"[""t{row % 2}""]"'
        for row in range(40)
    )
    log = read_log("\n".join(["arm,probability,reward,tier,spend,id,site,tags", *rows]).encode())
    assert (list(log.context), list(log.features)) == (["tier"], ["spend", "tags"])
    assert log.features["spend"].values[:2] == [None, 1.5]
    assert log.features["tags"].values == [["t0"], ["t1"]]


def test_the_services_export_is_read_as_it_is(sqlite_site, tmp_path):
    site, random = sqlite_site, np.random.default_rng(1)
    site.create(["=a", "b"], strategy="split", sticky=False, context=["page"], features=["spend"])
    requests = [
        {"experiment": "ad", "context": {"page": f"+{row % 2}", "spend": -row}}
        for row in range(900)
    ]
    decisions = site.batch("/choose", requests)
    site.reward_many([d for d in decisions if random.random() < {"=a": 0.1, "b": 0.4}[d["arm"]]])
    site.rank(2)
    site.observe(("b", 1, 500))
    text = site.http.get("/experiments/ad/export", params={"bom": True}).text
    assert ",'+1,-1\r\n" in text
    found = figures(tmp_path, text, "--strategy", "auto")
    assert (found["decisions"], found["context"], found["features"]) == (901, ["page"], ["spend"])
    assert holds(found["arms"]["=a"], 0.1)
    assert holds(found["arms"]["b"], 0.4)


@pytest.mark.parametrize("amounts", [(19.9, 29.9), (0.1, 0.7), (-3.3, 1e6 / 3), (9.99, 9.99)])
@pytest.mark.parametrize("copies", [100, 333])
def test_an_even_split_is_neither_better_nor_worse_than_itself(amounts, copies):
    rows = "a,0.5,0\nb,0.5,0\na,0.5,{}\nb,0.5,{}\n".format(*amounts)
    found = Estimator(read_log(f"arm,probability,reward\n{rows * copies}".encode())).even_split()
    assert found.gain_interval[0] <= found.gain == 0 <= found.gain_interval[1]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(("arm", "sign"), [("A", "€"), ("Größe", "€"), ("Été", "€"), ("niño", "£")])
def test_currency_signs_and_accents_are_read(encoding, arm, sign):
    for copies in (1, 100):
        rows = f"{arm};0,5;0\nB;0,5;0\n{arm};0,5;12,50 {sign}\nB;0,5;9,90 {sign}\n" * copies
        log = read_log(f"arm;probability;reward\n{rows}".encode(encoding))
        assert (set(log.arms.values), set(log.rewards)) == ({arm, "B"}, {0, 12.5, 9.9})


@pytest.mark.parametrize("cost", [1, 2.5])
def test_lower_can_be_better(tmp_path, cost):
    random = np.random.default_rng(3)
    rates = {"buggy": 0.3, "sound": 0.1}
    arms = random.choice(list(rates), 3_000)
    rows = (f"{arm},0.5,{cost * (random.random() < rates[arm])}\n" for arm in arms)
    text = "arm,probability,reward\n" + "".join(rows)
    found = figures(tmp_path, text, "--better", "lower")
    assert all(0 < each["estimate"] < 0.15 * cost for each in found["strategies"].values())
    table = run(tmp_path, text, "--better", "lower", "--strategy", "split").stdout
    first, second = (line for line in table.splitlines() if "always" in line)
    assert ("sound" in first, "better" in first, "worse" in second) == (True, True, True)
