"""One JSON object a line, on standard error."""

import json
import logging
import traceback
from datetime import UTC, datetime
from pathlib import Path
from typing import Any


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        line |= getattr(record, "fields", {})
        if record.exc_info and (error := record.exc_info[1]):
            # Its kind and place, but not its text, which may quote a patient's file.
            frames = traceback.extract_tb(error.__traceback__)[-5:]
            line |= {
                "error": type(error).__name__,
                "at": " ".join(f"{Path(f.filename).name}:{f.lineno}" for f in frames),
            }
        return json.dumps(line)


def use_json_logs() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json())
    logging.getLogger().handlers = [handler]
    for quoting in ("pydicom", "pynetdicom", "highdicom", "py.warnings"):  # they log the values of tags
        logging.getLogger(quoting).setLevel(logging.CRITICAL + 1)
    logging.captureWarnings(True)


def fields(**values: Any) -> dict[str, Any]:
    """For a log call's `extra`."""
    return {"fields": values}
