import pytest
from projects import run_stages

from landaudit.warehouse import Warehouse

BADM = """SITE_ID,GROUP_ID,VARIABLE_GROUP,VARIABLE,DATAVALUE
US-Xyz,1,GRP_LOCATION,LOCATION_LAT,40
US-Xyz,1,GRP_LOCATION,LOCATION_LONG,-90
US-Xyz,2,GRP_UTC_OFFSET,UTC_OFFSET,-6
US-Xyz,3,GRP_VAR_INFO,VAR_INFO_VARNAME,SWC_1_1_1
US-Xyz,3,GRP_VAR_INFO,VAR_INFO_HEIGHT,-0.05
"""
BASE = "# Site: US-Xyz\nTIMESTAMP_START,TIMESTAMP_END,SWC_1_1_1\n201007011200,201007011230,25\n"


def test_a_depth_from_badm_makes_a_layer(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "AMF_US-Xyz_BIF_20250101.csv").write_text(BADM)
    (tmp_path / "data" / "AMF_US-Xyz_BASE_HH_1-5.csv").write_text(BASE)
    (tmp_path / "landaudit.toml").write_text('[observations.tower]\npath = "data"\nformat = "ameriflux"\n')
    assert run_stages(tmp_path, "ingest").problems == []
    assert Warehouse(tmp_path).sql("select variable, depth_m, value from series order by 1").rows() == [
        ("soil_moisture", 0.05, pytest.approx(0.25)),
        ("soil_moisture_10cm", None, pytest.approx(0.25)),
    ]
