"""Task functions, in a module that worker processes can import."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from asd_pd_assets.compute.gpus import get_device
from asd_pd_assets.errors import RunError


def compute_square(number, log_path):
    """Append `number` to the file `log_path`, which is a string so that its content is not hashed."""
    with Path(log_path).open("a") as file:
        file.write(f"{number}\n")
    return {"square": np.array(number**2), "thread_count": np.array(os.environ["POLARS_MAX_THREADS"])}


def kill_worker_until(attempt_count, log_path):
    """Kill this process on every call before call number `attempt_count`."""
    result = compute_square(0, log_path)
    if len(Path(log_path).read_text().split()) < attempt_count:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


def wait_for_file(path):
    while not Path(path).exists():
        time.sleep(0.01)
    return {}


def get_assigned_device(number):
    return {"device": np.array(get_device()), "gpu": os.environ.get("FAKE_GPU", ""), "pid": os.getpid()}


def get_worker_gpu(number):
    from distributed import get_worker

    return {**get_assigned_device(number), "worker": get_worker().address}


def read_file(path):
    return {"text": np.array(path.read_text())}


def increment_square(upstream):
    return {"value": upstream["square"] + 1}


def return_objects():
    return {"objects": np.array([{}], object)}


def raise_value_error(**arguments):
    raise ValueError("invalid argument")


def raise_run_error():
    raise RunError("cluster unavailable")
