"""A real S3 server and a real Ray cluster. Ray listens on every address, so tests start it in `own_network`."""

import asyncio
import secrets
import signal
import sys
import urllib.error
from contextlib import ExitStack, suppress

import psutil
import s3fs

from tests.kit.needs import needs_program
from tests.kit.processes import Process, fetch, free_port, listens

USER, PASSWORD = "tester", "a-password-for-tests"


class S3(Process):
    """MinIO. `env` is all that a client needs, so that none looks for credentials anywhere else."""

    def __init__(self, folder):
        self.port = free_port()
        own = {"MINIO_ROOT_USER": USER, "MINIO_ROOT_PASSWORD": PASSWORD, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
        where = ["--address", f"127.0.0.1:{self.port}", "--certs-dir", folder / "certificates", folder / "data"]
        super().__init__(needs_program("minio"), "server", *where, env=own)
        self.url = f"http://127.0.0.1:{self.port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": PASSWORD,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.wait_for(self._is_ready)

    def _is_ready(self):
        with suppress(urllib.error.URLError, ConnectionError):
            return fetch(f"{self.url}/minio/health/cluster") is not None

    def put(self, bucket, files):
        """A new bucket."""
        asyncio.run(self._put(bucket, files))

    async def _put(self, bucket, files):
        """On the caller's thread. fsspec's own thread stays in the network of the first test that used it."""
        settings = {"key": USER, "secret": PASSWORD, "endpoint_url": self.url, "config_kwargs": {"proxies": {}}}
        store = s3fs.S3FileSystem(**settings, skip_instance_cache=True, asynchronous=True)
        client = await store.set_session()
        await store._mkdir(bucket)
        await store._pipe({f"{bucket}/{name}": content for name, content in files.items()})
        await client.close()


class Ray(ExitStack):
    """A head and a second node, with one core each. `home` must have a short path, for Ray's sockets."""

    def __init__(self, home, env):
        super().__init__()
        # Without this file, the head asks the clouds' metadata services where it runs, even with reporting off.
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        self.env = env | {
            "HOME": str(home),
            "RAY_TMPDIR": str(home),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "",  # else the head still reports that reporting is off
            "RAY_worker_niceness": "0",  # else other tests starve the workers
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take the loopback address, and seek no route out
            "RAY_health_check_initial_delay_ms": "0",  # so that a dead node is noticed in seconds
            "RAY_health_check_period_ms": "500",
        }
        port = free_port()
        self.address = f"127.0.0.1:{port}"
        try:
            self.head = self._start("--head", "--port", port, "--include-dashboard=false", "--disable-usage-stats")
            self.head.wait_for(lambda: listens(port), 120)
            self.second = self._start("--address", self.address)
            for node in (self.head, self.second):
                node.wait_for(lambda node=node: "Ray runtime started" in node.log, 120)
        except BaseException:
            self.close()
            raise

    def _start(self, *options):
        size = ["--num-cpus", 1, "--num-gpus", 0, "--object-store-memory", 200_000_000]
        ports = ["--min-worker-port", 0, "--max-worker-port", 0, "--dashboard-agent-listen-port", 0]
        command = [sys.executable, "-u", "-m", "tests.kit.ray_node", "start", "--block", *size, *ports, *options]
        node = Process(*command, env=self.env)
        self.callback(node.stop, signal.SIGKILL)
        return node


def decoders_of(node):
    """A node has some once it has been given films."""
    found = []
    for member in node.family():
        with suppress(psutil.Error):
            if "lungate.imaging.worker" in member.cmdline():
                found.append(member)
    return found
