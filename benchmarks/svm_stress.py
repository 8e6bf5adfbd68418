"""Fit many random awkward problems by the active-set solver, check their paths, and report the worst gaps.

Run from the top of the repository: python -m benchmarks.svm_stress [svm | regression] [count [first seed]]
"""

import sys
from collections import defaultdict

from glmdiag.errors import GlmdiagError
from tests.models.piecewise import awkward as regression
from tests.models.svm import awkward as svm

GAP_LIMIT = 1e-7
PROBLEMS = {"svm": svm, "regression": regression}


def stress(name: str, count: int = 4000, first: int = 0) -> int:
    """Print a line for each failure and a table by kind of fit; give the number of failures."""
    results, failures = defaultdict(list), 0
    for seed in range(first, first + count):
        problem = PROBLEMS[name].draw(seed)
        try:
            gap, paths, points = PROBLEMS[name].examine(problem)
            assert gap <= GAP_LIMIT, f"the duality gap is {gap:.1e}"
        except (AssertionError, GlmdiagError) as error:
            failures += 1
            about = f"{problem.design}, {problem.X.shape}, {problem.kind}, lam={problem.lam:.2g}"
            print(f"seed {seed} ({about}): {error}", flush=True)
        else:
            results[problem.kind].append((gap, paths, points))
    print(f"{'fit':12}{'problems':>10}{'paths':>10}{'points':>10}{'worst gap':>12}")
    for kind, rows in sorted(results.items()):
        gaps, paths, points = zip(*rows, strict=True)
        print(f"{kind:12}{len(rows):10,}{sum(paths):10,}{sum(points):10,}{max(gaps):12.1e}")
    print(f"{failures} failures in {count:,} problems")
    return failures


if __name__ == "__main__":
    names = [each for each in sys.argv[1:] if each in PROBLEMS] or PROBLEMS
    numbers = [int(each) for each in sys.argv[1:] if each not in PROBLEMS]
    sys.exit(sum(stress(name, *numbers) for name in names) > 0)
