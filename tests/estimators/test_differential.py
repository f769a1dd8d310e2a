from tests.differential import check


def test_a_fit_that_says_it_converged_has_in_float64():
    converged = [check(seed, most_rows=2500, seconds=1) for seed in range(100)]
    assert sum(converged) >= 75
