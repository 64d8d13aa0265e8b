"""The servers' log: one JSON object per line on stderr."""

import logging
import sys
from datetime import UTC, datetime

import orjson


def log(event: str, level: str = "info", **fields: object) -> None:
    line = {"time": datetime.now(UTC), "level": level, "event": event, **fields}
    sys.stderr.buffer.write(orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE))
    sys.stderr.buffer.flush()


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.name, record.levelname.lower(), message=self.format(record))


def forward_library_logs() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=[_Forwarder()])
    logging.captureWarnings(True)
    # It warns of each retry and each surplus connection. Real failures reach us as errors.
    logging.getLogger("urllib3").setLevel(logging.ERROR)
