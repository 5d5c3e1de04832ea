import subprocess
import sys

CHILD = "import sys, time; from fitmesh.batch.worker import end_with; "
CHILD += "end_with(int(sys.argv[1])); time.sleep(60); print('on')"
PARENT = f"""
import os, subprocess, sys, time
subprocess.Popen([sys.executable, "-c", {CHILD!r}, str(os.getpid())])
time.sleep(2)
"""


def test_a_worker_ends_with_its_command():
    """The pipe closes only when the worker has ended too."""
    ended = subprocess.run([sys.executable, "-c", PARENT], capture_output=True, text=True)
    assert ended.stdout == "" and ended.stderr == ""
