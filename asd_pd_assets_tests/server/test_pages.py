from asd_pd_assets.lake.store import Lake
from asd_pd_assets.lake.tables.report import REPORT_FILE
from asd_pd_assets.server.pages import render_report_page


def test_report_page_warns_while_a_later_run_is_incomplete(tmp_path):
    lake = Lake(tmp_path)
    lake.create_run_directories()
    (lake.root / REPORT_FILE).write_text("<html><body>Résultats</body></html>", encoding="utf-8")
    response = render_report_page(lake)
    assert "Résultats" in response.body.decode() and b"may be out of date" not in response.body
    assert "default-src 'none'" in response.headers["content-security-policy"]
    lake.mark_incomplete()
    assert b"may be out of date" in render_report_page(lake).body
