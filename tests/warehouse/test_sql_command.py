import pytest
from typer.testing import CliRunner

from landaudit.cli.app import app


@pytest.mark.parametrize("output", ["table", "csv", "json"])
@pytest.mark.parametrize(
    "value", ["'infinity'::date", "'-infinity'::timestamptz", "[{'a': map {'b': '20000-01-01'::date}}]"]
)
def test_a_date_past_the_calendar_is_refused_without_a_trace(tmp_path, capfd, value, output):
    (tmp_path / "landaudit.toml").touch()
    query = f"select {value} from (select count(*) from sites)"
    done = CliRunner().invoke(app, ["sql", query, "--format", output, "--project", str(tmp_path)])
    assert "outside the years 1 to 9999" in str(done.exception)
    assert capfd.readouterr().err == ""


def test_a_table_too_wide_for_the_terminal_is_printed_row_by_row(tmp_path):
    (tmp_path / "landaudit.toml").touch()
    query = ["sql", "select repeat('a', 30) as first, repeat('b', 30) as second", "--project", str(tmp_path)]
    for columns, n_lines in (("50", 2), ("80", 1)):
        lines = (
            CliRunner().invoke(app, query, env={"FORCE_COLOR": "1", "COLUMNS": columns}).output.splitlines()
        )
        assert sum("a" * 30 in line or "b" * 30 in line for line in lines) == n_lines
