"""The schema of a pipeline file."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from dfr.pipeline.stages.base import Settings
from dfr.pipeline.stages.descriptors import Gabor, Lbp
from dfr.pipeline.stages.external import External
from dfr.pipeline.stages.folded import Folded
from dfr.pipeline.stages.images import ImageStage, LiftedImage, NetworkImage
from dfr.pipeline.stages.learned_descriptors import Dfd, Hg
from dfr.pipeline.stages.local_patterns import FourPatchLbp, LbpPyramid, ThreePatchLbp
from dfr.pipeline.stages.neural import Onnx
from dfr.pipeline.stages.projections import NoProjection, ProjectionStage
from dfr.pipeline.stages.shapes import AlignedShape, ShapeStage
from dfr.pipeline.stages.weighting import InformativeOcclusion, NoOcclusion, OcclusionStage

DescriptorStage = Annotated[
    Lbp | ThreePatchLbp | FourPatchLbp | LbpPyramid | Dfd | Hg | Gabor | Folded | Onnx | External,
    Field(discriminator="method"),
]


class PartSpec(Settings):
    descriptor: DescriptorStage
    projection: ProjectionStage = NoProjection()
    occlusion: OcclusionStage = NoOcclusion()
    metric: Literal["cosine", "l2", "hellinger"] = "cosine"
    prior: NonNegativeFloat = 0.0
    share: PositiveFloat = 1.0

    @property
    def dtype(self) -> Literal["int8", "float16", "float32"]:
        """That of the stored vectors."""
        if self.metric != "cosine":
            return "float16"
        return "float32" if self.descriptor.keeps_floats and not self.projection.learned else "int8"

    @property
    def uses_information(self) -> bool:
        return isinstance(self.occlusion, InformativeOcclusion)


class AlignmentSpec(Settings):
    """Detection and landmarks. `mesh` is Face Mesh alone."""

    version: ClassVar[int] = 2
    method: Literal["profile", "mesh"] = "profile"
    refine: bool = False  # moves a profile's visible landmarks onto its features; camera and shape stay


class Decision(Settings):
    """What `dfr fit` calibrates: the threshold, and whether scores are normalised by pose."""

    false_match_rate: Annotated[float, Field(gt=0, lt=0.5)] = 0.01
    by_pose: bool = False


class Files(Settings):
    """Learned arrays: beside the pipeline file, or else among the shipped models."""

    shape: str = "shape.npz"
    alignment: str = "profile.npz"
    marks: str = "profile-marks.npz"
    information: str = "information.npz"
    arrays: str | None = None
    outdated: tuple[str, ...] = ()  # stages whose inherited arrays were fitted for other settings
    base: str | None = None  # another pipeline's arrays, for the stages that `arrays` lacks


class PipelineSpec(Settings):
    description: str = ""
    files: Files = Files()
    alignment: AlignmentSpec = AlignmentSpec()
    shape: ShapeStage = AlignedShape()
    image: ImageStage = LiftedImage()
    parts: Annotated[dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*$")], PartSpec], Field(min_length=1)]
    decision: Decision = Decision()

    @property
    def is_plain_network(self) -> bool:
        """Whether a score is just the cosine of one network's vectors, on the crop that it expects."""
        first, *others = self.parts.values()
        bare = isinstance(first.descriptor, Onnx) and first == PartSpec(descriptor=first.descriptor)
        return bare and not others and isinstance(self.image, NetworkImage)

    @property
    def uses_information(self) -> bool:
        """Whether the network that gives each face its quality also changes scores."""
        return any(part.uses_information for part in self.parts.values())

    def stages(self) -> Iterator[tuple[str, Settings]]:
        """Each stage, under the prefix of its learned arrays."""
        yield from (("alignment", self.alignment), ("shape", self.shape), ("image", self.image))
        for name, part in self.parts.items():
            for role in ("descriptor", "projection", "occlusion"):
                yield f"{name}.{role}", getattr(part, role)
