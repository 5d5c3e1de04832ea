"""With FITMESH_COMPLETE=1, as in CI, a test that skips for want of a package or a program fails the run."""

import os
import re

import pytest

# Hardware, CUDA's compiler, and what has an environment of its own.
EXPECTED = re.compile(r"GPU|nvcc|CUDA kernels were not built|this CPU has no|(?i:pytorch3d)")

if "PYTEST_XDIST_WORKER" in os.environ:  # Each worker has one core. A test of threads asks for them itself.
    os.environ |= {"OMP_WAIT_POLICY": "passive", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def reasons(config):
    skipped = config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped", [])
    return [f"{report.nodeid}: {report.longrepr[2]}" for report in skipped if not EXPECTED.search(report.longrepr[2])]


def pytest_sessionfinish(session):
    is_worker = hasattr(session.config, "workerinput")
    if os.environ.get("FITMESH_COMPLETE") and not is_worker and (unexpected := reasons(session.config)):
        print("\nThese were skipped, which this run does not allow:", *unexpected, sep="\n  ")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
