"""Leave-one-out and the ranking of columns, beside scikit-learn.

Run: python benchmarks/evaluation.py. The exit status is 1 if a target is missed.
"""

import itertools
import sys
import time

from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from timing import PAIRS, seconds, table

import culmen


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def held_out(model, X, y):
    result = culmen.evaluate(model, X, y)
    assert result.method == "exact leave-one-out"
    return result.probabilities


def small_leave_one_out(ours, theirs):
    """2,000 x 8: at least 200 times faster than cross_val_predict with LeaveOneOut"""
    X, y = table(2_000, 8, 3)
    own = seconds(lambda: held_out(ours(), X, y))
    other = once(
        lambda: cross_val_predict(theirs(), X, y, cv=LeaveOneOut(), method="predict_proba")
    )
    return own, other, other >= 200 * own


def large_leave_one_out(ours, theirs):
    """1,000,000 x 8: leave-one-out costs at most 5 times culmen's own fit and scoring"""
    X, y = table(1_000_000, 8, 3)
    own = seconds(lambda: held_out(ours(), X, y))
    other = seconds(lambda: ours().fit(X, y).predict_proba(X))
    return own, other, own <= 5 * other


def all_subsets(ours, theirs):
    """500 x 12: all 4,095 subsets in less time than scikit-learn's 5-fold CV of 100"""
    X, y = table(500, 12, 3)
    assert len(culmen.rank_features(ours(), X, y)) == 4_095
    every = [own for size in range(1, 13) for own in itertools.combinations(range(12), size)]

    def some():
        for subset in every[::40][:100]:
            cross_val_score(theirs(), X[:, subset], y, cv=5, scoring="neg_log_loss")

    own, other = seconds(lambda: culmen.rank_features(ours(), X, y)), once(some)
    return own, other, own < other


def main():
    passed = True
    for benchmark in small_leave_one_out, large_leave_one_out, all_subsets:
        print(benchmark.__doc__)
        for name, pair in PAIRS.items():
            own, other, met = benchmark(*pair)
            ratio = (
                f"{other / own:,.1f} times faster" if own < other else f"{own / other:.1f} times"
            )
            times = f"{own * 1e3:9.1f} ms against {other * 1e3:9.1f} ms"
            print(f"  {name:10} {times}  {ratio}{'' if met else '  MISSED'}")
            passed &= met
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
