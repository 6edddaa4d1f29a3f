import pytest

from landaudit.warehouse.errors import UsageError
from landaudit.warehouse.project import load_project

WEATHER = '[forcing.weather]\npath = "w.csv"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[benchmrak]", "unknown key 'benchmrak'; the nearest known one is 'benchmark'"),
        ("[benchmark]\nStep = '1h'", "benchmark: unknown key 'Step'; the nearest known one is 'step'"),
        ("[benchmark]\nstep = '2h'", "benchmark.step: Input should be '1h', '3h', '1d' or '1mo'"),
        ("[benchmark]\ntargets = ['latent']", "nearest known one is 'latent_heat'"),
        ("[benchmark]\nbaseline = 'x'", "no [models] section is named 'x'"),
        ("[benchmark\n", "line 1"),
        (WEATHER + '[models.a]\npath = "a"\nforcing = "wether"', "nearest known one is 'weather'"),
        (WEATHER + '[models.noah-2.8]\npath = "a"\nforcing = "weather"', "a name with a dot needs quotes"),
        (WEATHER + '[observations.weather]\npath = "a"', "2 datasets are named 'weather'"),
        ("[schedules]\ndaily = '61 * * * *'", "is not a cron line"),
        ("warehouse = 'gs://bucket/a'", "warehouse: give a folder, or s3://bucket/prefix"),
        ("warehouse = 's3:/bucket/a'", "warehouse: give a folder, or s3://bucket/prefix"),
        ("warehouse = 's3://key:secret@bucket/a'", "go in the AWS_* environment variables"),
        ("a = " + "[" * 5000, "landaudit.toml"),
    ],
)
def test_a_mistake_is_named_with_its_file(tmp_path, text, cause):
    (tmp_path / "landaudit.toml").write_text(text)
    with pytest.raises(UsageError) as error:
        load_project(tmp_path)
    assert "landaudit.toml" in str(error.value) and cause in str(error.value)


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "landaudit.toml").write_bytes(b'\xef\xbb\xbf[benchmark]\r\nstep = "3h"\r\n')
    assert load_project(tmp_path).benchmark.step_seconds == 10_800
