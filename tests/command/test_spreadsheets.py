"""What people keep in spreadsheets beside plain tables of numbers."""

import numpy as np
import pytest
import xlsxwriter

random = np.random.default_rng(0)
PEOPLE = [[f"Person {chr(65 + at % 26)}{chr(97 + at // 26)}", 20 + at % 37, 900.5 + at * at] for at in range(40)]
BASKETS = [list(random.choice(["milk", "rye bread", "eggs", "jam", "tea"], 1 + at % 4, False)) for at in range(40)]
HEADER = ["name", "age", "income"]


@pytest.fixture(params=["csv", "xlsx"])
def fit(request, save, command):
    """Save the rows in either format, and cluster them."""

    def fit(rows, *options):
        name = save("".join(",".join(map(str, row)) + "\n" for row in rows), f"data.{request.param}")
        if request.param == "xlsx":
            with xlsxwriter.Workbook(name) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
        return command("fit", name, "-k", 2, "--json", *options)

    return fit


@pytest.mark.parametrize(
    "titles", [[["Grocery orders"]], [["Week twelve"], []], [["# Exported: today"], ["# By: Ann"]], [["May 2024"]]]
)
def test_titles_above_baskets_are_skipped(fit, titles):
    result = fit([*titles, *BASKETS])
    assert (result.json["rows"], result.json["centers"]) == (40, fit(BASKETS).json["centers"])
    assert titles[0][0] in result.err
    assert fit([*titles, *BASKETS], "--no-header").json["rows"] > 40


def test_a_rare_first_basket_is_no_title(fit):
    assert fit([["caviar"], *BASKETS]).json["rows"] == 41


def test_baskets_across_columns_keep_their_items_whole(fit):
    assert {item for center in fit(BASKETS).json["centers"] for item in center} == set().union(*BASKETS)
    triples = [basket[:3] for basket in BASKETS if len(basket) > 2]
    assert "rye bread" in fit([["first", "second", "third"], *triples], "--baskets", "--header").out


def test_rows_of_statistics_are_skipped(fit):
    numbers = np.array([row[1:] for row in PEOPLE])
    statistics = {"Min": np.min, "Max": np.max, "Median": np.median, "Std dev": np.std}
    footer = [[name, *statistic(numbers, axis=0)] for name, statistic in statistics.items()]
    assert fit([HEADER, *PEOPLE, *footer]).json == fit([HEADER, *PEOPLE]).json
    assert fit([HEADER, *PEOPLE, ["Max", *numbers.max(axis=0)]]).json["rows"] == 41


def test_a_second_table_is_never_mixed_in(fit):
    second = [[], ["region", "shops", "staff"], ["North", 3, 40], ["South", 5, 61]]
    result = fit([HEADER, *PEOPLE, *second])
    assert result.json == fit([HEADER, *PEOPLE]).json
    assert "row 43" in result.err
    refused = fit([HEADER, *PEOPLE, *second, *second[2:] * 20])
    assert refused.status == 1
    assert "row 43 starts a table with other columns" in refused.err
    assert fit([HEADER, *PEOPLE, [], HEADER, *PEOPLE]).json["rows"] == 80


@pytest.mark.parametrize(
    "scale",
    [
        {"No": 0, "Yes": 1},
        {"Strongly disagree": 1, "Disagree": 2, "Neutral": 3, "Agree": 4, "Strongly Agree": 5},
        {"Never": 1, "Sometimes": 3, "Always": 5},
    ],
)
def test_answers_in_words_equal_their_numbers(fit, scale):
    questions = [f"I find that the {thing} is worth its price" for thing in ("food", "room", "view")]
    answers = np.random.default_rng(0).choice(list(scale), (40, 3)).tolist()
    assert fit([questions, *answers]).json == fit([questions, *([scale[a] for a in row] for row in answers)]).json


def test_a_table_in_one_column_of_a_sheet_is_split(fit):
    assert fit([[";".join(map(str, row))] for row in (HEADER, *PEOPLE)]).json == fit([HEADER, *PEOPLE]).json


def test_a_placeholder_is_pointed_out(fit):
    assert 'row 42, column age holds "-999", far from' in fit([HEADER, *PEOPLE, ["Bo", -999, 1000]]).err


@pytest.mark.parametrize(("name", "first"), [("Account", 510_000), ("joined", 40_000)])
def test_account_numbers_and_serial_dates_are_left_out(fit, name, first):
    rows = [[*row, first + 397 * at] for at, row in enumerate(PEOPLE)]
    assert fit([[*HEADER, name], *rows]).json["columns"] == ["age", "income"]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$5.50", " $-   ", "- €", "-"], [5.5, 0, 0, None]),
        (['="12"', '="3.5"'], [12, 3.5]),
        (["12k", "3.5k", "7k", "500", "0"], [12, 3.5, 7, None, 0]),
        (["12%", "35%", "7%", "0.4", "40"], [12, 35, 7, None, 40]),
        (["1", "2", "No"], [1, 2, None]),
    ],
)
def test_cells_as_spreadsheets_format_them(read, cells, numbers):
    source = read("n\tx\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells)), "data.tsv", header=True)
    assert source.numbers(["x"])["x"].to_list() == numbers


def test_columns_aligned_with_spaces_may_have_names(read):
    cells = read("name age income\nAnn  31  4.5\nBo   7  12.0\nCy 5 1\nDi 6 2\nEd 7 3\n", "data.txt").table.cells
    assert (cells.columns, cells.row(1)) == (HEADER, ("Bo", "7", "12.0"))
