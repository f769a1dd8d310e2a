"""The real scheduler and worker commands, started by the files in deploy/."""

import os
import runpy
import shutil
import socket
import ssl
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from distributed.system import MEMORY_LIMIT
from distributed.worker_memory import parse_memory_limit

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("openssl"), reason="needs Linux and openssl"
)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    subprocess.run([DEPLOY / "make-certificates.sh", folder], check=True, capture_output=True)
    return folder


@contextmanager
def running(command, settings, **options):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)} | settings
    process = psutil.Popen(command, env=environment, cwd=ROOT, text=True, **options)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.communicate()


def start_cluster(stack, tls, host, port, prefixes, **more):
    """``prefixes`` say where the scheduler and each worker run."""
    settings = {
        "DASKKERNEL_TLS": str(tls),
        "DASKKERNEL_HOST": host,
        "DASKKERNEL_PORT": str(port),
        "DASKKERNEL_DASHBOARD_PORT": "0",
        "DASKKERNEL_SCHEDULER": f"tls://{host}:{port}",
        "DASK_TEMPORARY_DIRECTORY": str(tls),
        **more,
    }
    commands = [
        [DEPLOY / "start-scheduler.sh"],
        *[[DEPLOY / "start-worker.sh", "--nthreads", "1"]] * 2,
    ]
    return [
        stack.enter_context(running([*p, *c], settings))
        for p, c in zip(prefixes, commands, strict=True)
    ]


def fit_through(address, tls, rows, prefix=()):
    command = [*prefix, sys.executable, "-m", "tests.deploy.fit_through", address, tls, str(rows)]
    return running(command, {}, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def greeting(tls, port, certified):
    """What a node on this machine says first."""
    context = ssl.create_default_context(cafile=tls / "ca.pem")
    context.check_hostname = False
    if certified:
        context.load_cert_chain(tls / "client.pem", tls / "client.key")
    connection = socket.create_connection(("127.0.0.1", port), 20)
    with (
        suppress(ssl.SSLError, ConnectionError),
        connection,
        context.wrap_socket(connection) as secure,
    ):
        return secure.recv(8)


def test_fits_go_through_tls_and_a_client_without_a_certificate_is_refused(tls):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with ExitStack() as stack:
        nodes = start_cluster(stack, tls, "127.0.0.1", port, [[]] * 3)
        with fit_through(f"tls://127.0.0.1:{port}", tls, 5000) as client:
            out, err = client.communicate(timeout=200)
        assert (client.returncode, out) == (0, "workers 2\n"), err
        members = [member for node in nodes for member in (node, *node.children(recursive=True))]
        listening = [c.laddr for m in members for c in m.net_connections() if c.status == "LISTEN"]
        # Whatever is open to other machines must be TLS, so no HTTP port is among them.
        for exposed in {port} | {
            address.port for address in listening if address.ip != "127.0.0.1"
        }:
            assert greeting(tls, exposed, certified=True)
            assert not greeting(tls, exposed, certified=False)
    assert (tls / "ca.key").stat().st_mode & 0o077 == 0


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


def make_hosts(stack, count):
    """Namespaces on one bridge, which is in the first. Host ``k`` is 10.77.0.(k + 1)."""
    names = [f"dk-{uuid.uuid4().hex[:6]}" for _ in range(count)]
    for k, name in enumerate(names):
        ip("netns", "add", name)
        stack.callback(ip, "netns", "delete", name)
        ip("-n", name, "link", "set", "lo", "up")
        if k == 0:
            ip("-n", name, "link", "add", "net", "type", "bridge")
        else:
            ip(
                "-n",
                names[0],
                "link",
                "add",
                f"port{k}",
                "type",
                "veth",
                "peer",
                "name",
                "net",
                "netns",
                name,
            )
            ip("-n", names[0], "link", "set", f"port{k}", "master", "net", "up")
        ip("-n", name, "address", "add", f"10.77.0.{k + 1}/24", "dev", "net")
        ip("-n", name, "link", "set", "net", "up")
    return names


@pytest.mark.skipif(not shutil.which("ip") or os.geteuid() != 0, reason="needs root and iproute2")
def test_a_fit_across_hosts_survives_a_cut_link(tls):
    impatient = {
        "DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL": "6s",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "4s",
    }
    with ExitStack() as stack:
        try:
            hosts = make_hosts(stack, 4)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr}")
        inside = [["ip", "netns", "exec", host] for host in hosts]
        nodes = start_cluster(stack, tls, "10.77.0.1", 8786, inside[:3], **impatient)
        with fit_through("tls://10.77.0.1:8786", tls, 120_000, inside[3]) as client:
            while "finish" not in (line := client.stderr.readline()):
                assert line, "the client ended before its fit began"
            ip("-n", hosts[0], "link", "set", "port2", "down")
            out, err = client.communicate(timeout=200)
        assert (client.returncode, out) == (0, "workers 1\n"), err
        assert nodes[0].poll() is None


def test_the_slurm_recipe_asks_for_tls_and_loopback_http(tls):
    recipe = runpy.run_path(DEPLOY / "slurm.py")["slurm_cluster"]
    with recipe(tls, scheduler_options={"host": "127.0.0.1"}) as cluster:
        script = cluster.job_script()
    for expected in (
        "tls://127.0.0.1:",
        f"--tls-key {tls}/worker.key",
        "--dashboard-address 127.0.0.1:0",
    ):
        assert expected in script
    assert subprocess.run(["bash", "-n"], input=script, text=True).returncode == 0


@pytest.mark.parametrize("gpus", [1, 4])
def test_gpu_workers_share_all_the_machines_memory(gpus, tmp_path):
    """Scripts stand in for the two commands; each worker waits until all have started."""
    for name, body in {
        "nvidia-smi": f"seq -f GPU-%g {gpus}",
        "dask": f'echo "$CUDA_VISIBLE_DEVICES $*" >> {tmp_path}/started\n'
        f"until [ $(wc -l < {tmp_path}/started) -ge {gpus} ]; do sleep 0.05; done",
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    settings = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "DASKKERNEL_SCHEDULER": "unused"}
    subprocess.run([DEPLOY / "start-gpu-workers.sh"], env=settings, capture_output=True)
    workers = [line.split() for line in (tmp_path / "started").read_text().splitlines()]
    assert len({words[0] for words in workers}) == gpus
    for words in workers:
        limit = parse_memory_limit(words[words.index("--memory-limit") + 1], 1, logger=None)
        assert limit == pytest.approx(MEMORY_LIMIT / gpus)
