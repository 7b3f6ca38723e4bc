"""Run a command in a subprocess, and measure its wall time and peak memory."""

import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil

ASD_PD = [sys.executable, "-m", "asd_pd_assets.cli"]


class Measurement(NamedTuple):
    seconds: float
    gigabytes: float  # The peak resident memory of the command's process tree.
    output: str


def measure_command(*command: object) -> Measurement:
    start_time, peak_bytes, finished = time.perf_counter(), 0, threading.Event()
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def sample_memory() -> None:
        nonlocal peak_bytes
        while not finished.wait(0.1):
            with suppress(psutil.Error):
                peak_bytes = max(
                    peak_bytes, sum(member.memory_info().rss for member in [process, *process.children(True)])
                )

    threading.Thread(target=sample_memory, daemon=True).start()
    output, stderr = process.communicate()
    seconds = time.perf_counter() - start_time
    finished.set()
    if process.returncode:
        sys.exit(f"{command} failed:\n{stderr}")
    return Measurement(seconds, peak_bytes / 1e9, output)


def measure_cli(*arguments: object) -> Measurement:
    return measure_command(*ASD_PD, *arguments)
