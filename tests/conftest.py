import pytest
from click.testing import CliRunner

import sixdof_data
from sixdof_data.cli import main


@pytest.fixture
def build(tmp_path):
    """Write a `lab.Take` and build it; gives the dataset's folder."""

    def run(take, **options):
        take.write(tmp_path / "raw/s01", **options)
        sixdof_data.build_labels(tmp_path / "raw", tmp_path / "out")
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
    from bad_days import Workshop

    return Workshop(tmp_path_factory.mktemp("workshop"))
