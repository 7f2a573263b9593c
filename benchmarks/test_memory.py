"""The memory check's estimates, against the peaks of real runs."""

import pytest

from benchmarks.worker import MEMORY_JOBS, in_new_process


@pytest.mark.parametrize("job", MEMORY_JOBS)
def test_the_estimate_is_near_the_peak(benchmark, device, job):
    benchmark.group = "whole processes (their figures are in the tables below)"
    found = benchmark.pedantic(in_new_process, ("memory", job, device))
    if found["peak"] is None:
        pytest.skip("reads the peak from /proc")
    benchmark.extra_info.update(found)
    assert 0.6 < found["estimate"] / found["peak"] < 2, found
