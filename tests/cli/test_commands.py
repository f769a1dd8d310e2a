import bz2
import gzip
import io
import itertools
import json
import lzma
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from click.testing import CliRunner

import daskkernel as dk
from daskkernel.cli import main
from tests.support import blobs

X, y = blobs(90, 3, features=2)
FRAME = pd.DataFrame(
    {
        "a": X[:, 0].round(3),
        "b": (100 * X[:, 1]).round(1),
        "colour": np.array(["red", "blue"])[np.arange(90) % 2],
        "kind": np.array(["01", "+2", "3.0"])[y],
    }
)
CSV = FRAME.to_csv(index=False)
ENCODED = np.c_[FRAME.a, FRAME.b, FRAME.colour == "blue", FRAME.colour == "red"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clean.csv").write_text(CSV)


def run(command, fails=None):
    result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
    assert bool(result.exit_code) == bool(fails), result.stderr
    if fails:
        [line] = [line for line in result.stderr.splitlines() if not line.startswith("One-hot")]
        assert all(part in line for part in fails.split("...")), line
    return result


def test_fit_predict_score_and_info_match_the_library():
    assert (
        "One-hot encoded the text column 'colour'"
        in run("fit clean.csv model --target kind -C 3").stderr
    )
    expected = dk.SVC(3, standardize=True).fit(ENCODED, FRAME.kind).predict(ENCODED)
    FRAME.assign(note="x")[["note", "colour", "b", "a"]].to_csv("shuffled.csv", index=False)
    assert run("predict model shuffled.csv").stdout.split() == list(expected)
    assert float(run("score model clean.csv").stdout) == pytest.approx(
        np.mean(expected == FRAME.kind), abs=1e-6
    )
    assert "SVC(C=3.0, standardize=True)" in run("info model").stdout


def halves(suffix, write):
    Path("parts").mkdir()
    for k in 0, 1:
        write(FRAME[45 * k : 45 * k + 45].iloc[:, :: 1 - 2 * k], f"parts/{k}{suffix}")


FORMS = {
    "bom.csv": lambda p: p.write_bytes(b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n").encode()),
    "semicolons.csv": lambda p: p.write_text(CSV.replace(",", ";") + ";;;\n"),
    "titled.csv": lambda p: p.write_text("Survey of 2026\n\n" + CSV.replace("\n", "\n\n", 9)),
    "padded-title.csv": lambda p: p.write_text("Survey,,,\nBy us,,,\n,,,\n" + CSV),
    "capitals.csv": lambda p: p.write_text(CSV.replace("kind", "KIND").replace("\n", "\n  \n", 3)),
    "run=1/*.csv": lambda p: [p.parent.mkdir(), Path("run=1/rows.csv").write_text(CSV)],
    "named-index.parquet": FRAME.set_axis(pd.Index(np.arange(90) ** 2, name="id")).to_parquet,
    "part-*.parquet": lambda _: [FRAME[: 90 * k].to_parquet(f"part-{k}.parquet") for k in (0, 1)],
    "empty-columns.csv": lambda p: p.write_text(CSV.replace("\n", ",,,,,\n")),
    "spaced.csv": lambda p: p.write_text(CSV.replace(",", ", ")),
    "it's[1].tsv.gz": lambda p: p.write_bytes(gzip.compress(CSV.replace(",", "\t").encode())),
    "indexed.csv": FRAME.to_csv,
    "table.parquet": FRAME.to_parquet,
    "parts": lambda _: halves(".parquet", pd.DataFrame.to_parquet),
    "parts/*.csv": lambda _: halves(".csv", lambda part, name: part.to_csv(name, index=False)),
    "table.zarr": lambda p: [run(f"convert clean.csv {p} --target kind") for _ in range(2)],
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_of_a_table_gives_the_same_model(name):
    FORMS[name](Path(name))
    run("fit clean.csv clean --target kind --model kda")
    run(f"fit {name} model --target kind --model kda")
    tables = [
        pd.read_csv(
            io.StringIO(run(f"predict {pair} --probabilities").stdout), dtype={"prediction": str}
        )
        for pair in ("clean clean.csv", f"model {name}")
    ]
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.parametrize("name", ["rows.npy", "rows.zarr"])
def test_matrices_have_numbered_columns(name):
    for path, rows in (name, np.c_[X[:, 0], y, X[:, 1]]), (f"bare-{name}", X):
        np.save(path, rows) if "npy" in name else zarr.save_array(path, rows)
    run(f"fit {name} model --target -2 --model svr --no-scale --epsilon 0.2 -C 1")
    for path in name, f"bare-{name}":
        np.testing.assert_allclose(
            np.loadtxt(io.StringIO(run(f"predict model {path}").stdout)),
            dk.SVR(epsilon=0.2).fit(X, y).predict(X),
            atol=1e-9,
        )


def test_libsvm_labels_keep_their_spelling_and_test_files_take_the_training_layout():
    Path("train").write_text("+1 0:1 2:1\n+1 0:2\n-1 1:1\n-1 1:2\n")
    Path("test").write_text("-1 1:2\n1 1:1 9:0.01\n")
    run("convert train train.zarr")
    for source in "train", "train.zarr":
        run(f"fit {source} model")
        assert (run("predict model test").stdout, run("predict model train.zarr").stdout) == (
            "-1\n-1\n",
            "+1\n+1\n-1\n-1\n",
        )
    assert run("score model test").stdout == "0.500000\n"


def with_cell(row, column, text):
    frame = FRAME.astype(str)
    frame.loc[row, column] = text
    return frame.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        (with_cell(4, "b", "12 kg"), "row 5, column 'b'...'12 kg'...--ignore", "--ignore b"),
        (with_cell(0, "b", "n.d."), "row 1, column 'b'...'n.d.'", "--categorical b"),
        (with_cell(4, "b", ""), "row 5, column 'b'...missing...--missing", "--missing fill"),
        (with_cell(4, "a", "NA"), "row 5, column 'a'...missing", "--missing drop"),
        (with_cell(4, "kind", ""), "row 5, column 'kind'...missing", "--missing drop"),
        (with_cell(4, "a", "inf"), "row 5, column 'a'...infinite", None),
        (CSV.replace(",", ";").replace(".", ","), "decimal comma", "--decimal-comma"),
        (CSV + "1,2\n" + CSV.split("\n", 1)[1], "line 92...2 fields", None),
        (CSV + "1,2,red,01,extra\n", "line 92...more fields", None),
        (
            FRAME.assign(kind=FRAME.a).to_csv(index=False),
            "looks continuous...--model svr",
            "--model svr",
        ),
        (FRAME.assign(kind=range(90)).to_csv(index=False), "looks continuous", None),
        (CSV.replace("colour", "kind"), "2 columns named 'kind'", None),
        (CSV.replace("a,b", "a,a"), "2 columns named 'a'", "--ignore a"),
        (CSV.replace("kind", "class"), "no column 'kind'...'class'", None),
        (CSV.split("\n")[0], "no rows", None),
        ("", "empty", None),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_file_gets_one_line_with_the_place_and_a_remedy_that_works(text, message, remedy):
    Path("bad.csv").write_text(text)
    Path("model").write_text("the old model")
    run("fit bad.csv model --target kind", fails=message)
    assert Path("model").read_text() == "the old model"
    if remedy:
        run(f"fit bad.csv model --target kind {remedy}")
        assert dk.load("model").report_.converged


def test_labels_that_differ_only_in_case_are_pointed_out():
    FRAME.assign(kind=np.array(["é", "e\u0301", "É"])[y]).to_csv("accents.csv", index=False)
    assert "count as different" in run("fit accents.csv model --target kind").stderr
    assert list(dk.load("model").classes_) == ["É", "é"]


def test_text_far_down_a_column_of_numbers_is_found(monkeypatch):
    monkeypatch.setattr("daskkernel.files.csv_table.BLOCK_CHARACTERS", 9000)
    body = CSV.split("\n", 1)[1]
    Path("long.csv").write_text(CSV + body * 99 + "NA,1,red,01\n1,oops,red,01\n")
    run("fit long.csv model --target kind --missing fill", fails="row 9002, column 'b'...'oops'")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit absent.csv model --target kind", "No file matches"),
        ("fit clean.csv model", "--target"),
        ("fit clean.csv ./clean.csv --target kind", "would replace the input"),
        ("fit clean.csv other.csv --target kind", "named like a data file"),
        ("fit clean.csv nowhere/model --target kind", "does not exist"),
        ("fit clean.csv model --target kind -C -1", "C must be"),
        ("fit clean.csv model --target kind --epsilon 1", "does not apply"),
        ("fit clean.csv model --target kind --memory-limit 1MB", "needs about"),
        ("fit clean.csv model --target kind -C scale", "C must be"),
        ("fit clean.csv model --target kind --degree 2", "--degree does not apply"),
        ("fit clean.csv model --target kind --coef0 2", "--coef0 does not apply"),
        ("fit clean.csv model --target kind --smoothness 2.5", "--smoothness does not apply"),
        ("fit clean.csv model --target kind --kernel matern --smoothness 2", "0.5, 1.5 or 2.5"),
        ("fit clean.csv model --target kind --kernel linear --gamma 2", "--gamma does not"),
        ("fit clean.csv model --target kind --compression none --rank 9", "--rank does not"),
        ("fit clean.csv model --target kind --ignore a --categorical a", "cannot take both"),
        ("predict fitted clean.csv --store folder", "No such option"),
        ("fit clean.csv model --bogus", "No such option"),
        ("fit clean.csv model --target kind --search -C 1 --gamma 1", "neither C nor gamma"),
        ("fit fitted model --target kind", "zip archive"),
        ("predict fitted clean.csv -o out.npy", ".parquet"),
        ("score fitted clean.csv --target a", "one of the model's features"),
        ("predict clean.csv clean.csv", "not a daskkernel model"),
        ("predict fitted clean.csv -o fitted", "would replace the input"),
        ("predict fitted clean.csv --probabilities", "--probability"),
        ("transform fitted clean.csv", "--model kda"),
        ("convert clean.csv .", "would replace"),
        ("info .", "no daskkernel store"),
    ],
)
def test_mistakes(command, message):
    run("fit clean.csv fitted --target kind")
    run(command, fails=message)
    assert Path("clean.csv").read_text() == CSV


def test_tables_out_keep_labels_as_text_and_replace_only_when_whole():
    FRAME.assign(kind=np.array(["=1+1", "@x", "-5"])[y]).to_csv("formulas.csv", index=False)
    run("fit formulas.csv model --target kind --model kda --n-components 1")
    for name in "out.csv", "out.parquet":
        run(f"predict model formulas.csv --probabilities -o {name}")
    assert set(pd.read_csv("out.csv").prediction) == {"'=1+1", "'@x", "-5"}
    assert set(pd.read_parquet("out.parquet").prediction) == {"=1+1", "@x", "-5"}
    before = Path("out.csv").read_text()
    Path("gap.csv").write_text(with_cell(80, "a", ""))
    run("predict model gap.csv -o out.csv", fails="row 81")
    assert (Path("out.csv").read_text(), list(Path().glob(".*"))) == (before, [])
    assert len(run("transform model gap.csv --missing fill").stdout.split()) == 91


def test_a_search_on_a_scheduler_with_a_store(shared_client):
    found = run(
        f"fit clean.csv model --target kind --search --scheduler {shared_client.scheduler.address} --store store"
    )
    assert "The search chose C=" in found.stderr
    assert "workspace" in run("info store").stdout
    dk.KernelMatrix(X).to_zarr("K")
    assert "90 x 90" in run("info K").stdout


def test_a_model_from_python_works_too():
    model = dk.SVC().fit(FRAME[["b", "a"]], FRAME.kind)
    model.save("model")
    assert run("predict model clean.csv").stdout.split() == list(model.predict(FRAME[["b", "a"]]))


def test_a_text_column_is_matched_whatever_the_case_of_its_name():
    run("fit clean.csv model --target kind")
    Path("upper.csv").write_text(CSV.replace("colour", "COLOUR"))
    assert run("predict model upper.csv").stdout == run("predict model clean.csv").stdout


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_names_that_differ_only_in_case_are_two_columns(write):
    getattr(FRAME.rename(columns={"a": "y", "kind": "Y"}), write)("rows", index=False)
    run("fit rows model --target Y")
    assert dk.load("model").file_schema_["names"] == ["y", "b", "colour"]


def test_booleans_mean_the_same_in_csv_in_parquet_and_in_python():
    frame = pd.DataFrame({"flag": y == 0, "kind": y == 0})
    frame.to_csv("rows.csv", index=False)
    frame.to_parquet("rows.parquet")
    dk.SVC().fit(frame[["flag"]], frame.kind).save("python")
    run("fit rows.csv text --target kind")
    run("fit rows.parquet typed --target kind")
    for model, data in itertools.product(["python", "text", "typed"], ["csv", "parquet"]):
        assert run(f"score {model} rows.{data} --target kind").output == "1.000000\n"


def test_score_mentions_dropped_rows_and_unknown_labels():
    run("fit clean.csv model --target kind")
    Path("odd.csv").write_text("a,b,colour,kind\n1,1,red,9\n,1,red,01\n2,2,red,01\n")
    notes = run("score model odd.csv --missing drop").stderr
    assert "Dropped 1 rows" in notes
    assert "no class 9" in notes


def test_a_header_of_numbers_and_a_file_of_words_without_one():
    pd.DataFrame(np.c_[X, y]).to_csv("numbered.csv", index=False)
    run("fit numbered.csv model --target 2", fails="no column '2'...--header")
    assert "90 rows" in run("fit numbered.csv model --target 2 --header").stderr
    Path("words.csv").write_text("red,up,u\nblue,down,v\n" * 3)
    assert "6 rows" in run("fit words.csv model --target column2 --no-header").stderr


def test_a_typed_row_without_values_is_not_skipped():
    run("fit clean.csv model --target kind")
    FRAME.reindex([0, -1, 1]).reset_index(drop=True).to_parquet("gap.parquet")
    run("predict model gap.parquet", fails="row 2...missing")
    assert len(run("predict model gap.parquet --missing fill").stdout.split()) == 3


def test_a_matrix_needs_the_training_width_or_the_features_alone():
    model = dk.SVC().fit(X, y)
    model.save("python")
    np.save("rows.npy", np.c_[y, X])
    np.save("wide.npy", np.c_[X, X])
    run("fit rows.npy model --target 0")
    run("predict model wide.npy", fails="4 columns...3 as in training")
    run("predict python rows.npy", fails="3 columns")
    assert run("score python rows.npy --target 0").stdout == f"{model.score(X, y):.6f}\n"


def test_convert_keeps_a_column_of_numbers_categorical():
    FRAME.assign(colour=np.arange(90) % 3).to_csv("codes.csv", index=False)
    run("convert codes.csv codes.zarr --target kind --categorical colour")
    run("fit codes.zarr model")
    assert dk.load("model").file_schema_["categories"] == {"colour": ["0", "1", "2"]}


@pytest.mark.parametrize("gap", ["NA", "N/A", "NULL", "nan", "?"])
def test_a_gap_among_text_labels_is_missing_unless_named_as_a_class(gap):
    FRAME.assign(kind=np.array([gap, "EU", "None"])[y]).to_csv("rows.csv", index=False)
    run("fit rows.csv model --target kind", fails=f"'kind'...missing...--not-missing {gap}")
    notes = run("fit rows.csv model --target kind --missing drop").stderr
    assert f"Dropped {np.sum(y == 0)} rows" in notes
    assert list(dk.load("model").classes_) == ["EU", "None"]
    run("score model rows.csv --missing error", fails="'kind'...missing")
    run(f"fit rows.csv model --target kind --not-missing {gap}")
    model = dk.load("model")
    assert set(model.classes_) == {gap, "EU", "None"}
    right = model.predict(ENCODED) == np.array([gap, "EU", "None"])[y]
    assert run("score model rows.csv").output == f"{right.mean():.6f}\n"


def test_a_gap_in_a_text_feature_is_mentioned_or_missing():
    Path("rows.csv").write_text(with_cell(4, "colour", "NA"))
    assert "'NA', which counts as a category" in run("fit rows.csv model --target kind").stderr
    assert "89 rows of 4 features" in run("fit rows.csv model --target kind --missing drop").stderr


def as_format_1(source, target):
    with zipfile.ZipFile(source) as new, zipfile.ZipFile(target, "w") as old:
        document = json.loads(new.read("model.json"))
        fitted = {k if k.endswith("_") else f"_{k}": v for k, v in document.pop("fitted").items()}
        document |= {"format": 1, "state": document.pop("parameters") | fitted}
        old.writestr("model.json", json.dumps(document))
        for name in set(new.namelist()) - {"model.json"}:
            old.writestr(name, new.read(name))


def test_the_schema_lists_categories_in_the_order_of_the_columns():
    FRAME.assign(colour=np.array(["Rome", "Oslo", "Bern"])[y]).to_csv("rows.csv", index=False)
    run("fit rows.csv model --target kind")
    printed = run("predict model rows.csv").stdout
    old = dk.load("model")
    old.file_schema_["categories"]["colour"] = ["Rome", "Oslo", "Bern"]  # as 0.1.0 saved them
    old.save("unsorted")
    as_format_1("unsorted", "old")
    for name in "model", "old":
        model, rows = dk.load(name), pd.read_csv("rows.csv")
        hot = [rows.colour == city for city in model.file_schema_["categories"]["colour"]]
        found = model.predict(np.column_stack([rows.a, rows.b, *hot]))
        assert list(found) == list(FRAME.kind.astype(float))
        assert run(f"predict {name} rows.csv").stdout == printed


@pytest.mark.parametrize(
    ("name", "values", "used"),
    [
        ("id", np.arange(90), False),
        ("PassengerId", np.arange(90) + 892, False),
        ("user_ID", np.arange(90) ** 2 % 1009, False),
        ("uuid", [f"row-{k}" for k in range(90)], False),
        ("No.", np.arange(90) + 1, False),
        ("store_id", np.arange(90) % 4, True),
        ("humid", np.arange(90) * 7 % 101, True),
        ("index", np.arange(90) / 7, True),
        ("day", np.arange(90), True),
    ],
)
def test_identifiers_are_left_out_unless_kept(name, values, used):
    pd.DataFrame({name: values}).join(FRAME).to_csv("rows.csv", index=False)
    notes = run("fit rows.csv model --target kind").stderr
    assert (name in dk.load("model").file_schema_["names"]) == used == ("--keep" not in notes)
    run(f"convert rows.csv rows.zarr --target kind --keep {name}")
    run("fit rows.zarr model")
    assert name in dk.load("model").file_schema_["names"]


def test_a_first_column_without_a_name_that_counts_is_left_out():
    FRAME.set_axis(range(1, 91)).to_csv("rows.csv", header=False)
    assert "Ignoring the column 'column0'" in run("fit rows.csv model --target column4").stderr
    assert dk.load("model").n_features_in_ == 4
    FRAME.to_csv("rows.csv")
    run("fit rows.csv model --target kind --keep column0")
    assert dk.load("model").n_features_in_ == 5


def test_a_title_and_a_column_that_only_a_later_file_has_are_mentioned():
    Path("part-0.csv").write_text("Survey\n" + CSV)
    FRAME.assign(more=1).to_csv("part-1.csv", index=False)
    notes = run("fit part-*.csv model --target kind").stderr
    assert "up to line 1: 'Survey'" in notes
    assert "Ignoring 'more' of part-1.csv" in notes


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("options", ["", "--search", "--search --epsilon {}"])
def test_a_regression_is_the_same_in_any_unit(unit, options):
    found = []
    for factor in 1, unit:
        FRAME.assign(kind=factor * (9 + np.sin(X[:, 0]))).to_csv("rows.csv", index=False)
        run(f"fit rows.csv model --target kind --model svr {options.format(factor / 20)}")
        found.append(np.array(run("predict model rows.csv").stdout.split(), float) / factor)
    np.testing.assert_allclose(*found, atol=5e-3)
    assert float(run("score model rows.csv").stdout) > 0.5


def test_a_search_goes_beyond_the_edge_of_its_grid():
    x = np.random.default_rng(0).random(300)
    pd.DataFrame({"x": x, "y": np.sin(60 * x)}).to_csv("rows.csv", index=False)
    run("fit rows.csv model --target y --model svr --search")
    assert dk.load("model").gamma > 4
    assert float(run("score model rows.csv").stdout) > 0.98


@pytest.mark.parametrize(
    "options",
    ["--target 0", "--missing drop", "--header", "--decimal-comma", "--encoding latin-1"],
)
def test_options_for_tables_are_refused_for_libsvm_rows(options):
    Path("rows").write_text("1 1:1\n2 2:1\n")
    run("fit rows model --scale")
    assert dk.load("model").standardize
    for command in "fit rows model", "score model rows", "convert rows rows.zarr":
        run(f"{command} {options}", fails=f"{options.split()[0]} does not apply")


def test_prediction_takes_the_given_memory_limit_and_not_that_of_the_fit(monkeypatch):
    run("fit clean.csv model --target kind --memory-limit 3GB")
    model = dk.load("model")
    monkeypatch.setattr(dk, "load", lambda _: model)
    run("predict model clean.csv --memory-limit 1GB")
    assert 5e8 < model.memory_limit <= 1e9
    run("score model clean.csv")
    assert model.memory_limit is None


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_terminated_fit_removes_the_rows_that_it_spilled():
    rows = np.random.default_rng(0).random((40_000, 200), np.float32)
    np.save("rows.npy", np.c_[rows, rows[:, 0] > np.roll(rows[:, 1], 1)])
    Path("scratch").mkdir()
    command = "-m daskkernel fit rows.npy model --target -1 --memory-limit 650MB"
    environment = os.environ | {"DASK_TEMPORARY_DIRECTORY": os.path.abspath("scratch")}
    with subprocess.Popen([sys.executable, *command.split()], env=environment) as process:
        while process.poll() is None and not list(Path("scratch").glob("*/file-*")):
            time.sleep(0.01)
        process.terminate()
    assert (process.returncode, os.listdir("scratch")) == (143, [])


def test_merged_labels_and_unread_partitions_are_mentioned():
    FRAME.assign(kind=np.array(["007", "7", "8"])[y]).to_parquet("parts", partition_cols="colour")
    notes = run("fit parts model --target kind").stderr
    assert "are one class" in notes
    assert "colour=blue" in notes


def test_times_of_day_are_not_libsvm_features_and_tabs_follow_the_name():
    run("fit clean.csv model --target kind --model kda")
    FRAME.set_axis(["2026-01-01 12:30"] * 90).rename_axis("when").to_csv("log.txt")
    run("predict model log.txt --probabilities -o OUT.TSV")
    assert pd.read_csv("OUT.TSV", sep="\t").shape == (90, 4)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused():
    os.mkfifo("pipe")
    run("fit pipe model", fails="is a pipe")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_named_and_then_read(encoding):
    frame = FRAME.drop(columns="kind").assign(année=np.array(["é", "ü", "ñ"])[y])
    frame.to_csv("rows.csv", index=False, encoding=encoding)
    run("fit rows.csv model --target année", fails="--encoding")
    run(f"fit rows.csv model --target année --encoding {encoding}")
    assert list(dk.load("model").classes_) == ["é", "ñ", "ü"]


@pytest.mark.parametrize(
    ("labels", "written"), [(["007", "8", "9"], {"007", "8", "9"}), (["7", "8", "9"], {7, 8, 9})]
)
def test_parquet_keeps_padded_labels_as_text(labels, written):
    FRAME.assign(kind=np.array(labels)[y]).to_csv("codes.csv", index=False)
    run("fit codes.csv model --target kind")
    run("predict model codes.csv -o out.parquet")
    assert set(pd.read_parquet("out.parquet").prediction) == written


@pytest.mark.parametrize("packing", [gzip, bz2, lzma])
@pytest.mark.parametrize("name", ["rows.csv", "rows"])
def test_damaged_compressed_input_is_named(name, packing):
    text, target = (CSV, "--target kind") if "csv" in name else ("1 1:1\n2 2:1\n" * 99, "")
    packed = packing.compress(text.encode())
    path = Path(name + {gzip: ".gz", bz2: ".bz2", lzma: ".xz"}[packing])
    path.write_bytes(packed)
    run(f"fit {path} model {target}")
    flipped = [packed[:k] + bytes([packed[k] ^ 1]) + packed[k + 1 :] for k in (-6, 30)]
    for damaged in *flipped, packed[:-3], packed[: len(packed) // 2]:
        path.write_bytes(damaged)
        run(f"fit {path} model {target}", fails=str(path))


def test_help_imports_nothing_heavy():
    script = "import sys, daskkernel.cli; print({'numpy', 'dask', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
