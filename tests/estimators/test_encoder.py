import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import GridSearchCV, ShuffleSplit
from sklearn.pipeline import make_pipeline

import daskkernel as dk
from tests.support import counting

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "name": [f"person {k}" for k in range(300)],
        "age": np.where(rng.random(300) < 0.1, np.nan, rng.normal(40, 10, 300)),
        "port": [*rng.choice(["S", "C"], 299), "Q"],
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(300), "D"),
        "paid": rng.random(300) < 0.5,
    }
)
y = (FRAME.port == "S") ^ (FRAME.age > 45)
ENCODED = np.c_[
    FRAME.age.fillna(FRAME.age.mean()),
    FRAME.port.to_numpy()[:, None] == ["C", "Q", "S"],
    1704067200 + 86400 * np.arange(300),
    FRAME.paid,
]


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, lambda f: dd.from_pandas(f, 4)])
def test_every_kind_of_frame_gives_the_same_numbers(form):
    with pytest.warns(UserWarning, match="Ignoring the column 'name'"):
        encoder = dk.TableEncoder("fill").fit(form(FRAME))
    np.testing.assert_allclose(np.asarray(encoder.transform(form(FRAME))), ENCODED.astype(float))
    assert list(encoder.get_feature_names_out()) == [
        "age",
        "port_C",
        "port_Q",
        "port_S",
        "day",
        "paid",
    ]


def test_errors_name_the_column_and_the_parameter():
    with pytest.raises(ValueError, match=r"column 'age'.*missing='fill'"):
        dk.TableEncoder().fit(FRAME)
    with pytest.raises(ValueError, match="no column 'port'"):
        dk.TableEncoder("fill").fit(FRAME).transform(FRAME.drop(columns="port"))
    with pytest.raises(ValueError, match=r"NaN at row .*column 'age'"):
        dk.SVC().fit(FRAME[["age"]], y)
    with pytest.raises(ValueError, match=r"\('port'\)"):
        dk.SVC().fit(FRAME[["paid", "port"]], y)


def test_columns_are_matched_by_name_and_a_new_value_matches_none():
    encoder = dk.TableEncoder("fill", ignore=["day"], categorical=["paid"]).fit(FRAME)
    with pytest.warns(UserWarning, match="matches no category"):
        found = encoder.transform(FRAME[["paid", "port", "age"]][:1].assign(port="Z", age=1))
    assert found[0, :4].tolist() == [1, 0, 0, 0]
    assert found.shape == (1, 6)


def test_transform_is_lazy(tmp_path):
    encoder = dk.TableEncoder("fill").fit(FRAME)
    with counting(tmp_path / "calls") as (note, count):
        frame = dd.from_pandas(FRAME, 3)
        encoded = encoder.transform(frame.map_partitions(note, meta=frame._meta))
        assert count() == 0
        assert encoded.compute().shape == ENCODED.shape


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_pipeline_is_searched_on_a_dask_frame_and_saved(anywhere, scoring, tmp_path):
    pipeline = make_pipeline(dk.TableEncoder("fill"), dk.SVC(standardize=True, tol=1e-6))
    given = {"param_grid": {"svc__C": [0.01, 10]}, "cv": ShuffleSplit(2, random_state=0)}
    frame = dd.from_pandas(FRAME.assign(y=y), 3)
    rows, labels = frame.drop(columns="y"), frame.y
    search = dk.KernelSearchCV(pipeline, scoring=scoring, error_score="raise", **given)
    found = search.fit(rows, labels).cv_results_["mean_test_score"]
    expected = GridSearchCV(pipeline, scoring=scoring, **given).fit(FRAME, y)
    np.testing.assert_allclose(found, expected.cv_results_["mean_test_score"], atol=1e-3)
    assert pipeline.set_params(svc__C=10).fit(rows, labels).score(rows, labels) > 0.9
    search.save(tmp_path / "model")
    model = dk.load(tmp_path / "model")
    for form in FRAME, ENCODED.astype(float), rows:
        np.testing.assert_array_equal(np.asarray(model.predict(form)), expected.predict(FRAME))
