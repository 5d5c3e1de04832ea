import subprocess
import sys

CHILD = """
import os, sys, time
from fitmesh.batch.worker import end_with
end_with(os.getppid())
time.sleep(0.3)
print("with its command", flush=True)
time.sleep(60)
print("without it")
"""
PARENT = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {CHILD!r}])"


def test_a_worker_lives_as_long_as_its_command():
    with subprocess.Popen([sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True) as command:
        assert command.stdout.readline() == "with its command\n"
        command.kill()
        assert command.stdout.read() == ""  # The pipe closes only when the worker has ended too.
