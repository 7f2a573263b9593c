"""A column gets its type from its header or its cells, or it is refused with a cure that works."""

import ast
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from sgrl_dgl import SGRL, InputError, load_graph, train
from sgrl_dgl.io.decisions import collect_decisions
from sgrl_dgl.matrices import to_dense

N = 40
IDS = [f"n{i:02}" for i in range(N)]
EDGES = pd.DataFrame({"source": IDS, "target": np.roll(IDS, 1)})
RNG = np.random.default_rng(0)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture
def load(tmp_path):
    """`load({"fee": cells})` writes a table in which the cells repeat, and loads it."""

    def load(columns, sep=",", **options):
        cells = {name: (list(values) * N)[:N] for name, values in columns.items()}
        pd.DataFrame({"id": IDS, **cells}).to_csv(tmp_path / "n.csv", sep=sep, index=False)
        return load_graph(EDGES, tmp_path / "n.csv", **options)

    return load


def first(data, count):
    return to_dense(data.features)[:count, 0].tolist()


def fitted(data):
    return SGRL(hidden_dim=4, epochs=1).fit(data)


def as_the_model_reads(model, data):
    return data.encode(model._model.feature_source)


@pytest.mark.parametrize(
    ("cells", "sep", "numbers"),
    [
        (["$1.50", "-$2", "$-3", "($1,200.25)", "$ (4)"], ",", [1.5, -2, -3, -1200.25, -4]),
        (["1.200,50 €", "3 €", "2.000 €"], ";", [1200.5, 3, 2000]),
        (["USD 12", "7.5 USD", "3"], ",", [12, 7.5, 3]),
        (["$1,200", "$13,451"], "\t", [1200, 13451]),
        (["$1.2M", "$350K", "$2bn"], ",", [1.2e6, 350e3, 2e9]),
        (["12%", "7,5 %", "0", "-1%"], ";", [0.12, 0.075, 0, -0.01]),
        (["1,234,567", "1,200", "12"], ",", [1234567, 1200, 12]),
        (["1.234.567", "1.200", "12"], "\t", [1234567, 1200, 12]),
        (["1,200.5", "1,300"], ";", [1200.5, 1300]),
        (["1,200", "950"], ",", [1200, 950]),
        (["1,234", "2,345"], ";", [1.234, 2.345]),
        (["1.234", "2.340"], ",", [1.234, 2.34]),
        (["1 200,5", "12 000", "3"], ";", [1200.5, 12000, 3]),
        (["12,34,567", "5"], ",", [1234567, 5]),
        (["(5)", "7-", "8"], ",", [-5, -7, 8]),
        (["$5.00", "-", "$ -", "$9.00"], ",", [5, 0, 0, 9]),
        (["(5.00)", "\u2013", "9.00"], ",", [-5, 0, 9]),
        (["0.00", "-", "4.00", "9.00"], ",", [0, 4, 4, 9]),
    ],
    ids=str,
)
@pytest.mark.parametrize("options", [{}, {"use_columns": ["c"]}])
def test_amounts_are_numbers(load, cells, sep, numbers, options):
    data = load({"c": cells}, sep, **options)
    assert data.feature_names == ["c"]
    assert first(data, len(cells)) == pytest.approx(numbers)


@pytest.mark.parametrize(
    ("cells", "sep", "cure", "cured", "numbers"),
    [
        (["1.200", "950"], ";", "1200, write the column without", ["1200", "950"], [1200, 950]),
        (["1.200", "950"], ",", "1.2, write .* a fourth decimal", ["1.2000", "950"], [1.2, 950]),
        (["1,234", "5,678"], ",", "fewer than three", ["1,23", "5,68"], [1.23, 5.68]),
        (["10.00", "-"], ",", "accounting, write 0", ["10.00", "0"], [10, 0]),
        (["10.00", "-"], ",", "leave those cells empty", ["10.00", "", "10"], [10, 10]),
        (["$5", "€6"], ",", "one unit or currency", ["5", "6.5"], [5, 6.5]),
        (["5%", "6"], ",", "one unit", ["0.05", "0.06"], [0.05, 0.06]),
    ],
    ids=str,
)
def test_amounts_in_doubt_are_refused(load, cells, sep, cure, cured, numbers):
    with pytest.raises(InputError, match=cure):
        first(load({"c": cells}, sep), 2)
    assert first(load({"c": cured}, sep), 2) == pytest.approx(numbers)


def test_the_other_columns_show_the_decimal_mark(load):
    assert first(load({"a": ["1.200", "950"], "b": ["0,5", "2"]}, ";"), 2) == [1200, 950]
    assert first(load({"a": ["1.200", "950"], "b": ["0.5", "2"]}, ";"), 2) == [1.2, 950]


@pytest.mark.parametrize(
    ("training", "later", "numbers"),
    [
        (["1.234.567", "12"], ["1.234", "2.345"], [1234, 2345]),
        (["$5.00", "-", "$7.00"], ["-", "3"], [0, 3]),
        (["2020-01-01", "13/02/2021"], ["01/07/2020"], [2020 + 182 / 366]),
    ],
)
def test_a_stored_model_reads_cells_as_in_training(load, tmp_path, training, later, numbers):
    fitted(load({"c": training})).save(tmp_path / "model")
    data = as_the_model_reads(SGRL.load(tmp_path / "model"), load({"c": later}))
    assert first(data, len(numbers)) == pytest.approx(numbers)


@pytest.mark.parametrize(
    ("name", "cells", "features"),
    [
        ("shopID", [310, 42], ["shopID"]),
        ("shop_id", [7, 3, 12], ["shop_id=3", "shop_id=7", "shop_id=12"]),
        ("zip", ["10115", "K1A 0B1", "80331"], ["zip=10115", "zip=80331", "zip=K1A 0B1"]),
        ("c", ["0150", "9171", "4006"], ["c=0150", "c=4006", "c=9171"]),
        ("c", [10115, 80331, 50667], ["c=10115", "c=50667", "c=80331"]),
        ("c", ["10115", "02134", "SW1"], ["c=02134", "c=10115", "c=SW1"]),
        ("lines_of_code", [7, 3, 12], ["lines_of_code"]),
        ("paid", [7, 3, 12], ["paid"]),
        ("revenue", RNG.integers(10**7, 10**8, N), ["revenue"]),
        ("c", RNG.integers(10**6, 3 * 10**6, N), ["c"]),
        ("c", ["3,17,250", "17", "250,3"], ["c=3", "c=17", "c=250"]),
        ("c", ["3 17 25", "17", "25 3"], ["c=3", "c=17", "c=25"]),
        ("c", ["[3 17 25]", "[17]"], ["c=3", "c=17", "c=25"]),
        ("c", ["a, b", "b, c", "a"], ["c=a", "c=b", "c=c"]),
        ("c", ["Ash, Jo", "Ash, Al", "Oak, Jo"], ["c=Ash, Al", "c=Ash, Jo", "c=Oak, Jo"]),
        ("c", ["1 Elm, Ely, UK", "2 Elm, Ely, UK"], ["c=1 Elm, Ely, UK", "c=2 Elm, Ely, UK"]),
        ("c", ["10.0.0.1", "10.0.0.2"], ["c=10.0.0.1", "c=10.0.0.2"]),
        ("c", ["EU", "NA", "None"], ["c=EU", "c=NA", "c=None"]),
        ("c:token", [3, 5], ["c:token=3", "c:token=5"]),
        ("c:string", [3, 5], ["c:string=3", "c:string=5"]),
        ("c:token_seq", ["a b", "b"], ["c:token_seq=a", "c:token_seq=b"]),
        ("c:string[]", ["a;b", "c"], ["c:string[]=a", "c:string[]=b", "c:string[]=c"]),
        ("c:float_seq", ["1 2", "3 4"], ["c:float_seq[0]", "c:float_seq[1]"]),
        ("shop_id:float", [7, 3, 12], ["shop_id:float"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_types(load, name, cells, features):
    assert load({name: cells}).feature_names == features


@pytest.mark.parametrize(
    ("name", "cells", "is_used"),
    [
        ("Unnamed: 0.1", RNG.permutation(3 * N)[:N], False),
        ("index", range(5, 3 * N, 2), False),
        ("X", range(1, N + 1), False),
        ("...1", range(1, N + 1), False),
        ("index", [3, 9, 4], True),
        ("rank", range(1, N + 1), True),
    ],
)
def test_row_numbers_are_no_feature_wherever_they_stand(load, name, cells, is_used):
    columns = {"a": [0.5, 2], "b": [1, 4], name: cells}
    assert (name in load(columns).feature_names) == is_used
    assert load(columns, use_columns=[name]).feature_names == [name]


def test_each_type_is_recorded_with_its_reason(load):
    with collect_decisions() as decisions:
        first(load({"shop_id": [7, 3, 12], "c:token": [1, 2]}), 1)
    reasons = {decision.topic: decision.reason for decision in decisions}
    assert "named as a code" in reasons["column 'shop_id'"]
    assert "declares" in reasons["column 'c:token'"]


def test_a_word_among_numbers_is_refused_until_the_header_declares_categories(load):
    with pytest.raises(InputError, match="name it 'floor:token'"):
        first(load({"floor": ["1", "2", "B"]}, use_columns=["floor"]), 1)
    assert len(load({"floor:token": ["1", "2", "B"]}).feature_names) == 3


@pytest.mark.parametrize("cell", ["01/07/2020", "1.7.2020", "01-07-20 10:00"])
def test_day_and_month_are_never_guessed(load, cell):
    with pytest.raises(InputError, match=r"(?s)date_order='dmy'.*date_order='mdy'"):
        first(load({"c": [cell]}), 1)
    assert first(load({"c": [cell]}, date_order="dmy"), 1) == pytest.approx([2020.5], abs=0.01)
    assert first(load({"c": [cell]}, date_order="mdy"), 1) == pytest.approx([2020.02], abs=0.01)


def test_a_date_against_the_order_is_refused(load):
    with pytest.raises(InputError, match="'13/01/2020', but the column is read with the month"):
        first(load({"c": ["13/01/2020"]}, date_order="mdy"), 1)
    with pytest.raises(InputError, match="write it as 2024-12-31"):
        first(load({"c": ["13/01/2020", "01/14/2020"]}), 1)


def test_a_model_keeps_its_order_of_day_and_month_and_invents_none(load):
    later = {"c": ["01/07/2020"]}
    model = fitted(load({"c": ["01/02/2020", "03/04/2021"]}, date_order="dmy"))
    assert first(as_the_model_reads(model, load(later)), 1)[0] > 2020.4
    with pytest.raises(InputError, match="leave out date_order"):
        model.transform(load(later, date_order="mdy"))

    model = fitted(load({"c": ["2020-01-02", "2021-03-04"]}))
    with pytest.raises(InputError, match="date_order='dmy'"):
        model.transform(load(later))
    assert first(as_the_model_reads(model, load(later, date_order="dmy")), 1)[0] > 2020.4


def test_the_dates_of_a_frame_are_settled_by_pandas_or_by_load_graph():
    frame = pd.DataFrame({"c": ["01/07/2020", "02/03/2021"] * (N // 2)}, IDS)
    model = SGRL(hidden_dim=4, epochs=1)
    with pytest.raises(InputError, match=r"pd.to_datetime\(..., dayfirst=True\), or give load_g"):
        model.fit(EDGES, frame)
    z = model.fit_transform(EDGES, frame.assign(c=pd.to_datetime(frame["c"], dayfirst=True)))
    assert np.allclose(model.fit_transform(load_graph(EDGES, frame, date_order="dmy")), z)


def test_the_times_of_edges_take_the_order_too(read):
    def order(first_day, **options):
        text = f"source;target;day\na;b;{first_day}\nb;c;02.01.2021\n"
        times = read("e.csv", text, time_column="day", **options).edges.timeline.time
        return np.argsort(times).tolist()

    with pytest.raises(InputError, match="date_order='dmy'"):
        order("01.03.2021")
    assert order("01.03.2021", date_order="dmy") == order("13.01.2021") == [1, 0]
    assert order("01.03.2021", date_order="mdy") == [0, 1]


@pytest.mark.parametrize("header", ["id,ok,unit price,day,list\n", ""])
def test_one_error_names_every_faulty_column_and_how_to_drop_them(tmp_path, capsys, header):
    rows = [f"{node},{i % 7},{i / 4},01/02/2020,[0.5 1.5]\n" for i, node in enumerate(IDS)]
    rows[5] = "n05,1,oops,01/02/2020,[0.5]\n"
    edges, nodes = tmp_path / "e.csv", tmp_path / "n.csv"
    nodes.write_text(header + "".join(rows))
    EDGES.to_csv(edges, index=False)
    with pytest.raises(InputError, match="3 columns can't be read") as refusal:
        first(load_graph(edges, nodes), 1)
    columns = ast.literal_eval(re.search(r"drop_columns=(\[.*\])", str(refusal.value))[1])
    assert first(load_graph(edges, nodes, drop_columns=columns), 3) == [0, 1, 2]

    command = ["--edges", str(edges), "--features", str(nodes), "--out", str(tmp_path / "run")]
    assert train.main(command) == 2
    cure = re.search(r"add (--drop-columns .*)\.", capsys.readouterr().err)[1]
    assert train.main([*command, *shlex.split(cure), "--hidden-dim", "4", "--epochs", "1"]) == 0


def written_amount(number, decimal_mark, group_mark, pattern, has_brackets):
    digits = f"{abs(number):,.2f}".removesuffix(".00")
    text = pattern.format(digits.translate({ord(","): group_mark, ord("."): decimal_mark}))
    if number >= 0:
        return text
    return f"({text})" if has_brackets else f"-{text}"


@pytest.mark.parametrize("seed", range(60))
def test_a_table_in_any_dialect_gives_the_same_features_or_an_error(load, seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([2, 5, N])
    amounts = rng.uniform(-0.2, 1, size) * 10.0 ** rng.integers(1, 8)
    amounts = amounts.round(rng.choice([0, 2])) + 0.0
    days = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(0, 3000, size), "D")
    towns = rng.choice(["NA", "None", "Ely, UK", "Köln", "x y"], size)

    decimal_mark, other_mark = rng.permutation([".", ","])
    group_mark = rng.choice(["", other_mark, " ", "'", "\u00a0"])
    pattern = rng.choice(["{}", "${}", "{} €", "CHF {}"])
    style = decimal_mark, group_mark, pattern, rng.random() < 0.5
    if group_mark == other_mark:  # A column with only cells like "1.234" is ordinary decimals.
        amounts[0] = 1234.5
    want = load({"amount": amounts, "day": days.strftime("%Y-%m-%d"), "town": towns})
    date_format = rng.choice(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m-%d-%y", "%d %b %Y"])
    cells = [written_amount(amount, *style) for amount in amounts]
    columns = {"amount": cells, "day": days.strftime(str(date_format)), "town": towns}
    data = load(columns, str(rng.choice(list(",;\t|"))))
    try:
        names = data.feature_names
    except InputError:
        assert size < N or group_mark == other_mark
        return
    assert names == want.feature_names
    np.testing.assert_allclose(to_dense(data.features), to_dense(want.features))
