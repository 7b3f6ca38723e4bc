"""An estimate of CPU time that is linear in the number of records."""

from dataclasses import dataclass

TYPICAL_RECORD_COUNT = 1000


@dataclass(frozen=True)
class Cost:
    fixed_seconds: float
    seconds_per_record: float = 0.0

    def estimate_seconds(self, record_count: int = TYPICAL_RECORD_COUNT) -> float:
        return self.fixed_seconds + self.seconds_per_record * record_count

    def __add__(self, other: Cost) -> Cost:
        return Cost(
            self.fixed_seconds + other.fixed_seconds, self.seconds_per_record + other.seconds_per_record
        )

    def __mul__(self, factor: float) -> Cost:
        return Cost(self.fixed_seconds * factor, self.seconds_per_record * factor)
