"""``daskkernel evaluate``"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from daskkernel.cli import options as shared
from daskkernel.cli.fitting import Task, fit_options, prepared

if TYPE_CHECKING:
    from daskkernel.cli.judging import Outcome

_MOST_SHOWN = 20  # classes in a confusion matrix that is printed, or whose cells are labelled


def _cross_validated(task: Task, folds: int) -> "Outcome":
    """Rows are dealt in turn, class by class after a shuffle, so that rare classes spread evenly."""
    import numpy as np

    from daskkernel.cli.judging import Outcome, joined

    y, classifier = task.y, shared.target_kind(task.model) == "labels"
    assert y is not None
    if len(y) < 2 * folds:
        raise ValueError(
            f"{folds} folds need {2 * folds} rows, and there are {len(y)}. Lower --folds."
        )
    order = np.random.default_rng(task.model.random_state or 0).permutation(len(y))
    classes, codes = np.unique(y, return_inverse=True) if classifier else (None, 0 * order)
    dealt, outcomes = np.argsort(order[np.argsort(codes[order], kind="stable")]) % folds, []
    for train in (dealt != fold for fold in range(folds)):
        known, others = task.dataset.split(train)
        one = Outcome.of(task.fit(known, y[train]), others, y[~train], y[train], classifier)
        if classes is not None and len(classes) > 2:  # the training rows may lack a class
            own = one.decisions if one.decisions.ndim > 1 else np.outer(one.decisions, [-1, 1])  # type: ignore[union-attr,arg-type]
            decisions = np.full((len(own), len(classes)), own.min())  # type: ignore[union-attr,arg-type]
            decisions[:, classes.searchsorted(one.classes)] = own  # type: ignore[arg-type]
            one = one._replace(classes=classes, decisions=decisions)
        outcomes.append(one)
    return joined(outcomes)


def _results(task: Task, outcome: "Outcome", folds: int) -> dict[str, Any]:
    from sklearn.metrics import confusion_matrix

    from daskkernel.cli.judging import FOR_CLASSES, FOR_NUMBERS

    metric, names = str(task.metric), FOR_NUMBERS if outcome.classes is None else FOR_CLASSES
    scores = {name: outcome.score(name) for name in names}
    baselines = {name: outcome.baseline(name) for name in names}
    results = {"rows": len(outcome.truth), "folds": folds, "metric": metric}
    results |= {"score": scores[metric], "baseline": baselines[metric]}
    results |= {"scores": scores, "baselines": baselines}
    if outcome.classes is not None:
        counts = confusion_matrix(outcome.truth, outcome.predicted, labels=outcome.classes)
        results["classes"] = task.dataset.schema.spell(outcome.classes).tolist()
        results["confusion"] = counts.tolist()
    return results


def _print(results: dict[str, Any]) -> None:
    click.echo(f"{results['folds']} folds of {results['rows']:,} rows\n")
    click.echo(f"{'':<20}{'model':>12}{'baseline':>12}")
    for name, score in results["scores"].items():
        click.echo(f"{name:<20}{score:>12.4f}{results['baselines'][name]:>12.4f}")
    if len(classes := results.get("classes", ())) > _MOST_SHOWN:
        click.echo("\nThe confusion matrix of so many classes is in --json and --plot.")
    elif classes:
        names = [shared.printable(name)[:16] for name in classes]
        width = 2 + max(len(str(results["rows"])), *map(len, names))
        click.echo("\nConfusion matrix: a row for each true class, a column for each predicted one")
        for title, cells in zip(["", *names], [names, *results["confusion"]], strict=True):
            click.echo(f"{title:<{width}}" + "".join(f"{cell:>{width}}" for cell in cells))


def _draw(results: dict[str, Any], outcome: "Outcome", path: Path) -> None:
    import matplotlib
    import numpy as np
    from matplotlib.figure import Figure

    from daskkernel.io.atomic import replacing

    with matplotlib.rc_context({"text.parse_math": False}), replacing(path) as draft:
        ax = (figure := Figure((6, 5.5), layout="constrained")).subplots()
        if outcome.classes is None:
            ax.plot(outcome.predicted, outcome.truth, ".", alpha=0.3, rasterized=True)
            ax.axline((outcome.truth.mean(),) * 2, slope=1, color="black", linewidth=0.8)
        else:
            counts, names = np.array(results["confusion"]), results["classes"]
            shares = counts / counts.sum(axis=1, keepdims=True)
            ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
            if len(names) <= _MOST_SHOWN:
                ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
                ax.set_yticks(range(len(names)), names)
                for (i, j), count in np.ndenumerate(counts):
                    color = "white" if shares[i, j] > 0.6 else "black"
                    ax.text(j, i, str(count), ha="center", va="center", color=color)
        title = "{metric} {score:.4g}, against a constant's {baseline:.4g}".format(**results)
        ax.set(xlabel="predicted", ylabel="true", title=title)
        figure.savefig(draft, format=path.suffix[1:] or "png")


@click.command()
@click.argument("data")
@fit_options
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@shared.valued("--plot", "FILE", "Draw a figure, as .png, .svg or .pdf.", type=shared.FILE)
def evaluate(data: str, folds: int, as_json: bool, plot: Path | None, **given: Any) -> None:
    """Cross-validate on DATA, beside a constant model. It takes the options of fit."""
    from daskkernel.files.paths import expand

    shared.protect_inputs(plot, paths := expand(data))
    if plot:
        import daskkernel.plot  # noqa: F401  (it says how to install Matplotlib, before any work)
    if given["kind"] in ("one-class", "pca"):
        raise ValueError(f"--model {given['kind']} has no target, so no score to evaluate.")
    with prepared(paths, given) as task:
        results = _results(task, outcome := _cross_validated(task, folds), folds)
    if as_json:
        click.echo(json.dumps(results))
    else:
        _print(results)
    outcome.warn_if_poor("held-out rows")
    if plot:
        _draw(results, outcome, plot)
