"""From a table as people have it, to a judged and served model."""

import io
import json
import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from sklearn import metrics
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import daskkernel as dk
from daskkernel.cli import main
from daskkernel.files.columns import Reading
from daskkernel.files.datasets import read_dataset
from daskkernel.io.job import Job
from tests.cli.test_commands import run
from tests.estimators.test_onnx import served
from tests.support import blobs

X, y = blobs(150, 3, features=10, spread=2.5)
X = X.round(3)
FRAME = pd.DataFrame(
    {
        "a": X[:, 0],
        "b": X[:, 1],
        "shade": np.array(["dark red", "€ blue"])[np.arange(150) % 2],
        "kind": np.array(["x", "y", "z"])[y],
    }
)
ROWS = FRAME.to_numpy().tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("clean.csv", index=False)


def fitted(arguments):
    run(f"fit {arguments} model")
    return dk.load("model")


def printed(command):
    return pd.read_csv(io.StringIO(run(command).stdout), dtype={"id": str})


ARFF = "% A comment\n@RELATION t\n\n@attribute a numeric\n@attribute\tb REAL\n"
ARFF += "@attribute shade {'dark red', '€ blue'}\n@attribute kind {x,y,z} % 5%\n@data\n% another\n"
CSV = FRAME.to_csv(index=False, lineterminator="\n")
FORMS = {
    "spaces": (
        "a b shade kind\n" + "".join(f'  {a}   {b} "{s}" {k} \n' for a, b, s, k in ROWS),
        "",
    ),
    "mixed": (
        "# a b shade kind\n" + "".join(f'{a}  {b}\t"{s}"\t{k}\r\n' for a, b, s, k in ROWS),
        "",
    ),
    "arff": (ARFF + "".join(f"{a}, {b},'{s}',{k}\n" for a, b, s, k in ROWS), ""),
    "line ends": (CSV.replace("x\n", "x\r\n").replace("y\n", "y\r"), ""),
    "cp1252": (CSV, "cp1252"),
    "big-endian": (CSV, "utf-16-be"),
    "marked": ("\ufeff" + CSV, "utf-16-be"),
}


@pytest.mark.parametrize("form", FORMS)
def test_other_forms_of_a_table_give_the_same_model(form):
    text, encoding = FORMS[form]
    Path("table.data").write_bytes(text.encode(encoding or "utf-8"))
    options = (
        "" if form == "arff" else " --target kind" + f" --encoding {encoding}" * bool(encoding)
    )
    found, expected = fitted(f"table.data{options}"), fitted("clean.csv --target kind")
    np.testing.assert_array_equal(found.decision_function(FRAME), expected.decision_function(FRAME))


@pytest.mark.parametrize(("line", "named"), [("1 2", "row 151"), ("1 2 3 4", "line 151")])
def test_an_aligned_row_of_another_width_is_refused(line, named):
    np.savetxt("table", np.c_[X[:, :2], y])
    Path("table").write_text(Path("table").read_text() + line)
    run("fit table model --target -1", fails=named)


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("separator", [",", " "])
def test_without_a_header_columns_go_by_position(first, separator):
    np.savetxt("train", np.c_[y, X] if first else np.c_[X, y], "%g", separator)
    np.savetxt("new", X, "%g", separator)
    expected = fitted(f"train --target {0 if first else -1}").predict(X).astype(str).tolist()
    assert run("predict model new").stdout.split() == expected
    assert run("predict model train").stdout.split() == expected


def messy():
    frame = FRAME.assign(name=[f"Mr {k}, Jr" for k in range(150)], when="2024-02-29 12:00")
    frame["ticket"] = [f"PC {k}" if k % 4 == 0 else str(7 * k) for k in range(150)]
    frame.loc[3, "a"], frame.loc[5, "shade"], frame.loc[7, "when"] = np.nan, None, "2024-03-01"
    return frame


def test_one_run_says_all_that_is_wrong_and_the_next_works():
    messy().astype({"b": object}).replace({"b": {X[9, 1]: "tall"}}).to_csv("m.csv", index=False)
    arguments = ["fit", "m.csv", "model", "--target", "kind"]
    result = CliRunner().invoke(main, arguments)
    *notes, error = result.stderr.splitlines()
    assert all(any(name in note for note in notes) for name in ("'name'", "'ticket'", "'when'"))
    assert all(part in error for part in ("'a'", "'shade'", "'tall'", "--missing", "--ignore"))
    assert error.count("m.csv") == 1
    model = fitted("m.csv --target kind --missing drop --ignore b")
    assert model.file_schema_["names"] == ["a", "shade", "when"]
    assert model.mean_[-1] == pytest.approx(1709208000 + 43200 / 148)
    assert "Dropped 2 rows" in run("score model m.csv").stderr


@pytest.mark.parametrize("form", ["%Y/%m/%d", "%d/%m/%Y", "%d %b %Y"])
def test_dates_are_times_only_with_the_year_first(form):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(150) % 31, "D")
    FRAME.assign(day=days.strftime(form)).to_csv("m.csv", index=False)
    notes = run("fit m.csv model --target kind").stderr
    assert ("year first" in notes) == (form != "%Y/%m/%d")
    if form == "%Y/%m/%d":
        assert dk.load("model").mean_[-1] == pytest.approx(days.mean().timestamp(), abs=1e3)


def test_the_raw_frame_gives_the_same_in_python_and_in_onnx():
    (frame := messy()).to_csv("m.csv", index=False)
    model = fitted("m.csv --target kind --missing fill --probability")
    expected = printed("predict model m.csv --probabilities")
    np.testing.assert_allclose(model.predict_proba(frame), expected.iloc[:, 1:], atol=1e-9)
    run("export model model.onnx")
    seconds = pd.to_datetime(frame.when, format="ISO8601").map(pd.Timestamp.timestamp)
    frame = frame.assign(when=seconds, shade=frame.shade.fillna("").astype(object))
    found = served("model.onnx", **{n: frame[[n]].to_numpy() for n in ("a", "b", "shade", "when")})
    np.testing.assert_array_equal(found["label"], expected.prediction)
    np.testing.assert_allclose(found["probabilities"], expected.iloc[:, 1:], atol=1e-3)


def test_labels_that_match_none_or_stand_alone():
    FRAME.assign(kind=FRAME.kind + ".").to_csv("test.csv", index=False)
    FRAME.assign(kind=[*FRAME.kind[1:], "stray"]).to_csv("train.csv", index=False)
    assert "'stray' has only one row" in run("fit train.csv model --target kind").stderr
    run("score model test.csv", fails="none of this file's classes")


def test_parquet_with_json_lists_and_a_uuid_target():
    ids = pa.array([uuid.UUID(int=k).bytes for k in y.tolist()], pa.binary(16)).cast(pa.uuid())
    notes = pa.array([json.dumps({"k": k}) for k in range(150)]).cast(pa.json_())
    pq.write_table(pa.table({"a": X[:, 0], "j": notes, "l": X.tolist(), "u": ids}), "t.parquet")
    model = fitted("t.parquet --target u")
    assert (model.file_schema_["names"], model.classes_[1]) == (["a"], str(uuid.UUID(int=1)))


def test_an_id_is_carried_through_as_text():
    fitted("clean.csv --target kind")
    ids = [f"{k:04}" for k in range(149)] + ["=1+1"]
    FRAME.assign(id=ids).to_csv("new.csv", index=False)
    found = printed("predict model new.csv --keep id --keep a")
    assert list(found.columns) == ["id", "a", "prediction"]
    assert found.id.tolist() == [*ids[:-1], "'=1+1"]


def test_class_weights_metrics_and_the_baseline():
    rare = FRAME.assign(kind=np.where(np.arange(150) % 15 == 0, "yes", "no"))
    rare.to_csv("rare.csv", index=False)
    assert "predicts only 'no'" in run("fit rare.csv model --target kind").stderr
    assert "--class-weight balanced" in run("score model rare.csv").stderr
    model = fitted("rare.csv --target kind --class-weight yes=14 --class-weight no=0.5")
    assert model.class_weight_.tolist() == [0.5, 14]
    expected = metrics.roc_auc_score(rare.kind, model.decision_function(rare))
    assert float(run("score model rare.csv --metric auc").stdout) == pytest.approx(expected, 1e-5)
    expected = metrics.balanced_accuracy_score(rare.kind, model.predict(rare))
    found = run("score model rare.csv --metric balanced-accuracy").stdout
    assert float(found) == pytest.approx(expected, 1e-5)
    run("score model rare.csv --metric rmse", fails="does not apply")
    run("fit rare.csv model --target kind --class-weight maybe=2", fails="LABEL=WEIGHT")
    assert (
        "The search chose" in run("fit clean.csv model --target kind --search --metric auc").stderr
    )


def test_evaluate_is_cross_validation_beside_a_constant():
    found = json.loads(run("evaluate clean.csv --target kind --json --plot c.png").stdout)
    counts = np.array(found["confusion"])
    assert (counts.sum(axis=1).tolist(), found["classes"]) == ([50] * 3, ["x", "y", "z"])
    assert found["score"] == pytest.approx(counts.trace() / 150)
    assert found["baseline"] == pytest.approx(1 / 3)
    pipeline = make_pipeline(dk.TableEncoder(), dk.SVC(standardize=True))
    expected = cross_val_score(pipeline, FRAME.drop(columns="kind"), FRAME.kind).mean()
    assert found["score"] == pytest.approx(expected, abs=0.08)
    assert Path("c.png").read_bytes().startswith(b"\x89PNG")
    text = run("evaluate clean.csv --target a --model svr --plot r.svg").stdout
    assert all(name in text for name in ("r2", "rmse", "mae", "baseline"))


def test_a_fold_is_encoded_by_its_training_rows_alone():
    pd.DataFrame({"n": [1, 3, 100, None], "t": list("aabb"), "y": [0, 1] * 2}).to_csv(
        "t.csv", index=False
    )
    with Job.start().running() as job:
        dataset = read_dataset([Path("t.csv")], "y", "labels", Reading(missing="fill"), job)
        others = dataset.split(np.arange(4) < 2)[1].compute()
    assert others.tolist() == [[100, 0], [2, 0]]


def test_too_many_categories_that_were_asked_for_are_refused():
    messy().to_csv("m.csv", index=False)
    run(
        "fit m.csv model --target kind --missing fill --categorical name --ignore ticket --ignore when",
        fails="'name'...over 100",
    )
