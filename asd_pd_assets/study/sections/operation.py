"""The `[schedule]` table: when the study runs again, and the tolerance for changed metrics."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from asd_pd_assets.study.sections.base import Section

DEFAULT_CRON = "0 3 * * 1"


class ScheduleSettings(Section):
    cron: str = Field(DEFAULT_CRON, description="The cron schedule of the benchmark, while `asd-pd ui` runs.")
    timezone: str = Field("UTC", description="The time zone of the cron schedule, such as Europe/Madrid.")
    watch: bool = Field(True, description="Whether changed sources and the inbox start a run automatically.")
    tolerance: float = Field(
        0.005, ge=0, description="A metric that changes by more than this is reported as moved."
    )

    @field_validator("cron")
    @classmethod
    def _validate_cron(cls, cron: str) -> str:
        if cron != DEFAULT_CRON:
            # Only Dagster knows which expressions it can schedule. It is slow to import.
            import dagster as dg

            try:
                dg.ScheduleDefinition(name="validation", job_name="validation", cron_schedule=cron)
            except dg.DagsterInvalidDefinitionError:
                raise ValueError(f"a cron expression must have five fields, as in {DEFAULT_CRON!r}") from None
        return cron

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError("a time zone must be an IANA name, such as Europe/Madrid") from None
        return timezone
