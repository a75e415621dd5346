"""A part's `projection`: a learned linear map per patch. The methods differ only in how it is fitted."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from dfr.pipeline.stages.base import Count, Settings


class NoProjection(Settings):
    method: Literal["none"] = "none"


class Adaptable(Settings):
    """A projection that `dfr fit` can adapt to poor photos, to profiles, and to faces that many resemble.

    `degraded` is the share of the faces that it also learns from as blurred, dark or covered copies.
    `profiles` centres each pose on its own mean, and maps a profile to the frontal face that it predicts.
    `distinctiveness` is the power by which a face's weights fall if it resembles many strangers.
    """

    learned: ClassVar[bool] = True
    degraded: Annotated[float, Field(ge=0, le=1)] = 0.0
    profiles: bool = False
    distinctiveness: Annotated[float, Field(ge=0, le=2)] = 0.0


class Wpca(Adaptable):
    """PCA, with each component divided by its variance to the power `whitening`.

    `skip` leaves out the leading components, which hold more light and pose than identity.
    """

    method: Literal["wpca"]
    components: Count
    whitening: Annotated[float, Field(ge=0, le=1)] = 0.5
    skip: Annotated[int, Field(ge=0, le=20)] = 0


class EnergyWpca(Settings):
    """Whitened PCA that keeps a share of each patch's energy."""

    learned: ClassVar[bool] = True
    method: Literal["wpca-energy"]
    energy: Annotated[float, Field(gt=0, lt=1)] = 0.95


class Wccn(Settings):
    """PCA, then whitening by the covariance within people, shrunk towards a sphere."""

    learned: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    method: Literal["wccn"]
    components: Count
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 0.1


class Discriminant(Adaptable):
    """The axes that best tell people apart, then one whitening of what varies across patches."""

    needs_labels: ClassVar[bool] = True
    method: Literal["discriminant"]
    components: Count
    ridge: Annotated[float, Field(gt=0)] = 0.15


ProjectionStage = Annotated[
    NoProjection | Wpca | EnergyWpca | Wccn | Discriminant, Field(discriminator="method")
]
