"""Extracting the manual's code blocks, and executing them as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_shell(script, directory):
    environment = {name: value for name, value in os.environ.items() if name != "ASD_PD_LAKE"}
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    completed_process = subprocess.run(
        ["bash", "-ec", script], cwd=directory, env=environment, capture_output=True, text=True
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert not re.search(r"Warning|Traceback", completed_process.stderr), completed_process.stderr
    return completed_process.stdout
