"""The paths that `asd-pd ui` serves. They are relative, so they work through a forwarded port."""

REPORT_URL = "/report"
LANDING_URL = "/assets/findings"
FIGURE_URL = "/figure"
REFRESH_URL = "/locations/asd_pd_assets.definitions/jobs/refresh_all/playground"
