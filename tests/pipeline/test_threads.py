import threading

import pytest
import tensorflow as tf

from tfrec.pipeline.repeatable import repeatable
from tfrec.pipeline.threads import beside, mapped, stop_if_failed


def until_stopped():
    for _ in range(10_000):
        stop_if_failed()
        threading.Event().wait(0.001)
    pytest.fail("It was not stopped.")


def fail():
    raise ValueError("diverged")


def test_jobs_run_in_turn_during_the_block():
    done, met = [], threading.Barrier(2, timeout=10)
    with beside([met.wait, lambda: done.append(1), lambda: done.append(2)]):
        met.wait()
    assert done == [1, 2]


def test_without_overlap_they_follow_it():
    done = []
    with beside([lambda: done.append("job")], overlap=False):
        done.append("block")
    assert done == ["block", "job"]


def test_a_failed_job_stops_the_block():
    with pytest.raises(ValueError, match="diverged"), beside([fail]):
        until_stopped()
    stop_if_failed()


def test_an_interrupt_stops_the_jobs():
    done = []
    with pytest.raises(KeyboardInterrupt), beside([until_stopped, lambda: done.append(1)]):
        raise KeyboardInterrupt
    assert not done


@pytest.mark.parametrize("count", [0, 1, 50])
def test_mapped_keeps_the_order(count):
    assert list(mapped(lambda each: -each, range(count))) == [-each for each in range(count)]


def test_mapped_reads_only_a_little_ahead():
    items = iter(range(100))
    results = mapped(str, items)
    assert [next(results), next(results)] == ["0", "1"]
    assert next(items) < 10


def test_overlapping_blocks_leave_grappler_as_it_was():
    def disabled():
        return bool(tf.config.optimizer.get_experimental_options().get("disable_meta_optimizer"))

    first, second = repeatable(), repeatable()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert disabled()
    second.__exit__(None, None, None)
    assert not disabled()
