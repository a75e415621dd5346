"""A part's `projection`: a learned linear map per patch. The methods differ only in how it is fitted."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from dfr.pipeline.stages.base import Count, Settings


class NoProjection(Settings):
    method: Literal["none"] = "none"


class Wpca(Settings):
    """PCA, with each component divided by its variance to the power `whitening`."""

    learned: ClassVar[bool] = True
    method: Literal["wpca"]
    components: Count
    whitening: Annotated[float, Field(ge=0, le=1)] = 0.5


ProjectionStage = Annotated[NoProjection | Wpca, Field(discriminator="method")]
