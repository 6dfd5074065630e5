import pytest

from tests.simulation.schedule import Schedule


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_no_schedule_of_faults_loses_a_row_an_alert_or_money(first_seed):
    met = set()
    for seed in range(first_seed, first_seed + 50):
        try:
            met |= Schedule(seed).play().faults.seen
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error

    assert met >= {"killed before a write", "killed after a write", "outlived its lease", "event lost"}


def test_the_simulation_fails_without_conditional_writes():
    with pytest.raises(AssertionError):
        for seed in range(200):
            Schedule(seed, conditional_writes=False).play()
