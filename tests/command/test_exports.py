"""Files as data frames, NumPy and survey sites export them."""

import io
import json

import numpy as np
import pandas as pd
import pytest
import xlsxwriter

AGES = [20 + at * 7 % 31 for at in range(30)]
FRAME = pd.DataFrame({"age": AGES, "score": [age / 4 for age in AGES]}, index=[at**2 * 3 for at in range(30)])


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv(),
        FRAME.to_csv(index_label="Unnamed: 0"),
        FRAME.to_csv(index_label="__index_level_0__"),
        FRAME.to_json(),
        FRAME.to_json(orient="split"),
        FRAME.rename(index="c{}".format).to_json(),
    ],
    ids=["csv", "saved twice", "parquet's name", "json", "split", "named rows"],
)
def test_an_index_is_kept_but_not_clustered(command, save, rows_of, content):
    result = command("fit", save(content, "data.txt"), "-k", 2, "-o", "out.csv", "--json").json
    assert result["columns"] == ["age", "score"]
    assert [int(next(iter(row.values())).lstrip("c")) for row in rows_of("out.csv")] == list(FRAME.index)


def test_an_index_beside_texts_has_a_header(read):
    cells = read(pd.DataFrame({"said": ["far too dear", "good value", "never again", "so so"]}).to_csv()).table.cells
    assert (cells.columns, cells.height) == (["column_1", "said"], 4)


@pytest.mark.parametrize("header", ["age score", "From the spring survey\nage score"])
def test_the_header_of_savetxt_names_the_right_columns(read, header):
    np.savetxt(stream := io.StringIO(), FRAME, header=header)
    assert read(stream.getvalue(), "data.txt").numbers(["age"])["age"].to_list() == AGES


def test_indented_records_one_after_another(read):
    content = "\n".join(json.dumps(record, indent=2) for record in FRAME.to_dict("records"))
    assert read(content, "data.json").table.cells["age"].to_list() == AGES


@pytest.mark.parametrize(
    "below",
    [
        'Response ID,Like it,Cheap\n"{""ImportId"":""id""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"',
        ",Response,Response",
    ],
    ids=["Qualtrics", "SurveyMonkey"],
)
def test_rows_below_a_surveys_header_are_not_answers(read, below):
    source = read(f"id,Q1,Q2\n{below}\na,Agree,Neutral\nb,Disagree,Agree\n")
    assert source.numbers(["Q1", "Q2"]).rows() == [(4, 3), (2, 4)]


def test_serial_dates_are_not_measures(command, save):
    content = FRAME.assign(date_of_birth=[45_000 - 365 * age for age in AGES]).to_csv(index=False)
    assert command("fit", save(content), "-k", 2, "--json").json["columns"] == ["age", "score"]


@pytest.mark.parametrize("name", ["InvoiceNo", "Order Number", "userid"])
def test_an_id_that_repeats_is_not_a_measure(command, save, name):
    content = FRAME.assign(**{name: [5000 + at // 3 for at in range(30)]}).to_csv(index=False)
    assert command("fit", save(content), "-k", 2, "--json").json["columns"] == ["age", "score"]


def test_times_and_durations_in_a_sheet_get_no_date(command, rows_of):
    with xlsxwriter.Workbook("data.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["age", "start", "worked"])
        sheet.write_column(1, 0, [21, 45, 33])
        sheet.write_column(1, 1, [0.25, 0.5, 0.75], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 2, [0.25, 1.5, 2], book.add_format({"num_format": "[h]:mm"}))
    assert command("fit", "data.xlsx", "-k", 2, "-o", "out.csv").status == 0
    assert [(row["start"], row["worked"]) for row in rows_of("out.csv")[:2]] == [
        ("06:00:00", "PT6H"),
        ("12:00:00", "P1DT12H"),
    ]


def test_predict_tells_of_a_dropped_scale_and_offers_only_its_own_options(command, save):
    command("fit", save(FRAME.to_csv(index=False)), "-k", 2, "--model", "model")
    told = command("predict", "model", save("age,score\n30,5%\n,7%\n", "new.csv")).err
    assert 'Read "5%" in score as 5.' in told
    assert "Filled 1 gap" in told
    assert "--exclude" not in told


def test_a_matrix_with_a_damaged_header_gets_a_message(command, save):
    np.save(stream := io.BytesIO(), FRAME.to_numpy())
    assert "is damaged" in command("fit", save(stream.getvalue().replace(b"}", b" ", 1), "data.npy")).err
