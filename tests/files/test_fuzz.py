import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is Linux's.")
def test_damaged_files_end_in_a_table_or_a_clear_error(tmp_path):
    command = [sys.executable, Path(__file__).with_name("fuzz.py"), tmp_path, "250"]
    threads = {"POLARS_MAX_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, env=os.environ | threads
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert 25 < int(done.stdout) < 225
