import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from sklearn.linear_model import Ridge

import skdual
from skdual import (
    Attribution,
    DualInterpretationResult,
    WeightMatrix,
    dual_interpretation,
    load_tables,
)
from skdual.report import _storage

TEXT = [
    "=1+1",
    "+A1",
    "-2",
    "@SUM(A1)",
    " =x",
    "'quoted",
    "NA",
    "007",
    'a,"b"\nc',
    "é\r",
    "null",
    "1e5",
]
DAYS = pd.date_range("2021-03-22", periods=12)
INDEXES = {
    "positions": pd.RangeIndex(12),
    "dates": DAYS,
    "seconds": DAYS.as_unit("s"),
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "periods": pd.period_range("1999Q1", periods=12, freq="Q"),
    "text": pd.Index(TEXT),
    "empty_text": pd.Index(["", "a"] * 6),
    "categories": pd.CategoricalIndex(TEXT[:6] * 2),
    "date_objects": pd.Index(DAYS.date),
    "panel": pd.MultiIndex.from_arrays(
        [DAYS, TEXT, np.arange(12) - 3], names=["date", "=name", None]
    ),
}


def result_on(index, scale=1):
    rng = np.random.default_rng(0)
    W = WeightMatrix.from_array(
        scale * rng.normal(size=(3, 12)),
        rng.normal(size=12),
        test_index=index[:3],
        train_index=index,
    )
    return DualInterpretationResult.from_weights(
        W, groups={"=evil()": np.arange(12) < 4}, include_base=True
    )


def assert_holds(directory, result):
    loaded, expected = load_tables(directory), result.to_tables()
    assert list(loaded) == list(expected)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(loaded[name], table, check_exact=True)


@pytest.mark.parametrize("kind", INDEXES)
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_tables_come_back_with_their_types(tmp_path, format, kind):
    if format == "parquet":
        pytest.importorskip("pyarrow")
    result = result_on(INDEXES[kind])
    result.save(tmp_path / "new" / "folder", format=format)
    assert_holds(tmp_path / "new" / "folder", result)


def test_no_label_is_a_formula(tmp_path):
    result_on(INDEXES["panel"]).save(tmp_path)
    for path in tmp_path.glob("*.csv"):
        with path.open(newline="", encoding="utf-8") as file:
            for cell in (cell for row in csv.reader(file) for cell in row):
                assert not cell.lstrip().startswith(("=", "+", "@")), cell


def test_the_manifest_and_the_size_limit(monthly, tmp_path):
    result = dual_interpretation(Ridge(), *monthly)
    skdual.set_config(max_bytes=20_000)
    with pytest.warns(UserWarning, match="dual_observation_weights.*max_bytes"):
        result.save(tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest["omitted"] == ["dual_observation_weights", "dual_observation_contributions"]
    assert (manifest["format_version"], manifest["route"], manifest["shape"]) == (
        1,
        "ridge",
        [12, 120],
    )
    assert manifest["reconstruction_error"] == abs(result.matrix.error).max()
    assert manifest["versions"]["pandas"] == pd.__version__
    with pytest.warns(UserWarning, match="dual_observation_weights.*not saved"):
        loaded = load_tables(tmp_path)
    assert list(loaded) == [
        "dual_forecast_diagnostics",
        "dual_top_observations",
        "dual_metadata",
    ]
    with pytest.raises(MemoryError):
        result.to_tables()


@pytest.mark.parametrize("step", ["write_table", "replacing"])
def test_an_interrupted_save_leaves_the_earlier_one(tmp_path, monkeypatch, step):
    first, second = result_on(DAYS), result_on(DAYS, 2)
    first.save(tmp_path)
    before = sorted(tmp_path.iterdir())

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_storage, step, interrupt)
        second.save(tmp_path)
    assert sorted(tmp_path.iterdir()) == before
    assert_holds(tmp_path, first)
    second.save(tmp_path)
    assert_holds(tmp_path, second)
    assert len(list(tmp_path.iterdir())) == len(before)


def test_other_files_are_never_touched(tmp_path):
    result = result_on(DAYS)
    (tmp_path / "dual_metadata.csv").write_text("mine")
    result.save(tmp_path)
    (tmp_path / "dual_top_observations.csv").write_text("edited")
    with pytest.raises(ValueError, match="changed since it was saved"):
        load_tables(tmp_path)
    result.save(tmp_path)
    assert_holds(tmp_path, result)
    assert (tmp_path / "dual_metadata.csv").read_text() == "mine"
    assert (tmp_path / "dual_top_observations.csv").read_text() == "edited"
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    with pytest.raises(FileExistsError, match="not written by skdual"):
        result.save(tmp_path)
    assert (tmp_path / "manifest.json").read_text() == '{"name": "my app"}'


def test_bad_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no manifest\.json"):
        load_tables(tmp_path)
    with pytest.raises(ValueError, match="'csv' or 'parquet'"):
        result_on(DAYS).save(tmp_path, format="xlsx")
    result_on(DAYS).save(tmp_path)
    path = tmp_path / "manifest.json"
    text = path.read_text()
    for old, new, message in [
        ('"format_version": 1', '"format_version": 2', "Upgrade"),
        ('"dual_metadata.csv', '"../x.csv', "outside"),
    ]:
        path.write_text(text.replace(old, new))
        with pytest.raises(ValueError, match=message):
            load_tables(tmp_path)


def test_a_new_form_loads_and_a_new_value_does_not(tmp_path):
    result = result_on(DAYS)
    result.save(tmp_path)
    path = tmp_path / "dual_top_observations.csv"
    saved = path.read_bytes()
    path.write_bytes(b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n").replace(b'"', b""))
    assert_holds(tmp_path, result)
    path.write_bytes(saved.replace(b"2021-03-22", b"2021-03-23", 1))
    with pytest.raises(ValueError, match="changed since it was saved"):
        load_tables(tmp_path)


@pytest.mark.parametrize("format", ["csv", "parquet"])
@pytest.mark.parametrize(
    "zone",
    [tz.tzoffset(None, 3600), tz.tzoffset("IST", 19800), tz.tzutc()],
    ids=["offset", "named_offset", "utc"],
)
def test_dateutil_zones(zone, format, tmp_path):
    if format == "parquet":
        pytest.importorskip("pyarrow")
    dates = DAYS.tz_localize(zone)
    result = result_on(dates)
    result.save(tmp_path, format=format)
    result.matrix.attribute({"a": [dates[0]]}).save(tmp_path / "a.npz")
    loaded = load_tables(tmp_path)["dual_observation_weights"]["train_index"][:12]
    for found in (loaded, Attribution.load(tmp_path / "a.npz").index):
        assert [day.isoformat() for day in found] == [
            day.isoformat() for day in dates[: len(found)]
        ]


KILLED = """
import os, sys, pathlib
sys.path.insert(0, {tests!r})
from report.test_saving import DAYS, result_on
owner, name, calls = pathlib.Path, {name!r}, []
original = getattr(owner, name)
def dying(*args, **options):
    calls.append(1)
    if len(calls) == {n_calls}:
        os._exit(9)
    return original(*args, **options)
result = result_on(DAYS, 2)
setattr(owner, name, dying)
{call}
"""


def kill(name, n_calls, call):
    script = KILLED.format(
        tests=str(Path(__file__).parents[1]), name=name, n_calls=n_calls, call=call
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9


@pytest.mark.parametrize(
    ("name", "n_calls", "committed"),
    [("open", 6, False), ("rename", 3, False), ("unlink", 4, True)],
    ids=["writing", "moving", "tidying"],
)
def test_the_next_save_removes_what_a_killed_one_left(name, n_calls, committed, tmp_path):
    result_on(DAYS).save(tmp_path)
    (tmp_path / "notes.csv").write_text("mine")
    n_files = len(list(tmp_path.rglob("*")))
    kill(name, n_calls, f"result.save({str(tmp_path)!r})")
    assert len(list(tmp_path.rglob("*"))) > n_files
    assert_holds(tmp_path, result_on(DAYS, 1 + committed))
    result_on(DAYS, 3).save(tmp_path)
    assert_holds(tmp_path, result_on(DAYS, 3))
    assert len(list(tmp_path.rglob("*"))) == n_files


def test_the_next_save_of_one_file_removes_a_killed_draft(tmp_path):
    path = tmp_path / "a.npz"
    kill("replace", 1, f"result.matrix.attribute({{'a': '2021'}}).save({str(path)!r})")
    assert len(list(tmp_path.iterdir())) == 1
    result_on(DAYS).matrix.attribute({"a": "2021"}).save(path)
    assert list(tmp_path.iterdir()) == [path]
