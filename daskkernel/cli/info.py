"""``daskkernel info``"""

import os

import click

import daskkernel as dk
from daskkernel.cli.options import Model


def _of_model(model: Model) -> dict[str, object]:
    schema = getattr(model, "file_schema_", {})
    facts = {
        "model": " ".join(repr(model).split()),
        "gamma": f"{model.gamma_:.6g}" if hasattr(model, "gamma_") else None,
        "features": model.n_features_in_,
        "columns": schema.get("names") or None,
        "target": schema.get("target") and repr(schema["target"]),
        "classes": model.classes_.tolist() if hasattr(model, "classes_") else None,
        "support vectors": len(model.support_) if hasattr(model, "support_") else None,
    }
    return facts | model.report_.facts()


def _of_store(location: str) -> dict[str, object]:
    from daskkernel.files.converted import KIND
    from daskkernel.io.store import Store, absolute_url

    store = Store(absolute_url(location))
    claim = store.open()
    facts = {"store": claim["kind"], "format version": claim["format"]}
    if claim["kind"] == KIND and (table := store.record("table")):
        schema = table["schema"]
        return facts | {
            "rows": sum(table["sizes"]),
            "columns": schema["names"] or schema["libsvm"][1],
            "target": schema["target"] and repr(schema["target"]),
        }
    readers = {"kernel matrix": dk.KernelMatrix.from_zarr, "HSS matrix": dk.HSSMatrix.from_zarr}
    if read := readers.get(claim["kind"]):
        return facts | read(location).facts()
    return facts | {"holds": sorted(name for name in store.names() if "." not in name)}


@click.command()
@click.argument("path")
def info(path: str) -> None:
    """Describe a saved model or a store."""
    facts = _of_model(dk.load(path)) if os.path.isfile(path) else _of_store(path)
    for name, fact in facts.items():
        if fact is not None:
            click.echo(f"{name + ':':<18}{fact}")
