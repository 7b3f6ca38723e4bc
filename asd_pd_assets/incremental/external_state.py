"""The calls through which staleness depends on anything but the study, the code and the lake."""

from collections.abc import Callable

from asd_pd_assets.compute.hashing import hash_value
from asd_pd_assets.errors import UnavailableError
from asd_pd_assets.lake.manifest import ModelStatus

Probe = Callable[[], object]
ProbeResult = str | ModelStatus  # The hash of the returned value, or the status from an UnavailableError.

GPU_PROBE_KEY = "has_gpu"


class ExternalState:
    """Calls each distinct probe once. `results` has every result so far, by the key of its probe."""

    def __init__(self, has_gpu: Callable[[], bool]) -> None:
        self.results: dict[str, ProbeResult] = {}
        self._has_gpu = has_gpu

    def read(self, probe: Probe) -> ProbeResult:
        key = get_probe_key(probe)
        if key not in self.results:
            try:
                self.results[key] = hash_value(probe())
            except UnavailableError as error:
                self.results[key] = ModelStatus("unavailable", str(error))
        return self.results[key]

    def has_gpu(self) -> bool:
        has_gpu = self._has_gpu()
        self.results[GPU_PROBE_KEY] = hash_value(has_gpu)
        return has_gpu


def get_probe_key(probe: Probe) -> str:
    """Return the hash of the function and arguments of `probe`. That of a lambda is valid in no other run."""
    try:
        return hash_value(probe, read_paths=False)
    except TypeError:
        return f"object {id(probe)}"
