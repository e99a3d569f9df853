"""Seeded simulations of the rule that keeps a try."""

import math
import random
from itertools import count

import pytest

from longwatch.core.measures.noise import AT_START, Contest, Known, holds

GOALS, TRIES = 150, 6


def contest(tried, best, known):
    """Whether the try won, how many measurements that took, and what is known then."""
    match = Contest(known)
    while match.is_open:
        match.add(tried() if match.try_is_next else best())
    known = known.add(match.best)
    after = Known(noisy=known.noisy).add(match.tried) if match.better else known
    return match.better, len(match.tried) + len(match.best) + len(match.strays), after


def simulate(machine, gain, level=100.0, goals=GOALS):
    """The share of tries that are kept, and the measurements for each. A gain is a share of the start."""
    kept = spent = 0
    for seed in range(goals):
        measure = machine(random.Random(seed))
        known = Known().add([measure(level) for _ in range(AT_START)])
        for _ in range(TRIES):
            won, cost, after = contest(lambda: measure(level - gain), lambda: measure(level), known)  # noqa: B023
            kept, spent = kept + won, spent + cost
            # The next try meets the same best, with as few measurements of it as a kept try leaves.
            known = Known(tuple(value + gain * won for value in after.samples), after.noisy)
    return kept / goals / TRIES, spent / goals / TRIES


def normal(rng):
    return lambda value: value * rng.gauss(1, 0.05)


def even(rng):
    return lambda value: value * rng.uniform(0.95, 1.05)


def drifting(step):
    def machine(rng):
        clock = count()
        return lambda value: value * rng.gauss(1, 0.05) * (1 + step) ** next(clock)

    return machine


def swelling(rng):
    clock = count(rng.randrange(40))
    return lambda value: value * rng.gauss(1 + 0.1 * math.sin(next(clock) / 6), 0.03)


def outliers(rng):
    return lambda value: value * rng.gauss(1, 0.03) * (3 if rng.random() < 0.1 else 1)


def heavy_tails(rng):
    return lambda value: value * (1 + 0.01 * math.tan(math.pi * (rng.random() - 0.5)))


def coarse(rng):
    """Whole numbers near 10, of which five in a row are often the same."""
    return lambda value: round(rng.gauss(value / 10, 0.35))


def added(rng):
    return lambda value: rng.gauss(value, 5)


@pytest.mark.parametrize(("machine", "level"), [(normal, 100), (even, 100), (added, 0), (added, -100)])
def test_with_5_percent_noise_useless_tries_go_and_15_percent_gains_stay(machine, level):
    (useless, cost), (gains, dearer) = simulate(machine, 0, level), simulate(machine, 15, level)

    assert useless <= 0.05 and gains >= 0.9
    assert max(cost, dearer) <= 8


@pytest.mark.parametrize(
    "machine", [drifting(0.01), drifting(-0.01), swelling, outliers, heavy_tails, coarse]
)
def test_a_rough_machine_passes_no_more_useless_tries(machine):
    (useless, cost), (gains, dearer) = simulate(machine, 0), simulate(machine, 15)

    assert useless <= 0.05 and gains >= 0.9
    assert cost <= 8 and dearer <= 9


def test_a_machine_that_is_often_disturbed_passes_no_more_useless_tries():
    def disturbed(rng):
        return lambda value: value * rng.gauss(1, 0.03) * (3 if rng.random() < 0.2 else 1)

    assert simulate(disturbed, 0)[0] <= 0.05 and simulate(disturbed, 15)[0] >= 0.8


def test_a_worse_try_is_dropped_after_four_measurements():
    kept, cost = simulate(normal, -20)

    assert kept == 0 and cost < 4.1


@pytest.mark.parametrize(("best", "tried"), [(100, 99), (100, 100), (100, 101), (0, -1), (1, 0), (-5, -4)])
def test_without_noise_a_try_costs_two_measurements_and_any_gain_counts(best, tried):
    won, cost, _ = contest(lambda: tried, lambda: best, Known().add([best] * AT_START))

    assert (won, cost) == (tried < best, 2)


def test_a_machine_that_has_become_faster_is_no_gain_even_without_noise():
    assert not contest(lambda: 80, lambda: 80, Known().add([100] * AT_START))[0]


def test_a_lucky_best_does_not_shut_out_a_true_gain():
    measure, lucky = normal(random.Random(1)), Known().add([80, 83, 78])

    wins = [contest(lambda: measure(85), lambda: measure(100), lucky)[0] for _ in range(200)]

    assert sum(wins) >= 180


@pytest.mark.parametrize(("tried", "least", "most"), [(85, 0, 0), (100, 0, 0.05), (115, 0.9, 1)])
def test_a_change_that_must_only_be_no_worse_is_judged_by_the_same_rule(tried, least, most):
    measure, worse = normal(random.Random(3)), 0
    for _ in range(500):
        match = Contest(Known(noisy=True), both_ways=True)
        while match.is_open:
            match.add(measure(tried if match.try_is_next else 100))
        worse += bool(match.worse)

    assert least <= worse / 500 <= most


def confirmed(measure, target, known):
    fresh = []
    while (reached := holds(fresh, target, known)) is None:
        fresh.append(measure())
    return reached, len(fresh)


@pytest.mark.parametrize(("truth", "least", "most"), [(105, 0, 0.005), (100, 0, 0.07), (90, 0.97, 1)])
def test_the_target_is_not_reached_by_luck(truth, least, most):
    measure, lucky = normal(random.Random(2)), Known().add([95, 97, 94])

    reached = sum(confirmed(lambda: measure(truth), 100, lucky)[0] for _ in range(1000)) / 1000

    assert least <= reached <= most


def test_without_noise_one_more_measurement_confirms_the_target():
    assert confirmed(lambda: 0, 0, Known().add([0])) == (True, 1)
    assert confirmed(lambda: 1, 0, Known().add([0])) == (False, 3)
