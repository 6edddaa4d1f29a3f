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
