"""The pages that the server adds to Dagster's: the report, its placeholder and the login form."""

from starlette.responses import HTMLResponse

from asd_pd_assets.defs.urls import LANDING_URL, REFRESH_URL
from asd_pd_assets.lake.layout import LakeLayout
from asd_pd_assets.lake.tables.report import REPORT_FILE

# The report has users' text and no script, and shares its origin with an API that launches runs.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src 'self' data:",
    "Cache-Control": "no-store",
}
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>{title}</title>
<body style="font: 16px/1.5 system-ui, sans-serif; max-width: 40em; margin: 4em auto; padding: 0 1em">
<h1>{title}</h1>
{body}
</body></html>
"""
_LOGIN_FORM = """<p>Open the address that <code>asd-pd ui</code> printed when it started, or paste its token.
Each start has a new token.</p>
<form><label>Token <input name="token" type="password" size="50" required autofocus></label>
<button>Log in</button></form>"""
_REFRESH_LINK = f'<a href="{REFRESH_URL}">refresh_all</a>'
_NO_REPORT = f"""<p>The report is the last step of a run. Launch {_REFRESH_LINK}, and reload this page when it
has finished. <a href="/runs">Runs</a> shows its progress, or why it failed.</p>"""
_NAVIGATION = """<style>@media print {{ .server-navigation {{ display: none }} }}</style>
<p class="server-navigation"><a href="{landing_url}">Back to the Dagster UI</a> {notice}</p>"""
_INCOMPLETE_NOTICE = """<strong>This report may be out of date: a later <a href="/runs">run</a> is in progress
or did not finish.</strong>"""


def render_login_page(*, is_token_invalid: bool) -> HTMLResponse:
    title = "The token is not valid" if is_token_invalid else "A token is required"
    headers = _HEADERS | {"WWW-Authenticate": "Bearer"}
    return HTMLResponse(_PAGE.format(title=title, body=_LOGIN_FORM), 401, headers)


def render_report_page(lake: LakeLayout) -> HTMLResponse:
    """Return the lake's report with a link to the UI, or instructions if there is no report."""
    try:
        report = (lake.root / REPORT_FILE).read_text(encoding="utf-8")
    except FileNotFoundError:
        return HTMLResponse(_PAGE.format(title="There is no report yet", body=_NO_REPORT), 404, _HEADERS)
    notice = _INCOMPLETE_NOTICE if lake.incomplete_marker.exists() else ""
    navigation = _NAVIGATION.format(landing_url=LANDING_URL, notice=notice)
    return HTMLResponse(report.replace("<body>", f"<body>{navigation}", 1), headers=_HEADERS)
