"""Files as people save them give the clean file's result, or say what is in doubt."""

import bz2
import gzip
import io
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whm_core.errors import WhmError
from whm_tools.reading import as_panel, read_series, read_table, read_times, tables
from whm_tools.reading.options import HELP

ROOT = Path(__file__).parents[3]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DAYS = pd.date_range("2024-01-01", periods=40)
STEPS = np.arange(40)
WIDE = pd.DataFrame({"date": DAYS, "Zürich": 900.25 + STEPS**2, "west": (STEPS * 7 % 11) - 4.5})
LONG = WIDE.melt("date", var_name="unique_id", value_name="y").rename(columns={"date": "ds"})
CSV = WIDE.to_csv(index=False, lineterminator="\n")
HEAD, *BODY = CSV.splitlines(keepends=True)
BODY = "".join(BODY)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def rows(frame):
    return list(frame[["unique_id", "ds", "y"]].itertuples(index=False, name=None))


def spelt(spell, **how):
    frame = WIDE.assign(**{name: WIDE[name].map(spell) for name in ("Zürich", "west")})
    return frame.to_csv(index=False, **how)


def workbook(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, lines in sheets.items():
        sheet = book.create_sheet(name)
        for line in lines:
            sheet.append(line)
    book.save(stream)
    return stream.getvalue()


def zipped(content):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("data.csv", content)
    return stream.getvalue()


SWAP = str.maketrans(",.", ".,")
CELLS = [list(WIDE), *WIDE.to_numpy().tolist()]
SAME = {
    "clean": CSV,
    "windows": CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "double spaced": CSV.replace("\n", "\r\r\n"),
    "bom": CSV.encode("utf-8-sig"),
    "latin": CSV.encode("cp1252"),
    "unicode text": CSV.replace(",", "\t").encode("utf-16"),
    "semicolons": CSV.replace(",", ";"),
    "bars": CSV.replace(",", "|"),
    "aligned": CSV.replace(",", "   "),
    "spaces after": spelt('"{:,.2f}"'.format, sep=";", quotechar="'").replace(";", ", "),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "trailing separator": HEAD + BODY.replace("\n", ",\n"),
    "decimal comma": WIDE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal comma": WIDE.to_csv(index=False, decimal=","),
    "thousands": spelt("{:,.2f}".format),
    "thousands points": spelt(lambda v: f"{v:,.2f}".translate(SWAP), sep=";"),
    "thousands spaces": spelt(lambda v: f"{v:,.2f}".replace(",", "\u202f")),
    "swiss": spelt(lambda v: f"{v:,.2f}".replace(",", "'"), sep=";"),
    "accounts": spelt(lambda v: f"${v:,.2f}" if v > 0 else f"(${-v:,.2f})"),
    "trailing minus": spelt(lambda v: f"{abs(v)}{'-' * (v < 0)}"),
    "units in cells": spelt(lambda v: f"{v} kWh".replace("-", "−")),
    "title": "Sales, by store\n\nExported,2024-03-01\nRows,40\n\n" + CSV,
    "long, dated details": "From,2024-01-01\nTo,2024-02-09\nMade,2024-03-01\n"
    + LONG[["unique_id", "ds", "y"]].to_csv(index=False),
    "comments": "# made by a logger\n# version 2\n" + CSV,
    "units": HEAD + ",kWh,°C\n" + BODY,
    "named units": HEAD + "yyyy-mm-dd,pieces,degrees\n" + BODY,
    "groups": "When,Where,How\n" + CSV,
    "total": CSV + "Total,56550,20\n\nSource: our tills\n",
    "unlabelled total": CSV + ",56550,20\n",
    "subtotal": CSV.replace("2024-02-01", "January total,1,2\n\n" + HEAD + "2024-02-01"),
    "total column": WIDE.assign(Total=WIDE["Zürich"] + WIDE["west"]).to_csv(index=False),
    "saved index": WIDE.to_csv(),
    "shuffled with index": WIDE.sample(frac=1, random_state=0).to_csv(),
    "index saved twice": pd.read_csv(io.StringIO(WIDE.to_csv())).to_csv(),
    "dates as index": WIDE.set_index("date").rename_axis(None).to_csv(),
    "newest first": WIDE[::-1].to_csv(index=False),
    "text column": WIDE.assign(day=DAYS.day_name(), note="fine").to_csv(index=False),
    "calendar columns": WIDE.assign(year=DAYS.year, month=DAYS.month).to_csv(index=False),
    "date in parts": WIDE.assign(Year=2024, Month=DAYS.month, Day=DAYS.day).iloc[:, 1:].to_csv(),
    "serial dates": WIDE.assign(date=45292 + STEPS).to_csv(index=False),
    "series in rows": WIDE.set_index("date").T.to_csv(),
    "short rows": CSV.replace(",", ";").replace("west", "west;note").replace(".5\n", ".5;ok\n", 30),
    "a constant date too": WIDE.rename(columns={"date": "on"}).assign(date="2025-05-05").to_csv(),
    "long, time of peak": LONG.assign(peak=[f"{n % 24}:{n % 59:02}" for n in range(80)]).to_csv(),
    "long": LONG.to_csv(index=False),
    "long with index": LONG.to_csv(),
    "long, own names": LONG.set_axis(["Day", "Branch", "Sold"], axis=1).to_csv(index=False),
    "long, empty columns": LONG.set_axis(["on", "at", "sold"], axis=1)
    .assign(**{"memo": None, "": None})
    .to_csv(index=False),
    "long, total": LONG.to_csv(index=False) + ",Total,56570\n",
    **{
        spelling: WIDE.to_csv(index=False, date_format=spelling)
        for spelling in (
            *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d/%m/%y", "%y-%m-%d", "%Y/%m/%d", "%Y%m%d"),
            *("%d-%b-%y", "%B %d, %Y", "%a %d %b %Y", "%m/%d/%Y %I:%M %p", "%Y%m%dT%H%M%S"),
        )
    },
}
OTHER_FORMATS = {
    "data.csv.GZ": gzip.compress(CSV.encode()),
    "data.csv.bz2": bz2.compress(CSV.encode()),
    "data.zip": zipped(CSV),
    "wide.parquet": WIDE.set_index("date").to_parquet(),
    "long.parquet": LONG.to_parquet(),
    "plain.xlsx": workbook(data=CELLS),
    "dressed.xlsx": workbook(
        notes=[["Made in"], [2024]],
        data=[["Sales"], [], *([None, *line] for line in CELLS), [None, "Total", 1, 2]],
    ),
    "text.xlsx": workbook(data=[line.split(";") for line in SAME["decimal comma"].splitlines()]),
    "series in rows.xlsx": workbook(data=list(zip(*CELLS, strict=True))),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_result(saved, variant):
    assert rows(read_series(saved(SAME[variant]))) == rows(LONG)


@pytest.mark.parametrize("name", OTHER_FORMATS)
def test_other_formats_give_the_clean_result(saved, name):
    assert rows(read_series(saved(OTHER_FORMATS[name], name))) == rows(LONG)


@pytest.mark.parametrize(
    "source",
    [
        WIDE,
        WIDE.set_index("date"),
        WIDE.set_index("date").to_period("D"),
        WIDE.astype(str),
        WIDE.assign(date=DAYS.date).convert_dtypes(),
        LONG.set_index(["unique_id", "ds"])["y"],
        LONG.astype({"unique_id": pd.CategoricalDtype(["west", "unused", "Zürich"])}),
        LONG.convert_dtypes(dtype_backend="pyarrow"),
        LONG.sample(frac=1, random_state=0),
        LONG[::-1],
    ],
)
def test_frames_give_the_clean_result_and_are_left_as_they_were(source):
    before = source.copy(deep=True)
    frame = read_series(source)
    assert rows(frame) == rows(LONG)
    frame.loc[:, "y"] = 0.0
    assert source.equals(before)


def test_what_is_set_aside_is_told_and_travels_on(saved):
    content = "Our sales\n" + SAME["text column"] + "Total,1,2\n"
    with pytest.warns(UserWarning, match="(?s)Our sales.*Total, 1, 2.*'note'"):
        frame = read_series(saved(content))
    assert set(frame.attrs["notes"]) <= set(as_panel(frame).notes)


@pytest.mark.filterwarnings("error")
def test_a_clean_file_gives_no_warning(saved):
    assert read_series(saved(CSV)).attrs["notes"] == ()


@pytest.mark.parametrize(
    ("header", "name"),
    [
        (b"date,SWDR (W/m\xb2)", "SWDR (W/m²)"),
        ("date,SWDR (W/m\ufffd)".encode(), "SWDR (W/m\ufffd)"),
        (b"\xef\xbb\xbfdate,SWDR", "SWDR"),
        ("date,Größe Köln".encode("cp1252"), "Größe Köln"),
        ("date,Température été".encode("cp1252"), "Température été"),
        ("date,Año España".encode("cp1252"), "Año España"),
        ("date,€ sales".encode(), "€ sales"),
        ("date,売上 ✅ №1".encode(), "売上 ✅ №1"),
    ],
)
def test_encodings(saved, header, name):
    body = WIDE[["date", "west"]].to_csv(index=False, header=False).encode()
    assert set(read_series(saved(header + b"\n" + body))["unique_id"]) == {name}


def test_another_code_page_can_be_named(saved):
    path = saved(CSV.replace("Zürich", "Москва").encode("cp1251"))
    assert "set encoding" in read_series(path).attrs["notes"][0]
    assert set(read_series(path, encoding="Windows-1251")["unique_id"]) == {"Москва", "west"}


@pytest.mark.parametrize(
    "names",
    [["007", "7"], ["NA", "null"], ["1.10", "1.1"], ["Market 10", "Main 11"], ["=1+1", "<b>"]],
)
def test_names_stay_text(saved, names):
    content = LONG.assign(unique_id=np.repeat(names, 40)).to_csv(index=False)
    assert read_series(saved(content)).groupby("unique_id").size().to_dict() == dict.fromkeys(
        names, 40
    )


def test_two_columns_can_name_a_series(saved):
    keys = [(day, store, item) for day in DAYS for store in (1, 2) for item in (1, 2, 10)]
    frame = pd.DataFrame(keys, columns=["date", "store", "item"]).rename_axis("id")
    read = read_series(saved(frame.assign(sales=100 * frame["store"] + frame["item"]).to_csv()))
    assert list(read.groupby("unique_id", sort=False)["y"].mean().items())[:3] == [
        ("1 / 1", 101),
        ("1 / 2", 102),
        ("1 / 10", 110),
    ]


def test_merged_cells_in_a_workbook(tmp_path):
    LONG.set_index(["unique_id", "ds"]).to_excel(tmp_path / "long.xlsx")
    assert rows(read_series(tmp_path / "long.xlsx")) == rows(LONG)


def test_repeated_names_take_their_group(saved):
    content = ",North,,South,\ndate,sold,price,sold,price\n2024-01-01,1,2,3,4\n2024-01-02,5,6,7,8\n"
    frame = read_series(saved(content), target_col="south price")
    assert frame["y"].tolist() == [4, 8]
    assert list(frame)[3:] == ["North sold", "North price", "South sold"]


def test_a_price_download_with_three_rows_of_names(saved):
    content = "Price,Close,Volume\nTicker,ABC,ABC\nDate,,\n" + BODY
    assert read_series(saved(content), target_col="Close")["y"].tolist() == list(WIDE["Zürich"])


def test_covariates_are_kept_and_are_no_series():
    (series,) = as_panel(WIDE.assign(open=STEPS % 2 == 0), covariates=["WEST", "open"]).series
    assert series.name == "Zürich"
    assert series.covariates[:2].tolist() == [[-4.5, 1], [2.5, 0]]
    assert "'price'" in as_panel(LONG.assign(price=1.5)).notes[0]


@pytest.mark.parametrize(
    "source",
    [
        "sales\n0.5\n7\n3\n9\n4\n",
        "0.5\n7\n3\n9\n4\n",
        "0\n0.5\n7\n3\n9\n4\n",
        "sales\n0.5\n7\n3\n9\n4\n\n\n",
        ",sales\n0,0.5\n1,7\n2,3\n3,9\n4,4\n",
        "t,sales\n0,0.5\n1,7\n2,3\n3,9\n4,4\n",
        "ds,y\n4,4\n0,0.5\n1,7\n2,3\n3,9\n",
        "time,T\n0.0,0.5\n0.1,7\n0.2,3\n0.3,9\n0.4,4\n",
        "term,sales\nFall 2022,0.5\nSpring 2023,7\nFall 2023,3\nSpring 2024,9\nFall 2024,4\n",
        "sales\nkg\n0.5\n7\n3\n9\n4\n",
        "label,sales\na,0.5\nb,7\nc,3\nd,9\ne,4\nTotal,23.5\n",
        "sales\n0,5\n7\n3,0\n9,0\n4,0\n",
        np.array([0.5, 7, 3, 9, 4]),
        [0.5, 7, 3, 9, 4],
        pd.Series([0.5, 7, 3, 9, 4], [0, 1, 0, 1, 2]),
    ],
)
def test_data_with_no_dates_works_by_position(saved, source):
    frame = read_series(saved(source) if isinstance(source, str) else source)
    assert frame["ds"].dtype == np.int64
    assert frame[["ds", "y"]].to_numpy().T.tolist() == [[0, 1, 2, 3, 4], [0.5, 7, 3, 9, 4]]


@pytest.mark.parametrize("first", [1, 1990, 45292, 100_000, 1_700_000_000 // 100])
def test_integers_are_not_dates(first):
    assert read_series(pd.DataFrame({"ds": first + STEPS, "y": 1.5}))["ds"].tolist() == list(
        first + STEPS
    )


def test_a_blank_line_among_undated_readings_is_a_gap(saved):
    values = read_series(saved("y\n1\n2\n\n4\n5\n"))["y"]
    np.testing.assert_array_equal(values, [1, 2, np.nan, 4, 5])
    values = read_series(saved("y,z\n1,1\n\n2,1\n3,1\n,\n,\n6,1\n"), target_col="y")["y"]
    np.testing.assert_array_equal(values, [1, 2, 3, np.nan, np.nan, 6])


HOURS = pd.date_range("2024-01-13", periods=72, freq="h")
MONTHS = pd.date_range("2019-01-01", periods=36, freq="MS")


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ({"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H:%M")}, HOURS),
        ({"Date": HOURS.strftime("%d/%m/%Y"), "Time": HOURS.strftime("%H.%M.%S")}, HOURS),
        ({"date": HOURS.date, "hour": HOURS.hour}, HOURS),
        ({"when": HOURS.strftime("%d/%m/%Y %H:%M").str.removesuffix(" 00:00")}, HOURS),
        ({"when": HOURS.strftime("%m/%d/%y %I:%M:%S %p")}, HOURS),
        ({"when": HOURS.strftime("%Y-%m-%dT%H:%M:%S.000Z")}, HOURS.tz_localize("UTC")),
        ({"when": HOURS.strftime("%Y-%m-%d %H:%M+05:30")}, HOURS.tz_localize("Asia/Kolkata")),
        ({"timestamp": 1705104000 + 3600 * np.arange(72)}, HOURS.tz_localize("UTC")),
        ({"date": (45304 + np.arange(72) / 24).round(5)}, HOURS),
        ({"when": ["2024-01-13 23:00", "2024-01-13 24:00"]}, HOURS[23:25]),
        ({"when": HOURS.strftime("%a %b %d %H:%M:%S %Y")}, HOURS),
        ({"span": HOURS.strftime("%d.%m.%Y %H:00 - %d.%m.%Y %H:59")}, HOURS),
        ({"year": ["2019-20", "2020-21", "2021-22"]}, MONTHS[::12]),
        ({"year": MONTHS.year, "month": MONTHS.month}, MONTHS),
        ({"Year": MONTHS.year, "Month": MONTHS.month_name()}, MONTHS),
        ({"year": MONTHS.year[::3], "quarter": MONTHS.quarter[::3]}, MONTHS[::3]),
        ({"when": MONTHS[::3].to_period("Q").astype(str)}, MONTHS[::3]),
        ({"when": ["Q1 19", "Q2 19", "Q3 19"]}, MONTHS[:9:3]),
        ({"when": ["19Q1", "19Q2", "19Q3"]}, MONTHS[:9:3]),
        ({"when": ["1Q19", "2Q19", "3Q19"]}, MONTHS[:9:3]),
        ({"when": ["2019 H1", "2019 H2", "2020 H1"]}, MONTHS[:18:6]),
        ({"when": ["31/12/55", "31/12/56"]}, pd.to_datetime(["1955-12-31", "1956-12-31"])),
        ({"when": ["2019年1月1日", "2019年2月1日"]}, MONTHS[:2]),
        ({"when": ["mar., 1 de enero de 2019", "vie., 1 de febrero de 2019"]}, MONTHS[:2]),
        ({"yearweek": [202053, 202101]}, pd.to_datetime(["2020-12-28", "2021-01-04"])),
        ({"week": ["2020-W53", "2021-W01"]}, pd.to_datetime(["2020-12-28", "2021-01-04"])),
        ({"Datum": ["1. März 2024", "1. Mai 2024"]}, pd.to_datetime(["2024-03-01", "2024-05-01"])),
        *(
            ({"month": MONTHS.strftime(spelling)}, MONTHS)
            for spelling in (
                "%Y-%m",
                "%Y%m",
                "%b-%y",
                "%B %Y",
                "%m/%Y",
                "%m.%Y",
                "%Y.%m",
                "%YM%m",
                "%Y %b",
                "%d/%m/%Y",
                "%m/%d/%Y",
            )
        ),
    ],
)
def test_times(saved, columns, times):
    content = pd.DataFrame(columns).assign(sold=2.5).to_csv(index=False)
    assert read_series(saved(content))["ds"].tolist() == list(times)


def test_a_table_of_years_by_months_is_one_series(saved):
    table = pd.DataFrame(np.arange(36).reshape(3, 12) + 0.5, columns=MONTHS[:12].strftime("%b"))
    frame = read_series(saved(table.set_axis(pd.Index([2019, 2020, 2021], name="Year")).to_csv()))
    assert frame["ds"].tolist() == list(MONTHS)
    assert frame["y"].tolist() == list(np.arange(36) + 0.5)


def test_a_table_of_days_by_hours_is_one_series(saved):
    table = pd.DataFrame(np.arange(72).reshape(3, 24), HOURS[::24], HOURS[:24].strftime("%H:%M"))
    frame = read_series(saved(table.assign(Total=table.sum(axis=1)).to_csv()))
    assert (frame["ds"].tolist(), frame["y"].tolist()) == (list(HOURS), list(range(72)))


@pytest.mark.parametrize(
    "table",
    [
        pd.DataFrame({"group": np.repeat(["a", "b"], 20), "sold": STEPS}),
        pd.DataFrame({"id": np.repeat(["a", "b"], 20), "day": STEPS % 20, "sold": STEPS})[::-1],
        pd.DataFrame(STEPS.reshape(2, 20), pd.Index(["a", "b"], name="id"))
        .add_prefix("d_")
        .reset_index(),
    ],
)
def test_several_series_with_no_dates(saved, table):
    frame = read_series(saved(table.to_csv(index=False)))
    assert rows(frame) == [("ab"[n // 20], n % 20, n) for n in range(40)]


def test_an_unlabelled_total_below_undated_readings(saved):
    assert read_series(saved("\n".join(map(str, ["y", *STEPS, STEPS.sum()]))))["y"].max() == 39


@pytest.mark.parametrize("late", ["1,234.5", "n/a"])
def test_a_spelling_that_first_comes_far_down(saved, late):
    frame = read_series(saved("y,z\n" + "1.5,2\n" * 2000 + f'"{late}",2\n'), target_col="y")
    np.testing.assert_equal(frame["y"].to_numpy()[-2:], [1.5, 1234.5 if "," in late else np.nan])


def three(*cells, sep=";"):
    return f"date{sep}a\n" + "".join(
        f"2024-01-0{n + 1}{sep}{cell}\n" for n, cell in enumerate(cells)
    )


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        (three("1.234", "2.345", "3.456"), {"decimal": ","}, [1234, 2345, 3456]),
        (three("1.234", "2.345", "3.456"), {"decimal": "."}, [1.234, 2.345, 3.456]),
        (three("1.234", "2.345", "3.456", sep=","), {}, [1.234, 2.345, 3.456]),
        (three("1.234", "0.345", "3.456"), {}, [1.234, 0.345, 3.456]),
        (three("1.234", "987", "3.450"), {}, [1234, 987, 3450]),
        (three("1.234", "1.000.000", "5"), {}, [1234, 1e6, 5]),
        (
            "date;a;b\n2024-01-01;1.234;0,5\n2024-01-02;2.345;1,5\n",
            {"target_col": "a"},
            [1234, 2345],
        ),
        (three("1", "#DIV/0!", "inf", "n/a", "5"), {}, [1, np.nan, np.nan, np.nan, 5]),
        (three("1", "closed", "-1,0"), {"na_values": ["closed", -1]}, [1, np.nan, np.nan]),
        (three("5%", "7.5%", "0%"), {}, [5, 7.5, 0]),
        (three("12%", "0.125", "7%", "0"), {}, [12, 12.5, 7, 0]),
        (three("0.07", "0.125", "11%", "0.1"), {}, [7, 12.5, 11, 10]),
        (three("12%", "13", "7%"), {}, [12, 13, 7]),
        (three("0.5%", "0.4", "0.7%"), {}, [0.5, 0.4, 0.7]),
        (three("5 e", ":", "7 bp", ": c", "8", "[x]"), {}, [5, np.nan, 7, np.nan, 8, np.nan]),
        (three("5,5 (p)", "6*", "7r", "8 [e]"), {}, [5.5, 6, 7, 8]),
        (three("5¹", ": (c)", "7p"), {}, [5, np.nan, 7]),
        (three("5 EUR", "6", "7 EUR"), {}, [5, 6, 7]),
        (three(" $5.50 ", " $-   ", " $(7.00)"), {}, [5.5, 0, -7]),
        (three("5,50 €", " -   € ", "7,00 €"), {}, [5.5, 0, 7]),
        (three("1", " -   ", "1", "2", " -   ", "1"), {}, [1, 0, 1, 2, 0, 1]),
        (three("0", " -   ", "1"), {}, [0, np.nan, 1]),
        (three("500", "-", "510"), {}, [500, np.nan, 510]),
        (three("500", " -   ", "510"), {"dash": "zero"}, [500, 0, 510]),
        (three("500", " -   ", "510"), {"dash": "gap"}, [500, np.nan, 510]),
    ],
)
def test_numbers(saved, content, options, values):
    np.testing.assert_array_equal(read_series(saved(content), **options)["y"], values)


FIRSTS = "date,a\n01/01/2024,1\n01/02/2024,2\n01/03/2024,3\n"


def test_dayfirst_settles_dates_that_could_be_either(saved):
    assert str(read_series(saved(FIRSTS), dayfirst=True)["ds"][2].date()) == "2024-03-01"
    assert str(read_series(saved(FIRSTS), dayfirst=False)["ds"][2].date()) == "2024-01-03"


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (FIRSTS, {}, "'01/02/2024'.*dayfirst"),
        (three("1.234", "2.345", "3.456"), {}, "'a', 1.234.*decimal"),
        (three("5", "5k", "7"), {}, "row 3 of column 'a' holds '5k'"),
        (three("$5", "€6", "$7"), {}, "€6"),
        (three("5 EUR", "6 USD", "7 EUR"), {}, "6 USD"),
        (three("5 ms", "6 s", "7 ms"), {}, "6 s"),
        (three("12%", "1.2", "11%"), {}, "1.2 beside numbers in %"),
        (three("500", " -   ", "510"), {}, "dash='zero'"),
        ("period,a\nP13 2024,3\nP12 2024,2\nP11 2024,1\n", {}, "'P13 2024'.*time_col"),
        ("x,a\nWinter 2024,3\nFall 2023,2\nSummer 2023,1\n", {}, "time_col"),
        ("x,a\n2024 II,3\n2024 I,2\n2023 IV,1\n", {}, "time_col"),
        ("x,a\nJan FY24,3\nDec FY24,2\nJun FY23,1\n", {}, "time_col"),
        ("x,a\nSprint 3,3\nSprint 2,2\nSprint 1,1\n", {}, "time_col"),
        ("x,a\nMay,3\nApril,2\nMarch,1\n", {}, "time_col"),
        (three("1.5", "2,5", "3.5"), {}, "'2,5'"),
        (three("1,5", "2,5", "3,5", sep=","), {}, "3 cells.*sep"),
        (CSV.replace("2024-01-20", "2024-01-32"), {}, "Row 21.*'2024-01-32'"),
        (CSV.replace("2024-01-03", "soon"), {}, "Row 4.*'soon'"),
        (CSV.replace("2024-02-09", "2024-02-30"), {}, "Row 41.*'2024-02-30'"),
        (CSV.replace("2024-01-20", ""), {}, "Row 21 has readings"),
        (WIDE.to_csv(index=False, date_format="%b %d"), {}, "no year"),
        (WIDE.to_csv(index=False, date_format="%d/%m"), {}, "no date"),
        (SAME["text column"].replace("fine", '"fine', 1), {}, "quotation mark in row 2"),
        ("Date,Close\n2024-01-02,5\n", {"target_col": "Adj Close"}, "'Adj Close'.*'Date', 'Close'"),
        (
            LONG.rename(columns={"y": "sold"}).assign(price=2).to_csv(),
            {},
            "'price'. Set target_col",
        ),
        (CSV, {"encoding": "ascii"}, "not text in ascii"),
        (CSV, {"time_col": "west", "target_col": "west"}, "named twice"),
        (CSV, {"timezone": "Europe/Berln"}, "Europe/Berlin"),
        (CSV, {"duplicates": "avg"}, "'first', 'last', 'mean', 'sum'"),
        (CSV, {"target": "west"}, "Did you mean 'target_col'"),
        (HEAD, {}, "No rows of numbers"),
        (OTHER_FORMATS["plain.xlsx"], {}, "not text"),
        ("", {}, "empty"),
        ("\n \n", {}, "empty"),
    ],
)
def test_a_doubt_is_one_message_with_its_remedy(saved, content, options, message):
    with pytest.raises(WhmError, match=message):
        read_series(saved(content), **options)


@pytest.mark.parametrize("name", ["data.csv.GZ", "data.zip", "long.parquet", "plain.xlsx"])
def test_a_file_cut_short_is_refused(saved, name):
    with pytest.raises(WhmError, match="cannot be read"):
        read_series(saved(OTHER_FORMATS[name][:-40], name))


def test_two_sheets_of_data_need_choosing(saved):
    path = saved(workbook(old=CELLS[:20], new=CELLS), "two.xlsx")
    with pytest.raises(WhmError, match=r"'old', 'new'. Set sheet"):
        read_series(path)
    assert rows(read_series(path, sheet="new")) == rows(LONG)


def test_a_file_past_the_limit_is_refused_packed_or_not(saved, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", len(CSV) // 2)
    for path in (saved(CSV), saved(gzip.compress(CSV.encode()), "data.gz")):
        with pytest.raises(WhmError, match="The limit is"):
            read_series(path)


@pytest.mark.parametrize("content", [CSV, SAME["long"]])
def test_a_broken_series_is_named_and_the_others_go_on(saved, content):
    frame = read_series(saved(content.replace("900.25", "about 900")))
    assert rows(frame) == rows(LONG[40:])
    assert "row 2" in as_panel(frame).skipped["Zürich"]


def test_a_sentinel_stops_reading_until_it_is_named():
    values = np.where(np.arange(500) == 77, -9999, 5 + np.sin(np.arange(500)))
    with pytest.raises(WhmError, match=r"1 in column 'wind'.*na_values=\[-9999\]"):
        read_series(pd.DataFrame({"wind": values}))
    assert np.flatnonzero(read_series(values, na_values=[-9999])["y"].isna()).tolist() == [77]


@pytest.mark.parametrize(
    "values", [9999 - STEPS, 10 * STEPS - 9999, [9999] * 9, [-999] * 9 + [-998]]
)
def test_nines_among_their_like_are_readings(values):
    assert read_series(values)["y"].tolist() == list(values)


def test_repeated_times():
    assert rows(read_series(pd.concat([LONG, LONG[45:46]]))) == rows(LONG)
    clash = pd.concat([LONG, LONG[40:41].assign(y=0.5)])
    with pytest.raises(WhmError, match=r"'west'.*2024-01-01.*duplicates"):
        read_series(clash)
    for rule, value in {"first": -4.5, "last": 0.5, "mean": -2, "sum": -4}.items():
        assert read_series(clash, duplicates=rule)["y"].tolist()[40:42] == [value, 2.5]


def test_the_manuals_example_runs_and_names_every_option(tmp_path, monkeypatch):
    page = (ROOT / "docs/files.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    Path("sales.csv").write_text(re.search(r"```csv\n(.*?)```", page, re.S)[1], encoding="utf-8")
    names = {}
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    assert names["daily"]["y"].tolist() == [7.5, 0, 8]
    assert names["df"]["y"].tolist() == [1204.5, 987, 1310.25, 40, 42.5, 39]
    assert [option for option in HELP if f"| `{option}` |" not in page] == []


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.sampled_from(["clean", "long", "title", "decimal comma", "%d/%m/%Y", "series in rows"]),
    st.lists(st.tuples(st.integers(0, 300), st.text('019,;."\n -:/aé\0', max_size=4)), max_size=4),
    st.sampled_from([30, 90, 10_000]),
)
def test_damaged_text_is_read_or_refused_clearly(tmp_path_factory, variant, edits, length):
    content = SAME[variant][:length]
    for at, insert in edits:
        content = content[:at] + insert + content[at + 1 :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(content.encode())
    try:
        panel = as_panel(path)
    except WhmError as error:
        assert "\n" not in str(error)
    else:
        assert all(one.times.is_monotonic_increasing for one in panel.series)


def test_series_may_have_the_names_of_counters_and_parts_of_dates():
    counts = np.random.default_rng(0).permutation(5000)[:160].reshape(40, 4)
    table = pd.DataFrame(counts, DAYS, ["ID", "MO", "NO", "hr"])
    assert set(read_series(table)["unique_id"]) == set(table)


def test_the_row_numbers_of_a_slice_are_no_series():
    assert set(read_series(WIDE[-2:])["unique_id"]) == {"Zürich", "west"}


def test_summed_transactions_keep_their_price():
    table = pd.DataFrame({"ds": DAYS[[0, 0, 0, 1]], "y": [1, 2, 3, 4], "price": 8})
    frame = read_series(table, duplicates="sum")
    assert frame[["y", "price"]].to_numpy().tolist() == [[6, 8], [4, 8]]


@pytest.mark.parametrize(("step", "kind"), [(0.5, "i"), (0.01, "i"), (1 / 24, "M")])
def test_a_stopwatchs_seconds_are_no_dates(step, kind):
    table = pd.DataFrame({"time": 45_000 + step * STEPS, "volts": STEPS % 7})
    assert read_series(table)["ds"].dtype.kind == kind


def test_a_zip_with_a_password_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "locked.zip", "w") as archive:
        archive.writestr("sales.csv", CSV)
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(WhmError, match="password"):
        read_series(path)


@pytest.mark.parametrize("footer", ["", "\nTotal,9\nSource: us\n\n"])
def test_a_last_row_is_not_taken_for_a_footer(footer, tmp_path):
    rows = "".join(f"{day:%Y-%m-%d},fine,1.5\n" for day in DAYS[:-1])
    last = f'{DAYS[-1]:%Y-%m-%d},"two\nlines",2.5'
    (tmp_path / "a.csv").write_text(f"date,note,sold\n{rows}{last}{footer}")
    frame = read_series(tmp_path / "a.csv")
    assert frame["y"].tolist() == [1.5] * 39 + [2.5]
    assert ("'Total, 9', 'Source: us'" in frame.attrs["notes"][0]) == bool(footer)


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("quarter", lambda n: f"FY{20 + n // 4} Q{n % 4 + 1}"),
        ("", lambda n: f"Q{n % 4 + 1} FY{2020 + n // 4}"),
        ("label", lambda n: f"FY{(95 + n) % 100:02}"),
        ("label", lambda n: f"FY{2020 + n // 2}/{21 + n // 2}-H{n % 2 + 1}"),
        ("label", lambda n: f"FY{20 + (n + 8) // 13} P{(n + 8) % 13 + 1:02}"),
        ("label", lambda n: f"Week {n + 1}"),
    ],
)
def test_periods_with_no_dates_are_put_in_order(saved, name, spell):
    table = pd.DataFrame({name: map(spell, range(12)), "sold": range(100, 112)})[::-1]
    frame = read_series(saved(table.to_csv(index=False)))
    assert frame["y"].tolist() == list(range(100, 112))
    assert set(frame["ds"].diff().dropna()) == {1}


@pytest.mark.parametrize("names", [("Fiscal Year", "Fiscal Quarter"), ("FY", "Quarter")])
def test_a_fiscal_year_beside_its_quarter_is_one_series(names):
    table = pd.DataFrame(zip(2015 + STEPS // 4, STEPS % 4 + 1, strict=True), columns=names)
    frame = read_series(table.assign(sold=STEPS + 0.5)[::-1])
    assert frame["y"].tolist() == list(STEPS + 0.5)
    assert set(frame["ds"].diff().dropna()) == {1}


def test_a_row_for_each_series_keeps_its_labels_and_drops_its_total():
    labels = pd.DataFrame({"store": [7, 12, "Total"], "state": ["ZH", "VD", None]})
    table = labels.join(pd.DataFrame([STEPS, 2 * STEPS, 3 * STEPS], columns=DAYS))
    panel = as_panel(table, covariates="state")
    assert list(panel.ids(one.name for one in panel.series)) == [7, 12]
    assert panel.series[1].values.tolist() == list(2 * STEPS)
    assert panel.categories["state"][int(panel.ahead(1)[1][1][0, 0])] == "VD"


@pytest.mark.parametrize("first_day", ["MON", "SUN"])
def test_years_and_weeks_are_iso_or_run_from_sunday(first_day):
    starts = pd.date_range("2010-10-01", "2023-12-01", freq=f"W-{first_day}")
    middles = starts + pd.Timedelta(days=3)  # under both rules, a week is in this day's year
    table = {"YEAR": middles.year, "WEEK": (middles.day_of_year - 1) // 7 + 1, "cases": 1.5}
    assert read_series(pd.DataFrame(table))["ds"].tolist() == list(starts)


def test_a_statistics_offices_table(saved):
    lines = [
        "unit,geo\\time\t2021-03 \t2021-02 \t2021-01 ",
        "NR,AA\t: \t5 e\t4 ",
        "NR,BB\t9 p\t: c\t7 ",
    ]
    frame = read_series(saved("\n".join(lines), "nights.tsv")).fillna(-1)
    assert frame["y"].tolist() == [4, 5, -1, 7, -1, 9]


@pytest.mark.parametrize("stray", ["XFD5000", "XFD1048576", "B900000", "XFD2", "H7"])
@pytest.mark.parametrize("value", ["x", 5])
def test_hidden_sheets_and_stray_cells_are_set_aside(saved, stray, value):
    book = openpyxl.load_workbook(saved(OTHER_FORMATS["plain.xlsx"], "sales.xlsx"))
    book.copy_worksheet(book.active).sheet_state = "hidden"
    book.active[stray] = value
    book.save(path := saved("", "sales.xlsx"))
    frame = read_series(path)
    assert rows(frame) == rows(LONG)
    assert "'data Copy'" in str(frame.attrs["notes"])
    assert rows(read_series(path, sheet="data Copy")) == rows(LONG)


def test_hours_that_drift_by_milliseconds(saved):
    drifting = HOURS - pd.to_timedelta(np.arange(72) // 20, "ms")
    path = saved(workbook(data=[["time", "load"], *([at, 1.5] for at in drifting)]), "load.xlsx")
    assert read_series(path)["ds"].tolist() == list(HOURS)


@pytest.mark.parametrize(
    "ids", [[7, 12], pd.array([7, 12], "Int32"), pd.Categorical([7, 12]), [" a", "b"], [1.5, 2.0]]
)
def test_a_frames_ids_keep_their_type(ids):
    frame = LONG.assign(unique_id=pd.Series(ids).repeat(40).array)
    pd.testing.assert_series_equal(read_series(frame)["unique_id"], frame["unique_id"])


def test_columns_of_words_are_kept_as_possible_covariates(saved):
    table = LONG.assign(state=np.repeat(["ZH", "VD"], 40), promo=["none", "tv"] * 40)
    frame = read_series(saved(table.to_csv(index=False)))
    assert frame["state"].tolist() == table["state"].tolist()
    assert as_panel(frame, covariates="promo").categories == {"promo": ("none", "tv")}


def test_a_table_of_text_and_its_dates(saved):
    content = "Our events\n\nevent;ds;end\nKirmes;01.02.2024;\n\n007;05.03.2024;06.03.2024\n"
    table = read_table(saved(content.encode("utf-16")))
    assert table["event"].tolist() == ["Kirmes", "007"]
    assert read_times(table["ds"]).strftime("%F").tolist() == ["2024-02-01", "2024-03-05"]
    assert read_times(table["end"]).isna().tolist() == [True, False]


def test_messages_spell_options_as_flags_for_the_command(saved, monkeypatch):
    monkeypatch.setenv("WHM_FLAGS", "1")
    with pytest.raises(WhmError, match="--dayfirst or --no-dayfirst"):
        read_series(saved(FIRSTS))
