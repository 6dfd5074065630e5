"""A SIMULATION of Vertex's bill: the real engine on a fake clock. No job runs anywhere.

Every replica is billed from a job's creation to its end, in 30-second steps, and each job's start-up is drawn
evenly from 4 to 16 minutes.
"""

import random
import statistics
from typing import Any

from tests.support.counting import CountingVertex, counting_rows
from tests.support.memory import MemoryStore
from tests.support.world import World, churn

_SECONDS_PER_BATCH = 0.5
_BATCH = 64
_TARGET_MINUTES = 10
_LEARNING_SEEDS = 100
_ONE_JOB_PER_FILE = {"gather_minutes": 0, "replicas": 1}


def _world(seed: int, job: dict[str, Any], **limits: int) -> World:
    store, draws = MemoryStore(), random.Random(seed)
    vertex = CountingVertex(store, store.clock)
    vertex.startup_minutes = lambda: draws.uniform(4, 16)
    vertex.seconds_per_instance = _SECONDS_PER_BATCH / _BATCH
    settings = {"seconds_per_batch": _SECONDS_PER_BATCH} | job
    return World(churn(job=settings), store=store, vertex=vertex, limits=limits)


def _busy_hour(seed: int, job: dict[str, Any], drops: int, **limits: int) -> tuple[int, float, float]:
    """Jobs, node-minutes, and the mean minutes from upload to published scores."""
    world = _world(seed, job, **limits)
    arrivals = random.Random(seed).choices(range(3600), k=drops)
    for second in range(3600):
        for number in range(arrivals.count(second)):
            world.upload(f"{second}-{number}.csv", "1000")
            world.drain()
        world.clock.sleep(1)
        if second % 60 == 59:
            world.clock.sleep(-60)
            world.tick()
    world.finish()
    runs = world.runs()
    assert [run.status for run in runs] == ["published"] * drops
    billed = sum(job.final.node_hours for job in world.vertex.jobs.values()) * 60
    wait = statistics.mean((run.changed_at - run.source.time).total_seconds() / 60 for run in runs)
    return len(world.vertex.jobs), billed, wait


def _gathering() -> None:
    print("500 drops of 1,000 rows in an hour, at 0.5 s per batch of 64")
    print("seed   jobs  node-min  mean wait | one job per file: jobs  node-min  mean wait | ratio")
    for seed in range(3):
        ours = _busy_hour(seed, {}, 500)
        theirs = _busy_hour(seed, _ONE_JOB_PER_FILE, 500, max_jobs=1000, max_replicas=1000)
        print(
            f"{seed:4} {ours[0]:6} {ours[1]:9.0f} {ours[2]:6.1f} min | {theirs[0]:22} {theirs[1]:9.0f} "
            f"{theirs[2]:6.1f} min | {theirs[1] / ours[1]:.1f}x"
        )
    lone = _busy_hour(0, {}, 1)[2], _busy_hour(0, _ONE_JOB_PER_FILE, 1)[2]
    print(f"A lone drop waits {lone[0]:.1f} min, and {lone[1]:.1f} min with one job per file.")


def _work_minutes(seed: int, guess: float, small_jobs_between: int) -> list[float]:
    """The work that each of 15 large jobs gave a replica."""
    world = _world(seed, {"seconds_per_batch": _SECONDS_PER_BATCH * guess, "max_replicas": 200})
    sizes, minutes = random.Random(seed), []
    for number in range(15):
        world.score(str(sizes.randint(1_000_000, 1_500_000)), f"large-{number}.csv")
        spec = list(world.vertex.jobs.values())[-1].spec
        minutes.append(spec.instances * world.vertex.seconds_per_instance / spec.replicas / 60)
        for small in range(small_jobs_between):
            world.score(str(sizes.randint(10, 2000)), f"small-{number}-{small}.csv")
    return minutes


def _learning() -> None:
    print(f"\nWork per replica against a target of {_TARGET_MINUTES} min, over {_LEARNING_SEEDS} seeds")
    print("first guess  small jobs   job 1   job 10: median  least   most  within 30%   job 15: within 30%")
    for guess, label in ((0.1, "10x too low"), (10, "10x too high")):
        for small in (0, 2):
            series = [_work_minutes(seed, guess, small) for seed in range(_LEARNING_SEEDS)]
            first, tenth, last = ([each[index] for each in series] for index in (0, 9, 14))
            print(
                f"{label:12} {'between' if small else 'none':>10} {statistics.median(first):7.1f} "
                f"{statistics.median(tenth):16.1f} {min(tenth):6.1f} {max(tenth):6.1f} "
                f"{_share_near_target(tenth):11.0%} {_share_near_target(last):20.0%}"
            )


def _share_near_target(minutes: list[float]) -> float:
    return statistics.mean(abs(each / _TARGET_MINUTES - 1) <= 0.3 for each in minutes)


def main() -> None:
    print(__doc__)
    with counting_rows():
        _gathering()
        _learning()
