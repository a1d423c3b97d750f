import numpy as np
import polars as pl
import pytest

from kmeanspp.files.messages import InputError, Notes
from kmeanspp.files.table import Table
from kmeanspp.prepare.columns import Role, classify
from kmeanspp.prepare.selection import Wishes, prepare
from kmeanspp.prepare.source import Source

N = 60
random = np.random.default_rng(0)


def source_of(**columns):
    return Source(Table.of(pl.DataFrame(columns), "data"), Notes())


def column_of(read, cells, **options):
    return read("n;x\n" + "".join(f"r{at};{cell}\n" for at, cell in enumerate(cells)), **options)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12,345,678", "1,234", "12,34,567"], [1234.5, 12345678, 1234, 1234567]),
        (["1.234,5", "1.234", "0,125", "7"], [1234.5, 1234, 0.125, 7]),
        (["1.234.567", "1.234", "12"], [1234567, 1234, 12]),
        (["1.234", "5.678", "0"], [1.234, 5.678, 0]),
        (["1'234.5", "1 234.5", "1\N{NO-BREAK SPACE}234"], [1234.5, 1234.5, 1234]),
        (["(12.5)", "12.5-", "\N{MINUS SIGN}3", "+4", "1.5E3", ".5"], [-12.5, -12.5, -3, 4, 1500, 0.5]),
        (["$5", "-$6.50", "($7)", "8"], [5, -6.5, -7, 8]),
        (["5,5 €", "1.200 €"], [5.5, 1200]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["5 kg", "6kg", "7.5 kg", "500 g"], [5, 6, 7.5, None]),
        (["5", "6", "7k"], [5, 6, None]),
        (["1", "\N{FULLWIDTH DIGIT TWO}3", "4"], [1, 23, 4]),
        (["1", "NA", "?", "-", "#N/A", "null", ".", "", "NaN", " n/a "], [1, *[None] * 9]),
        (["1", "2", "3", "inf", "1e999", "1.2.3"], [1, 2, 3, None, None, None]),
    ],
)
def test_numbers_as_people_type_them(read, cells, numbers):
    assert column_of(read, cells).numbers(["x"])["x"].to_list() == numbers


@pytest.mark.parametrize(("cell", "with_point", "with_comma"), [("12.669", 12.669, 12669), ("12,669", 12669, 12.669)])
def test_an_ambiguous_number_is_settled_by_the_user_or_by_other_columns(read, cell, with_point, with_comma):
    with pytest.raises(InputError, match=f'row 3, column x holds "{cell}".*--decimal'):
        column_of(read, ["214", cell]).numbers(["x"])
    assert column_of(read, ["214", cell], decimal=".").numbers(["x"])[1, 0] == with_point
    assert column_of(read, ["214", cell], decimal=",").numbers(["x"])[1, 0] == with_comma
    assert read(f"x;y\n214;0,5\n{cell};1,25\n").numbers(["x"])[1, 0] == with_comma


@pytest.mark.parametrize("n_rows", [3, 40, 3000])
def test_a_stray_cell_is_a_gap_that_the_user_is_told_of(read, n_rows):
    source = column_of(read, [f"{at}.5" for at in range(n_rows - 1)] + ["about 7"])
    assert prepare(source, Wishes()).preparation.columns == ["x"]
    assert any(f'row {n_rows + 1}, column x holds "about 7"' in note.text for note in source.notes.entries)


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", [None] * N, Role.EMPTY),
        ("x", ["NA"] * N, Role.EMPTY),
        ("x", [2.5] * N, Role.CONSTANT),
        ("x", [1.5, 2.5, *[None] * (N - 2)], Role.MOSTLY_EMPTY),
        ("x", range(N), Role.ROW_NUMBER),
        ("x", random.permutation(N) + 500, Role.ID),
        ("x", 10**17 + random.integers(10**16, size=N), Role.ID),
        ("x", [f"C{at}" for at in range(N)], Role.ID),
        ("x", [f"{zip_code:05}" for zip_code in random.choice([501, 2134, 90210], N)], Role.CODE),
        ("CustomerID", random.integers(20, size=N), Role.ID),
        ("userid", random.choice(10**6, N, replace=False), Role.ID),
        ("Account No.", random.choice(10**6, N, replace=False), Role.ID),
        ("zip", random.integers(10000, 99999, N), Role.CODE),
        ("label", random.integers(20, size=N), Role.CODE),
        ("x", random.integers(2, size=N), Role.CODE),
        ("x", random.integers(1, 4, N), Role.RATING),
        ("x", random.integers(2007, 2010, N), Role.YEAR),
        ("Year_Birth", random.integers(1893, 1996, N), Role.YEAR),
        ("x", ["31.01.2024", "1.2.2024"] * 30, Role.DATE),
        ("x", ["Thu Apr 09 01:31:50 +0000 2015", "2024-01-31T10:00:00Z", "31 Jan 2024"] * 20, Role.DATE),
        ("order_date", random.integers(45000, 45400, N), Role.DATE),
        ("x", [f"{7 * at} Elm" for at in range(N)], Role.TEXT),
        ("x", ["red", "blue"] * 30, Role.TEXT),
        ("income", np.sort(random.integers(15, 138, N)), Role.MEASURE),
        ("income", np.sort(random.choice(90_000, N, replace=False)), Role.MEASURE),
        ("Annual Income", 15 + 2 * np.arange(N), Role.MEASURE),
        ("paid", random.choice(90_000, N, replace=False), Role.MEASURE),
        ("number_of_visits", random.integers(40, size=N), Role.MEASURE),
        ("price index", random.random(N), Role.MEASURE),
        ("tenure", random.integers(6, 13, N), Role.MEASURE),
        ("years", random.integers(40, size=N), Role.MEASURE),
    ],
)
def test_what_a_column_is(name, cells, role):
    assert classify(source_of(**{name: cells}))[0].role == role


def test_codes_are_left_out_beside_measures_but_a_survey_keeps_its_answers():
    answers = {f"q{at}": random.integers(1, 6, N) for at in range(4)}
    measures = {f"m{at}": random.normal(size=N) for at in range(5)}
    flag = {"member": random.integers(2, size=N)}
    assert prepare(source_of(**answers, **measures, **flag), Wishes()).preparation.columns == list(measures)
    survey = source_of(age=random.integers(18, 80, N), **answers, **flag)
    assert prepare(survey, Wishes()).preparation.columns == ["age", *answers]


def test_gaps_logs_and_scaling_match_a_plain_computation():
    spend = np.exp(random.normal(5, 2, N))
    x, y = random.normal(size=(2, N))
    x[3] = x[7] = y[7] = np.nan
    prepared = prepare(source_of(spend=spend, x=x, y=y), Wishes())
    kept = np.arange(N) != 7
    spend, x, y = spend[kept], x[kept], y[kept]
    x[3] = np.nanmedian(x)
    expected = np.column_stack([np.log1p(spend / np.quantile(spend, 0.05, method="nearest")), x, y])
    assert prepared.rows.usable.tolist() == kept.tolist()
    np.testing.assert_allclose(prepared.rows.data, (expected - expected.mean(axis=0)) / expected.std(axis=0))
    np.testing.assert_allclose(prepared.preparation.restore(prepared.rows.data), np.column_stack([spend, x, y]))


def test_units_do_not_matter():
    spend = np.exp(random.normal(0, 2, N))
    small, large = (prepare(source_of(spend=spend * unit), Wishes()).rows.data for unit in (1e-6, 1e6))
    np.testing.assert_allclose(small, large)


def test_a_row_of_weight_zero_has_no_say_in_the_scaling():
    x = random.normal(size=N)
    weighted = prepare(source_of(x=[*x, 1e9], w=[1.0] * N + [0.0]), Wishes(weights="w"))
    np.testing.assert_allclose(weighted.rows.data[:-1], prepare(source_of(x=x), Wishes()).rows.data)


def test_named_columns_are_used_whatever_they_look_like():
    source = source_of(**{"id": range(N), "Size, cm": random.random(N), "x": random.random(N)})
    assert prepare(source, Wishes(columns=["ID", "Size, cm"])).preparation.columns == ["id", "Size, cm"]
    assert prepare(source, Wishes(columns=['x, "size, cm"'])).preparation.columns == ["x", "Size, cm"]
    assert prepare(source, Wishes(exclude=["2"])).preparation.columns == ["x"]


@pytest.mark.parametrize(
    ("columns", "wishes", "message"),
    [
        ({"income": [1.5, 2.5]}, Wishes(columns=["incme"]), 'Did you mean "income"'),
        ({"x": [1.5, 2.5], "t": ["a", "b"]}, Wishes(columns=["x,t"]), 'row 1, column t holds "a", not a number'),
        ({"x": [1.5, 2.5], "e": [None, None]}, Wishes(columns=["x,e"]), "column e has no numbers"),
        ({"x": [1.5, 2.5], "w": [1, -1]}, Wishes(weights="w"), "row 2, column w.*0 or more"),
        ({"x": [1.5, 2.5]}, Wishes(exclude=["x"]), "No column"),
        ({"x": [1.5, 1e200]}, Wishes(), "row 2, column x.*too large"),
        ({"a": ["x", "y"], "b": [7, 7]}, Wishes(), r"no measures or text.*a \(text\), b \(constant\)"),
        ({"lat": [1.5, 95.5], "lon": [1.5, 2.5]}, Wishes(), "row 2, column lat.*90 degrees"),
    ],
)
def test_what_cannot_be_prepared_is_named(columns, wishes, message):
    with pytest.raises(InputError, match=message):
        prepare(source_of(**columns), wishes)
