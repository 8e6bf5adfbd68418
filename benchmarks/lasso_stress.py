"""Fit many random awkward lasso problems, and check every deletion against the optimality conditions.

Run from the top of the repository: python -m benchmarks.lasso_stress [count [first seed]]
"""

import sys
from collections import Counter, defaultdict

from glmdiag.errors import GlmdiagError
from tests.models.lasso.awkward import draw, examine

VIOLATION_LIMIT = 1e-7


def main(count: int = 2000, first: int = 0) -> int:
    """Print a line for each failure and a table by design; give the number of failures."""
    worst, statuses, failures = defaultdict(float), defaultdict(Counter), 0
    for seed in range(first, first + count):
        problem = draw(seed)
        try:
            violation, met = examine(problem)
            assert violation <= VIOLATION_LIMIT, f"the violation is {violation:.1e}"
        except (AssertionError, GlmdiagError, RuntimeWarning) as error:
            failures += 1
            print(
                f"seed {seed} ({problem.design}, {problem.X.shape}, {problem.options}): {error}", flush=True
            )
        else:
            worst[problem.design] = max(worst[problem.design], violation)
            statuses[problem.design].update(met)
    print(f"{'design':20}{'worst violation':>16}  statuses")
    for design, counts in statuses.items():
        print(
            f"{design:20}{worst[design]:16.1e}  {', '.join(f'{n:,} {name}' for name, n in counts.most_common())}"
        )
    print(f"{failures} failures in {count:,} problems")
    return failures


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])) > 0)
