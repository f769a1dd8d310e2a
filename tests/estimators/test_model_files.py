import io
import json
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.base import clone

import daskkernel as dk
from tests.support import blobs, dense_kernel

X, y = blobs(60, 3)
NAMES = np.array(["a", "bb", "é"], object)[y]
KDA = dk.KernelDiscriminantAnalysis
CASES = {
    "pairs": (
        dk.SVC(probability=True, class_weight={"a": 2}, standardize=True),
        pd.DataFrame(X, columns=list("wxyz")),
        NAMES,
    ),
    "sparse": (dk.SVC(multi_class="ovr", kernel="poly"), sp.csr_matrix(X), y),
    "linear": (dk.SVC(kernel="linear"), X, y > 0),
    "precomputed": (dk.SVC(kernel="precomputed"), dense_kernel(X, X), y),
    "fourier": (dk.SVR(compression="fourier", rank=16, polish=False), X, X[:, 0]),
    "discriminant": (KDA(priors=[0.2, 0.3, 0.5]), X, NAMES),
}
RELEASED = Path(__file__).with_name("model-files-1")


def outputs(model, rows):
    methods = (
        "decision_function",
        "predict_proba",
        "transform",
        *["predict"] * isinstance(model, dk.SVR),
    )
    return np.column_stack(
        [getattr(model, method)(rows) for method in methods if hasattr(model, method)]
    )


@pytest.mark.parametrize("case", CASES)
def test_a_model_comes_back_whole(case, tmp_path):
    model, rows, labels = CASES[case]
    model = clone(model).fit(rows, labels)
    model.save(tmp_path / "model")
    for copy in dk.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(outputs(copy, rows), outputs(model, rows))
        np.testing.assert_array_equal(copy.predict(rows), model.predict(rows))
        assert (copy.get_params(), copy.report_.timings) == (
            model.get_params(),
            model.report_.timings,
        )
    assert [file.name for file in tmp_path.iterdir()] == ["model"]


@pytest.mark.parametrize("case", CASES)
def test_files_of_format_1_keep_opening(case):
    with np.load(RELEASED / "outputs.npz") as expected:
        np.testing.assert_allclose(
            outputs(dk.load(RELEASED / f"{case}.dkm"), CASES[case][1]), expected[case], atol=1e-6
        )


def public_state(model):
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    found = {name: getattr(model, name) for name in names if hasattr(model, name)}
    return {name: v.toarray() if sp.issparse(v) else v for name, v in found.items()}


def assert_same_state(model, other):
    ours, theirs = public_state(model), public_state(other)
    assert repr(ours.pop("report_")) == repr(theirs.pop("report_"))
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("case", CASES)
def test_every_public_attribute_is_saved_and_no_private_name(case, tmp_path):
    model, rows, labels = CASES[case]
    fitted, released = clone(model).fit(rows, labels), dk.load(RELEASED / f"{case}.dkm")
    assert public_state(released).keys() == public_state(fitted).keys()
    assert released.get_params() == fitted.get_params()
    assert released.report_.route is None
    for one in released, fitted:
        one.save(path := tmp_path / "model")
        assert_same_state(dk.load(path), one)
        np.testing.assert_array_equal(outputs(dk.load(path), rows), outputs(one, rows))
        text = unzipped(path.read_bytes())["model.json"].decode()
        assert json.loads(text)["format"] == 2
        assert not re.search(r'"(_\w+|room)":', text)
    assert dk.load(path).report_.route.reasons == fitted.report_.route.reasons


def test_format_1_gains_sorted_categories_and_a_regressors_costs(tmp_path):
    entries = unzipped((RELEASED / "fourier.dkm").read_bytes())
    document = json.loads(entries["model.json"])
    categories = {"pairs": [["colour", ["red", "blue"]]]}
    document["state"]["file_schema_"] = {"pairs": [["target", "y"], ["categories", categories]]}
    (path := tmp_path / "model").write_bytes(zipped(entries | {"model.json": json.dumps(document)}))
    model = dk.load(path)
    assert model.file_schema_ == {"target": "y", "categories": {"colour": ["blue", "red"]}}
    assert (model.C_, model.epsilon_) == (1.0, 0.1)


def test_a_loaded_model_keeps_its_smoothness_and_starts_warm(tmp_path):
    model = dk.SVC(kernel="matern", smoothness=0.5, warm_start=True, tol=1e-6).fit(X, y)
    model.save(tmp_path / "model")
    loaded = dk.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert loaded.fit(X, y).n_iter_.sum() < model.n_iter_.sum() / 2


def test_a_model_needs_no_cluster_and_no_store(client, tmp_path):
    model = dk.SVC(store=tmp_path / "store").fit(X, y)
    (tmp_path / "model").write_bytes(pickle.dumps((model, X)))
    shutil.rmtree(tmp_path / "store")
    script = (
        "import pickle, socket; socket.socket.connect = None;"
        "model, X = pickle.load(open('model', 'rb')); print(model.predict(X).tolist())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert json.loads(printed) == model.predict(X).tolist()


def test_a_failed_save_says_why_and_keeps_the_old_file(tmp_path):
    dk.SVC().fit(X, y).save(path := tmp_path / "model")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="callable kernel"):
        dk.SVC(kernel=lambda A, B: A @ B.T).fit(X, y).save(path)
    assert path.read_bytes() == before


def test_damaged_foreign_and_later_files_are_refused(tmp_path):
    dk.SVC().fit(X, y).save(path := tmp_path / "model")
    whole = path.read_bytes()
    at = whole.index(b"\x93NUMPY") + 130
    for contents in (
        whole[:-40],
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :],
        pickle.dumps(print),
    ):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="damaged"):
            dk.load(path)
    for document, message in (
        ({"format": 3}, "Upgrade"),
        ({"format": 1, "estimator": "load", "state": {}}, "not a daskkernel"),
    ):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("model.json", json.dumps(document))
        with pytest.raises(ValueError, match=message):
            dk.load(path)


def test_what_scikit_learn_and_pandas_users_pass_can_be_saved(tmp_path):
    labels = NAMES.astype(np.dtypes.StringDType())
    with config_context(enable_metadata_routing=True):
        model = KDA(priors=pd.Series([0.2, 0.3, 0.5])).set_fit_request(sample_weight=True)
    model.fit(X, labels).save(path := tmp_path / ("m" * 250))
    np.testing.assert_array_equal(dk.load(path).predict(X), model.predict(X))
    assert dk.load(path).priors.tolist() == [0.2, 0.3, 0.5]


def unzipped(whole):
    with zipfile.ZipFile(io.BytesIO(whole)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(entries, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, contents in entries.items():
            archive.writestr(name, contents)
    return file.getvalue()


def assert_flips_are_refused_or_harmless(whole, bits, path):
    path.write_bytes(whole)
    expected = pickle.dumps(dk.load(path))
    for bit in bits:
        flipped = bytearray(whole)
        flipped[bit // 8] ^= 1 << bit % 8
        path.write_bytes(flipped)
        try:
            found = pickle.dumps(dk.load(path))
        except ValueError as error:
            found = expected if "is damaged" in str(error) else error
        assert found == expected, bit


def test_a_flipped_bit_is_refused_or_harmless(tmp_path):
    """Zip reads ahead, so only an array of over 4 kB can be left short of its checksum."""
    dk.SVR(epsilon=0).fit(*blobs(200, 3)).save(path := tmp_path / "model")
    whole = path.read_bytes()
    headers = [match.start() for match in re.finditer(b"\x93NUMPY", whole)]
    lengths = [8 * (at + 8) + bit for at in headers for bit in range(16)]
    directory = range(8 * whole.rindex(b"PK\1\2"), 8 * len(whole))
    assert_flips_are_refused_or_harmless(
        whole, [*lengths, *directory, *range(0, 8 * len(whole), 211)], path
    )


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_arrays_that_do_not_fit_are_refused_although_their_checksums_hold(case, version, tmp_path):
    source = RELEASED / f"{case}.dkm"
    if version == 2:
        dk.load(source).save(source := tmp_path / "converted")
    entries, rows = unzipped(source.read_bytes()), CASES[case][1]
    expected, refused = outputs(dk.load(RELEASED / f"{case}.dkm"), rows), 0
    for name in entries.keys() - {"model.json"}:
        array = np.load(io.BytesIO(entries[name]))
        spoilt = array + 10**6 if array.dtype.kind == "i" else array * np.nan
        for other in array[:-1], array[..., :-1], array[None], array.astype(str), spoilt:
            np.save(file := io.BytesIO(), other)
            (path := tmp_path / "model").write_bytes(zipped(entries | {name: file.getvalue()}))
            try:
                model = dk.load(path)
            except ValueError as error:
                refused += "is damaged" in str(error)
            else:
                np.testing.assert_array_equal(outputs(model, rows), expected)
    assert refused > 25


def test_a_file_inflates_only_so_far(tmp_path):
    entries, path = unzipped((RELEASED / "linear.dkm").read_bytes()), tmp_path / "model"
    path.write_bytes(zipped(entries, zipfile.ZIP_DEFLATED))
    assert dk.load(path).n_features_in_ == 4
    for name in "model.json", "0.npy":
        path.write_bytes(zipped(entries | {name: b" " * 20_000_000}, zipfile.ZIP_DEFLATED))
        with pytest.raises(ValueError, match="past the limit"):
            dk.load(path)
    path.write_bytes(zipped(entries | {"model.json": entries["model.json"] + b" " * 20_000_000}))
    assert dk.load(path).n_features_in_ == 4
    header = entries["2.npy"].replace(b"(4,), }" + b" " * 12, b"(4000000000000,), }")
    path.write_bytes(zipped(entries | {"2.npy": header}))
    with pytest.raises(ValueError, match="size that its header gives"):
        dk.load(path)
