"""Collects the races of a run, and prints their table."""

import pytest
import racing

RESULTS = []


@pytest.fixture
def race(benchmark):
    def run(name, ours, *contest, **aims):
        RESULTS.append(result := racing.race(name, ours, *contest, **aims))
        benchmark.extra_info.update(vars(result))
        benchmark.pedantic(ours)

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(racing.table(RESULTS))
