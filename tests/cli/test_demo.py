import re
import subprocess
import sys
from contextlib import suppress

import psutil


def test_the_demo_reports_two_good_fits_and_listens_on_loopback_only():
    listening = set()
    with psutil.Popen(
        [sys.executable, "-m", "daskkernel", "demo"], stdout=subprocess.PIPE, text=True
    ) as demo:
        assert "Two workers" in demo.stdout.readline()
        for process in demo, *demo.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                listening |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
        output = demo.stdout.read()
        assert demo.wait() == 0
    assert listening == {"127.0.0.1"}
    accuracies = [float(found) for found in re.findall(r"accuracy +(\S+)", output)]
    assert accuracies[0] > 0.95
    assert accuracies[1] > 0.87
    assert all(float(gap) < 1e-2 for gap in re.findall(r"duality gap +(\S+)", output))
    assert "320 GB" in output
