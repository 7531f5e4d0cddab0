"""A real Triton server with no GPU and no Docker. `make .tools/triton/.done` installs it."""

import shutil
import sys
import sysconfig
from pathlib import Path

import psutil

from tests.kit.processes import ROOT, Process, free_port, listens

HOME = ROOT / ".tools/triton"
INSTALLED = (HOME / ".done").exists()


class Triton(Process):
    def __init__(self, repository, *flags, port=None):
        server, backends = HOME / "pytriton/tritonserver", HOME / "backends"
        if not backends.exists():
            shutil.copytree(server / "backends/python", backends / "python")
            stub = server / "python_backend_stubs/{}.{}/triton_python_backend_stub".format(*sys.version_info)
            shutil.copy(stub, backends / "python")
            (backends / "onnxruntime").mkdir()
            (backends / "onnxruntime/model.py").symlink_to(Path(__file__).with_name("triton_backend.py"))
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
                "LD_LIBRARY_PATH": f"{sysconfig.get_config_var('LIBDIR')}:{HOME / 'nvidia_pytriton.libs'}",
                "ORT_DISABLE_TELEMETRY": "1",
                "OPENBLAS_NUM_THREADS": "1",
            },
        )
        self.wait_for(lambda: listens(self.port))

    def stop(self, *how):
        """A killed Triton leaves its backends' shared memory behind."""
        regions = {
            part for member in self.family()[1:] for part in _arguments(member) if part.startswith("triton_python")
        }
        status = super().stop(*how)
        for region in regions:
            Path("/dev/shm", region).unlink(missing_ok=True)
        return status


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []
