"""What one film may cost. The largest real radiographs have about 20 million pixels and 40 MB."""

from lungate.results.reasons import Reason, Refusal

MAX_BYTES = 128 * 2**20
MAX_PIXELS = 50_000_000
MIN_SIDE = 96
MAX_AGE = 150
MAX_STUDY_FILMS = 64
MAX_SIDE = 20_000
WORKING_MEMORY = 192 * 2**20  # what a codec may need for one image, by its header
DECODER_MEMORY = 900 * 2**20  # the hard limit of a decoder process, for a header that lies
MAX_MESSAGE = MAX_BYTES + 2**20  # a gRPC message: the largest file and its envelope


def decoder_seconds(size: int) -> float:
    """Processor time, not clock time, so that a busy machine refuses nothing more than an idle one."""
    return 1.5 + size / 1e6


def check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise Refusal(Reason.TOO_LARGE, f"the file holds more than the limit of {MAX_BYTES // 2**20} MiB")


def check_pixels(rows: int, columns: int) -> None:
    claim = f"the file claims {columns} x {rows} pixels"
    if rows * columns > MAX_PIXELS:
        raise Refusal(Reason.TOO_LARGE, f"{claim}, and the limit is {MAX_PIXELS // 10**6} million")
    if max(rows, columns) > MAX_SIDE:
        raise Refusal(Reason.TOO_LARGE, f"{claim}, and the limit for a side is {MAX_SIDE}")
