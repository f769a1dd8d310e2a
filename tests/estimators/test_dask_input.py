import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import daskkernel as dk
from tests.support import blobs, leaving_nothing_on

X, y = blobs(100, 2, features=2)
FRAME = pd.DataFrame(X, pd.date_range("2024-01-01", periods=100, freq="h"), ["a", "b"]).assign(
    label=y
)


def same_decisions(first, second, queries=X):
    np.testing.assert_allclose(
        first.decision_function(queries), second.decision_function(queries), atol=1e-4
    )


def test_rows_sorted_by_label_with_a_tiny_class_at_the_end(anywhere):
    rows, labels = blobs(3202, 2)
    order = np.argsort(labels[:3200])
    rows = np.vstack([rows[order], rows[3200:] + 9])
    labels = np.r_[labels[order], 2, 2]
    chunked = dk.SVC(tol=1e-6).fit(
        da.from_array(rows, chunks=(1600, 4)), da.from_array(labels, chunks=1600)
    )
    shuffle = np.random.default_rng(0).permutation(3202)
    same_decisions(chunked, dk.SVC(tol=1e-6).fit(rows[shuffle], labels[shuffle]), rows)
    assert list(chunked.predict(rows[-2:])) == [2, 2]


def test_a_filtered_frame_with_empty_partitions_and_nullable_columns(anywhere):
    frame = FRAME.assign(hour=np.arange(100), b=pd.array(np.round(X[:, 1] * 9), "Int64"))
    lazy = dd.from_pandas(frame, npartitions=10)
    kept = lazy[(lazy.hour < 25) | (lazy.hour > 65)]
    expected = frame[(frame.hour < 25) | (frame.hour > 65)]
    model = dk.SVC(tol=1e-6).fit(kept[["a", "b"]], kept.label)
    same_decisions(
        model, dk.SVC(tol=1e-6).fit(expected[["a", "b"]], expected.label), frame[["a", "b"]]
    )
    assert model.score(kept[["a", "b"]], kept.label) == model.score(
        expected[["a", "b"]], expected.label
    )
    unknown = kept[["a", "hour"]].to_dask_array()
    assert dk.SVC().fit(unknown, kept.label.to_dask_array()).predict(unknown).compute().shape == (
        59,
    )
    with pytest.raises(ValueError, match="no rows"):
        dk.SVC().fit(lazy[lazy.hour < 0][["a", "b"]], lazy[lazy.hour < 0].label)
    with pytest.raises(ValueError, match="59 rows and y has 100"):
        dk.SVC().fit(kept[["a", "b"]], lazy.label)


def test_inputs_may_be_chunked_differently(anywhere):
    weights = np.arange(100) % 3
    chunked = dk.SVC(tol=1e-6).fit(
        da.from_array(X, chunks=(50, 1)), da.from_array(y, chunks=((51, 49),)), weights
    )
    same_decisions(chunked, dk.SVC(tol=1e-6).fit(X, y, weights))


def test_sparse_blocks(anywhere):
    rows = sp.random(3300, 100_000, 2e-4, "csr", random_state=np.random.default_rng(0))
    labels = np.asarray(rows[:, :50_000].sum(axis=1)).ravel() > 5
    lazy = da.from_array(rows, chunks=(900, -1), asarray=False)
    model = dk.SVC(tol=1e-6).fit(lazy, labels)
    same_decisions(model, dk.SVC(tol=1e-6).fit(rows, labels), rows)
    np.testing.assert_array_equal(model.predict(lazy).compute(), model.predict(rows))


def test_predictions_keep_the_index_and_the_partitions(anywhere):
    lazy = dd.from_pandas(FRAME, npartitions=4)
    model = dk.SVC(probability=True).fit(FRAME[["a", "b"]], np.array(["no", "yes"])[y])
    predictions = model.predict(lazy[["a", "b"]])
    probabilities = model.predict_proba(lazy[["a", "b"]])
    assert predictions.divisions == probabilities.divisions == lazy.divisions
    assert (
        lazy.assign(guess=predictions).compute().guess.tolist()
        == model.predict(FRAME[["a", "b"]]).tolist()
    )
    assert list(probabilities.compute().columns) == ["no", "yes"]


def test_feature_names_are_checked_before_anything_is_computed(tmp_path):
    dk.SVC().fit(FRAME[["a", "b"]], y).save(tmp_path / "model")
    exploding = dd.from_pandas(FRAME, npartitions=2).map_partitions(
        lambda part: 1 / 0, meta=FRAME[:0]
    )
    for swapped in FRAME[["b", "a"]], exploding[["b", "a"]]:
        with pytest.raises(ValueError, match="feature names"):
            dk.load(tmp_path / "model").predict(swapped)


def test_the_graph_holds_the_model_once():
    rows, labels = blobs(1500, 2, features=450, spread=50.0)
    model = dk.SVC().fit(rows, labels)
    graph = dict(model.predict(da.zeros((2000, 450), chunks=(10, 450))).__dask_graph__())
    import cloudpickle

    sizes = sorted(len(cloudpickle.dumps(task)) for task in graph.values())
    assert sizes[-1] > 4e6
    assert sizes[-2] < 1e4
    assert len(pickle.dumps(model)) < 1.1 * sizes[-1]


def test_a_loop_of_fits_leaves_nothing_behind(client, tmp_path):
    with dask.config.set({"temporary-directory": str(tmp_path)}), leaving_nothing_on(client):
        models = [dk.SVC().fit(da.from_array(X, chunks=30), y) for _ in range(20)]
    assert not list(tmp_path.iterdir())
    assert len({model.intercept_[0] for model in models}) == 1
