"""Fit many random awkward SVM problems, check their paths, and report the worst duality gaps.

Run from the top of the repository: python -m benchmarks.svm_stress [count [first seed]]
"""

import sys
from collections import defaultdict

from glmdiag.errors import GlmdiagError
from tests.models.svm.awkward import draw, examine

GAP_LIMIT = 1e-7


def main(count: int = 4000, first: int = 0) -> int:
    """Print a line for each failure and a table by kernel; give the number of failures."""
    results, failures = defaultdict(list), 0
    for seed in range(first, first + count):
        problem = draw(seed)
        try:
            gap, paths, points = examine(problem)
            assert gap <= GAP_LIMIT, f"the duality gap is {gap:.1e}"
        except (AssertionError, GlmdiagError) as error:
            failures += 1
            about = f"{problem.design}, {problem.X.shape}, {problem.kernel.name}, lam={problem.lam:.2g}"
            print(f"seed {seed} ({about}): {error}", flush=True)
        else:
            results[problem.kernel.name].append((gap, paths, points))
    print(f"{'kernel':8}{'problems':>10}{'paths':>10}{'points':>10}{'worst gap':>12}")
    for name, rows in sorted(results.items()):
        gaps, paths, points = zip(*rows, strict=True)
        print(f"{name:8}{len(rows):10,}{sum(paths):10,}{sum(points):10,}{max(gaps):12.1e}")
    print(f"{failures} failures in {count:,} problems")
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
