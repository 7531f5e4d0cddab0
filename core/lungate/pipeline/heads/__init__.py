"""Each head turns the outputs of some roles into part of the result.

Every module in this folder is a head, with `ROLES`, which it reads, and a function `answer`. So a new kind of output
needs one module here, and its fields in the proto.
"""

from dataclasses import dataclass, field
from typing import Any

from lungate.results.notices import Notice


@dataclass(frozen=True)
class Answer:
    fields: dict[str, Any] = field(default_factory=dict)  # under their names in the proto
    notices: list[Notice] = field(default_factory=list)
