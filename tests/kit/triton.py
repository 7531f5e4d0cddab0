"""A real Triton server with no GPU and no Docker. `make .tools/triton/.done` installs it."""

import fcntl
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import grpc
import psutil
from tritonclient.grpc import model_config_pb2, service_pb2, service_pb2_grpc

from lungate.channels import open_channel
from lungate.releases import triton_config
from tests.kit.processes import ROOT, Process, free_port, listens

HOME = ROOT / ".tools/triton"
INSTALLED = (HOME / ".done").exists()


class Triton(Process):
    def __init__(self, repository, *flags, port=None):
        server, backends = HOME / "pytriton/tritonserver", HOME / "backends"
        _install_backends(server, backends)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        super().__init__(
            server / "bin/tritonserver",
            *(flags or ["--model-control-mode=explicit", "--strict-readiness=false", "--disable-auto-complete-config"]),
            f"--model-repository={repository}",
            f"--backend-directory={backends}",
            "--backend-config=python,shm-default-byte-size=4194304",
            "--allow-http=false",
            "--allow-metrics=false",
            "--exit-timeout-secs=1",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={self.port}",
            env={
                "PATH": f"{HOME / 'venv/bin'}:/usr/bin:/bin",
                "LD_LIBRARY_PATH": f"{_python_setting('LIBDIR')}:{HOME / 'nvidia_pytriton.libs'}",
                "ORT_DISABLE_TELEMETRY": "1",
                "OPENBLAS_NUM_THREADS": "1",
            },
        )
        self.wait_for(lambda: listens(self.port))

    def batch_sizes(self, model):
        """By Triton's own statistics: how many times it has run each size, and the sizes that it warmed up."""
        with open_channel(self.address, None) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            statistics = stub.ModelStatistics(service_pb2.ModelStatisticsRequest(name=model.name)).model_stats[0]
            config = stub.ModelConfig(service_pb2.ModelConfigRequest(name=model.name)).config
        runs = {each.batch_size: each.compute_infer.count for each in statistics.batch_stats}
        return runs, {warm_up.batch_size for warm_up in config.model_warmup}

    def stop(self, *how):
        """A killed Triton leaves its backends' shared memory behind."""
        regions = {
            part for member in self.family()[1:] for part in _arguments(member) if part.startswith("triton_python")
        }
        status = super().stop(*how)
        for region in regions:
            Path("/dev/shm", region).unlink(missing_ok=True)
        return status


def with_gpu_configs(source, release, folder):
    """A Triton repository with the configs of a GPU release, but for instances that run on processors."""
    for model in release.models:
        config = triton_config.make(model, source.model_file(model), gpu=True)
        config.instance_group[0].kind = model_config_pb2.ModelInstanceGroup.KIND_CPU
        config.parameters["intra_op_thread_count"].string_value = "1"
        shutil.copytree(source.model_file(model).parent, folder / model.name / str(model.version))
        (folder / model.name / triton_config.FILE).write_bytes(triton_config.dumps(config))
    return folder


class Relay(grpc.GenericRpcHandler):
    """Stands in front of a Triton, to see its calls and to spoil chosen ones."""

    def __init__(self, target):
        self.calls = []  # each one's method and headers
        self.hung = threading.Event()
        self._onward, self._failures = open_channel(target, None), {}
        self._hang, self._closed = False, threading.Event()
        self._server = grpc.server(ThreadPoolExecutor(8), [self])
        self.port = self._server.add_insecure_port("127.0.0.1:0")
        self.address = f"127.0.0.1:{self.port}"
        self._server.start()

    def count(self, method):
        return sum(name == method for name, _ in self.calls)

    def fail_once(self, method, code):
        self._failures[method] = code

    def hang_on_load(self):
        """From now on it has no models, and a load never ends."""
        self._hang = True

    def service(self, call):
        method = call.method.rpartition("/")[2]
        self.calls.append((method, dict(call.invocation_metadata)))

        def answer(request, context):
            if code := self._failures.pop(method, None):
                context.abort(code, "as the test asked")
            if self._hang and method == "ModelReady":
                context.abort(grpc.StatusCode.NOT_FOUND, "as the test asked")
            if self._hang and method == "RepositoryModelLoad":
                self.hung.set()
                self._closed.wait()
            try:
                return self._onward.unary_unary(call.method)(request)
            except grpc.RpcError as error:
                context.abort(error.code(), error.details())

        return grpc.unary_unary_rpc_method_handler(answer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()
        self._closed.set()
        self._onward.close()


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


@cache
def _python_setting(name):
    """Of the Python in which Triton runs its backends."""
    code = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
    return subprocess.check_output([HOME / "venv/bin/python", "-I", "-c", code], text=True).strip()


def _install_backends(server, backends):
    with (HOME / ".done").open() as lock:  # tests run side by side
        fcntl.flock(lock, fcntl.LOCK_EX)
        if backends.exists():
            return
        shutil.copytree(server / "backends/python", backends / "python")
        stub = server / "python_backend_stubs" / _python_setting("VERSION") / "triton_python_backend_stub"
        shutil.copy(stub, backends / "python")
        (backends / "onnxruntime").mkdir()
        (backends / "onnxruntime/model.py").symlink_to(Path(__file__).with_name("triton_backend.py"))
