"""One fit on two workers: on loopback, and across network namespaces with a delay. Needs root.

Each host has a TUN device, and this process carries the packets between them, a little late.
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import ExitStack

from benchmarks.harness import header, options, row, timed
from benchmarks.scaling import fits

_TUNSETIFF, _BARE_TUN = 0x400454CA, 0x1001
_DESTINATION = 19  # the last byte of an IPv4 packet's destination
_PORT, _DASK = 8786, [sys.executable, "-m", "dask"]


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


def add_host(stack, number):
    """The namespace of 10.78.0.``number``, and the file that its packets pass through."""
    name, device = f"dk{os.getpid()}-{number}", os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH", name.encode(), _BARE_TUN))
    ip(f"netns add {name}")
    stack.callback(ip, f"netns delete {name}")
    ip(f"link set {name} netns {name}")
    ip(f"-n {name} address add 10.78.0.{number}/24 dev {name}")
    ip(f"-n {name} link set {name} mtu 65000 up")
    ip(f"-n {name} link set lo up")
    return ["ip", "netns", "exec", name], device


def carry(devices, delay, done):
    queue = deque()
    while not done.is_set():
        wait = max(0, queue[0][0] - time.monotonic()) if queue else 0.1
        for device in select.select(devices.values(), [], [], wait)[0]:
            queue.append((time.monotonic() + delay, os.read(device, 1 << 16)))
        while queue and queue[0][0] <= time.monotonic():
            packet = queue.popleft()[1]
            if packet[0] >> 4 == 4 and packet[_DESTINATION] in devices:
                os.write(devices[packet[_DESTINATION]], packet)


def measure(prefixes, hosts, arguments):
    """The scheduler and the client are on the first host, and a worker on each of the others."""
    address, http = f"tcp://{hosts[0]}:{_PORT}", ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", str(_PORT)], *[["worker", address, "--nthreads", "1"]] * 2]
    with ExitStack() as stack:
        for prefix, host, command in zip(prefixes, hosts, commands, strict=True):
            words = [*prefix, *_DASK, *command, "--host", host, *http]
            node = stack.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            stack.callback(node.terminate)
        words = [
            *arguments.names,
            "--scheduler",
            address,
            *["--data", arguments.data] * bool(arguments.data),
        ]
        return float(
            subprocess.check_output([*prefixes[0], sys.executable, "-m", __spec__.name, *words])
        )


def fit_as_client(arguments):
    from distributed import Client

    _, warm, fit, _ = fits(arguments.names[0], arguments.data)
    with Client(arguments.scheduler) as client:
        client.wait_for_workers(2)
        warm()
        print(timed(fit)[0])


def main():
    arguments = options(__doc__, delay=(1.0, "milliseconds, each way"), scheduler=("", "internal"))
    arguments.names = arguments.names[:1] or ["wave8-400k"]
    if arguments.scheduler:
        return fit_as_client(arguments)
    with ExitStack() as stack:
        prefixes, devices = zip(*(add_host(stack, number) for number in (1, 2, 3)), strict=True)
        routes = dict(enumerate(devices, 1)), arguments.delay / 1e3
        carrier = threading.Thread(target=carry, args=(*routes, done := threading.Event()))
        carrier.start()
        stack.callback(carrier.join)
        stack.callback(done.set)
        near = measure([prefixes[0]] * 3, ["127.0.0.1"] * 3, arguments)
        far = measure(prefixes, [f"10.78.0.{number}" for number in (1, 2, 3)], arguments)
    header("workload", "loopback s", f"with {arguments.delay:g} ms of delay", "ratio")
    row(arguments.names[0], near, far, far / near)


if __name__ == "__main__":
    main()
