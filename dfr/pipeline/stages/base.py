"""What all stages have in common."""

from typing import Annotated, ClassVar

from pydantic import BaseModel, ConfigDict, Field

Count = Annotated[int, Field(ge=1, le=4096)]
Side = Annotated[int, Field(ge=16, le=1024)]
Share = Annotated[float, Field(gt=0, le=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    # Goes up whenever the stage's code changes its output, and enters the fingerprint.
    version: ClassVar[int] = 1
    # Whether `dfr fit` learns arrays for this stage, and whether it needs identity labels for that.
    learned: ClassVar[bool] = False
    needs_labels: ClassVar[bool] = False
