"""Types that the notebooks' parameters share."""

from typing import Annotated

from pydantic import ConfigDict, Field

MAX_TRIALS = 1_000_000

CHECKED = ConfigDict(extra="forbid", allow_inf_nan=False, validate_default=True)
Seed = Annotated[int, Field(ge=0, lt=2**63)]
TrialCount = Annotated[int, Field(ge=2, le=MAX_TRIALS)]
