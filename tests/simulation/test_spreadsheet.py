import pytest

from manyarms.simulation.spreadsheet import read_tests

HEADER = "test_id,arm,impressions,clicks\n"
PLAIN = HEADER + "1,café,2500,50\n1,b,1000,10\n"

SAME_DATA = {
    "plain": PLAIN.encode(),
    "byte order mark and CRLF": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old Mac": PLAIN.replace("\n", "\r").encode("mac_roman"),
    "Unicode text": PLAIN.replace(",", "\t").encode("utf-16"),
    "German": b"sep=;\ntest_id;arm;impressions;clicks\n1;a;2.500;50,00\n1;b;1.000;10,00\n",
    "thousands": (HEADER + '1,a,"2,500.0",50\n1,b,1 000,1E+01\n').encode(),
    "exponents": (HEADER + '1,a,2.500E+03,5.000e1\n1,b,"1,000E+03",1.0E1\n').encode(),
    "a total for each test": (PLAIN + "1,Total,3500,60\n").encode(),
    "title, gaps and total": ("Our tests\n\n" + PLAIN + ",,,\nTotal,1,3500,60\n").encode(),
    "other headings": b"Clicks, Note, Test ID, Arm, Impressions\n50,,1,a,2500\n10,x,1,b,1000",
    "a row a day": (HEADER + "1,a,2000,5\n1,b,1000,10\n1,a,500,45\n").encode(),
}


@pytest.mark.parametrize("data", SAME_DATA.values(), ids=SAME_DATA)
def test_every_way_of_saving_gives_the_same_rates(data):
    assert [rates.tolist() for rates in read_tests(data)] == [[0.02, 0.01]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "No row names the columns"),
        (HEADER, "no rows"),
        (PLAIN + "1,c,10,11", "Line 4 has 11 clicks on only 10"),
        (PLAIN + "1,c,10,2.5", "Line 4 has '2.5'"),
        (PLAIN + "1,c,10,-1", "Line 4 has '-1'"),
        (PLAIN + "1,c,inf,1", "Line 4 has 'inf'"),
        (PLAIN + "1,c,10", "Line 4 has ''"),
        (PLAIN + "1,c,2,500,1", "Line 4 has more cells"),
        (PLAIN + ",c,10,1", "Line 4 needs both"),
        (PLAIN + "1,c,0,0", "Arm 'c' of test '1' has no impressions"),
        (PLAIN + "1,Total,1000,20", "If that row is an arm, rename it"),
        (PLAIN + "2,a,10,1", "Test '2' has only one arm"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read_tests(text.encode())
