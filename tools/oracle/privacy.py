"""Write tests/fixtures/epsilons.txt: the dp-accounting package's epsilon over a grid of settings.

Each line has the sampling rate, the noise multiplier, the rounds, delta and epsilon.
"""

import itertools
from pathlib import Path

from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
from dp_accounting.rdp import RdpAccountant, compute_epsilon

FIXTURE = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "epsilons.txt"
RATES = [0.0001, 0.001, 0.01, 0.05, 0.1, 0.3, 0.5, 0.9, 1]
NOISES = [0.1, 0.5, 0.8, 1, 2, 5, 20]


def main() -> None:
    lines = []
    for rate, noise in itertools.product(RATES, NOISES):
        one = RdpAccountant().compose(PoissonSampledDpEvent(rate, GaussianDpEvent(noise)))
        for rounds, delta in itertools.product([1, 10, 200, 5000], [1e-3, 1e-6]):
            epsilon, _ = compute_epsilon(one.orders, rounds * one.rdp, delta)
            lines.append(f"{rate} {noise} {rounds} {delta} {epsilon:.6g}\n")
    FIXTURE.write_text("".join(lines))


if __name__ == "__main__":
    main()
