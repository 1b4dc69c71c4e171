import os

import numpy as np
import pytest
from click.testing import CliRunner

import sixdof_data
from sixdof_data.cli import main
from support.lab import LATE_SAMPLES, OUTSIDE_FILES_ABSENT, SHARED, TONES, Take


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))


def _forbid_skip(report):
    """With SIXDOF_ALL_TESTS, as in CI, a test may skip only for outside files that really are absent."""
    if report.skipped and "SIXDOF_ALL_TESTS" in os.environ:
        reason = str(report.longrepr[2])
        if SHARED.is_dir() or OUTSIDE_FILES_ABSENT not in reason:
            report.outcome = "failed"
            report.longrepr = f"SIXDOF_ALL_TESTS forbids this skip. {reason}"
    return report


@pytest.fixture
def build(tmp_path):
    """Write a `lab.Take` and build it; gives the dataset's folder."""

    def run(take, **options):
        take.write(tmp_path / "raw/s01", **options)
        sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out", prune=True)
        return tmp_path / "out"

    return run


@pytest.fixture
def sixdof(tmp_path, monkeypatch):
    """Run the command in the test's folder. A traceback fails the test, and so does another status."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **options):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture(scope="session")
def workshop(tmp_path_factory):
    """Tests that use it share the xdist group `workshop`, so that it is made once."""
    from support.bad_days import Workshop

    return Workshop(tmp_path_factory.mktemp("workshop"))


@pytest.fixture
def takes(sixdof):
    made = {}
    for number, (subject, split) in enumerate([("ann", "train"), ("ann", "test"), ("Zed", "valid")]):
        places = {"A": [1.6, 0.7 - number, 1.1], "B": [-0.9 + number, -1.5, 2.0]}
        take = made[split] = Take(
            6, number, loudspeakers=places, events=[(0.52, 4, "A", "dog"), (2, 6, "B", "rain")]
        )
        take.write(
            f"raw/{subject}",
            f"t{number}",
            subject=subject,
            split=split,
            audio=np.roll(TONES, LATE_SAMPLES[split], axis=0),
            t60_s=[0.3, 0.41, 0.5][number],
        )
    sixdof("build-labels", "raw", "out")
    assert "sixdof split" in sixdof("export", "dcase", "out", "x", status=1).stderr
    sixdof("split")
    return made
