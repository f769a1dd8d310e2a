"""Seeded problems of every kind, raced against scikit-learn, to find where we are slower."""

import math
import warnings

import numpy as np

from benchmarks.harness import header, isolated, options, row, timed

_NOTICEABLE = 0.05  # seconds of scikit-learn's
# After so many steps for a problem, or for all pairs, it is stopped, and its time is a lower bound.
_PEER_STEPS, _PEER_STEPS_IN_ALL = 300_000, 30_000_000


def draw(seed):
    rng = np.random.default_rng(seed)
    rows, columns = (int(np.exp(rng.uniform(*np.log(ends)))) for ends in ((200, 6000), (2, 300)))
    classes = rng.choice([0, 2, 2, 2, 3, 10, 40])  # none for a regression
    X = rng.standard_normal((rows, columns))
    if repeated := rng.random() < 0.2:
        X = X[rng.integers(0, rows // 20, rows)]
    scores = X @ rng.standard_normal((columns, classes or 1)) / np.sqrt(columns)
    scores += rng.choice([0.1, 1.0]) * rng.standard_normal(scores.shape)
    if raw := rng.random() < 0.25:
        X = X * 10 ** rng.uniform(-1, 2, columns)
    parameters = {
        "kernel": str(rng.choice(["rbf", "rbf", "linear", "poly", "sigmoid"])),
        "C": float(10.0 ** rng.integers(-1, 4)),
        "gamma": float(10 ** rng.uniform(-1, 1) / X.var(axis=0).sum()),
    }
    kind = ", ".join(
        [
            f"{classes} classes" if classes else "regression",
            *["raw"] * raw,
            *["repeated"] * repeated,
        ]
    )
    return (
        "SVC" if classes else "SVR",
        parameters,
        X,
        scores.argmax(axis=1) if classes else scores[:, 0],
        kind,
    )


def times(contender, seeds):
    import sklearn.svm

    import daskkernel as dk

    warnings.simplefilter("ignore")
    yield {}
    for seed in seeds:
        name, parameters, X, y, _ = draw(seed)
        if contender == "ours":
            model = getattr(dk, name)(max_time=10, verbose=False, **parameters)
            seconds = timed(model.fit, X, y)[0]  # it may have loaded or compiled a loop
            yield {seed: min(seconds, timed(model.fit, X, y)[0]) if seconds < 10 else seconds}
        else:
            pairs = max(1, math.comb(len(set(y)), 2)) if name == "SVC" else 1
            steps = min(_PEER_STEPS, _PEER_STEPS_IN_ALL // pairs)
            model = getattr(sklearn.svm, name)(max_iter=steps, **parameters)
            yield {seed: (timed(model.fit, X, y)[0], model.fit_status_)}


def main():
    seeds = range(options(__doc__, count=(200, "problems")).count)
    ours, theirs = (isolated(times, contender, seeds) for contender in ("ours", "scikit-learn"))
    ratios = {s: theirs[s][0] / ours[s] for s in seeds if theirs[s][0] > _NOTICEABLE}
    header("seed", "rows", "kind", "parameters", "ours s", "scikit-learn s", "ratio")
    for seed in sorted(ratios, key=ratios.get)[:12]:
        _, parameters, X, _, kind = draw(seed)
        named = f"{parameters['kernel']}, C={parameters['C']:g}"
        row(
            seed,
            "{} x {}".format(*X.shape),
            kind,
            named,
            ours[seed],
            f"{'> ' * theirs[seed][1]}{theirs[seed][0]:.3g}",
            ratios[seed],
        )
    slower = sum(ratio < 1 for ratio in ratios.values())
    median = np.median(list(ratios.values()))
    print(
        f"\nOf {len(ratios)} problems over 50 ms, slower on {slower}; the median ratio is {median:.1f}."
    )


if __name__ == "__main__":
    main()
