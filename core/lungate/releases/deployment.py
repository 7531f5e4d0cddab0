"""`deployment.json`, which says what a repository's gateways serve."""

from typing import Literal, Self

from pydantic import Field

from lungate.releases.stored import Name, Stored


class Served(Stored):
    """Which release has each role."""

    live: Name
    canary: Name | None = None
    canary_share: float = Field(0, ge=0, le=1)
    shadow: Name | None = None

    @property
    def roles(self) -> dict[str, str]:
        named = {"live": self.live, "canary": self.canary, "shadow": self.shadow}
        return {role: name for role, name in named.items() if name}


class Deployment(Served):
    format: Literal[1] = 1
    history: tuple[Name, ...] = ()  # what was live before, the latest last

    @property
    def served(self) -> Served:
        return Served(live=self.live, canary=self.canary, canary_share=self.canary_share, shadow=self.shadow)

    def without(self, trial: str) -> Self:
        """With no "canary", or no "shadow"."""
        ended = {"canary": None, "canary_share": 0} if trial == "canary" else {"shadow": None}
        return self.model_copy(update=ended)
