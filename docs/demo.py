"""`make demo`: start a gateway, screen pydicom's sample chest film through it, and stop."""

import json
import subprocess
import sys
from pathlib import Path

from pydicom.data import get_testdata_file

lungate = [sys.executable, "-m", "lungate"]
film = Path(get_testdata_file("RG1_UNCR.dcm", download=False))
serve = [*lungate, "serve", "--port", "0", "--metrics-port", "0"]

with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as gateway:
    try:
        for line in gateway.stderr:
            print(line, end="")
            if '"listening"' in line:
                address = f"127.0.0.1:{json.loads(line)['port']}"
                print(flush=True)
                sys.exit(subprocess.call([*lungate, "screen", film.name, "--server", address], cwd=film.parent))
        sys.exit("The gateway did not start.")
    finally:
        gateway.terminate()
