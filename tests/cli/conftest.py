import pytest
from click.testing import CliRunner

from sepset.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(line, *more, fails=False):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else result.stdout

    return invoke
