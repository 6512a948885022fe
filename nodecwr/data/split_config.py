"""These keys say how a graph's labelled nodes are shared out, and how much noise their labels get."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from nodecwr.core.settings import Settings
from nodecwr.data.graph import Graph
from nodecwr.data.noise import NoiseKind
from nodecwr.errors import InputError

SIZE_KEYS = ("train_size", "val_size", "test_size")
MOST_FOLDS = 20  # each is a whole fit, and more would add next to no training labels


def _share_or_count(size: float) -> float:
    if size < 1:
        return size
    if not size.is_integer():
        raise ValueError("it should be a share below 1 or a whole number of nodes")
    return int(size)


def _auto_or_count(folds: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Give one error for the union, where pydantic would give one for each of its members."""
    try:
        return validate(folds)
    except ValidationError:
        raise ValueError(f"it should be auto, 1, or a whole number from 3 to {MOST_FOLDS}") from None


Size = Annotated[float, Field(gt=0), AfterValidator(_share_or_count)]
# Two folds may be spent on early stopping, and a third must be left to test.
FoldCount = Annotated[
    Literal["auto"] | Annotated[int, Field(ge=1, le=1)] | Annotated[int, Field(ge=3, le=MOST_FOLDS)],
    WrapValidator(_auto_or_count),
]


class SplitConfig(Settings):
    """The keys of a split. A size is a number of nodes or, below 1, a share of the labelled nodes."""

    split: Literal["given", "random", "time", "fit"] | None = None
    folds: FoldCount = 1
    """The number of folds to cross-fit in. `auto` takes five where they pay, and is the default of `fit`."""
    labels_per_class: Annotated[int, Field(ge=1)] | None = None
    train_size: Size | None = None
    val_size: Size | None = None
    test_size: Size | None = None
    noise: float = Field(0.0, ge=0, lt=1)
    noise_kind: NoiseKind = "symmetric"
    noisy_validation: bool = False
    inductive: bool = False
    unseen_classes: int = Field(0, ge=0)
    """The last so many classes have no training or validation node, and so no output."""

    @model_validator(mode="after")
    def _refuse_contradictions(self) -> Self:
        if self.labels_per_class and self.train_size:
            template = "labels_per_class and train_size both set the training nodes; give one."
            raise InputError.of("contradictory_keys", template)
        for key in SIZE_KEYS:
            if self.split == "given" and getattr(self, key):
                raise InputError.of("contradictory_keys", "{key} means nothing for split=given.", key=key)
        if self.folds not in (1, "auto") and not self.allows_folds:
            template = "folds={folds} cannot go with noise, inductive or unseen_classes, which treat the parts apart."
            raise InputError.of("contradictory_keys", template, folds=self.folds)
        return self

    @property
    def has_sizes(self) -> bool:
        """Whether a key asks for the size of a part."""
        return bool(self.labels_per_class or self.train_size or self.val_size or self.test_size)

    @property
    def allows_folds(self) -> bool:
        """Whether training and validation nodes are treated alike, so that they can trade places."""
        return not (self.noise or self.inductive or self.unseen_classes)

    def follows_masks(self, graph: Graph) -> bool:
        """Return whether the graph's own split is followed, as it is by default unless a key asks for other sizes."""
        if self.split == "given":
            return True
        return self.split in (None, "fit") and not self.has_sizes and published_splits(graph) > 0

    def follows_time(self, graph: Graph) -> bool:
        """Return whether later nodes validate and test, as they do by default if the nodes have times."""
        if self.split == "time":
            return True
        return self.split in (None, "fit") and graph.time is not None

    def hides_held_out_nodes(self, graph: Graph) -> bool:
        """Return whether `inductive` has work to do. A split by time keeps the held-out nodes from training anyway."""
        return self.inductive and not self.follows_time(graph)

    def varies_on(self, graph: Graph) -> bool:
        """Return whether seeds differ in their nodes."""
        if self.labels_per_class:
            return True
        has_one_split = self.follows_masks(graph) and published_splits(graph) == 1
        return not (has_one_split or self.follows_time(graph))

    def kind_for(self, graph: Graph) -> str:
        """Return the value of `split`, with its default settled for this graph."""
        if self.split:
            return self.split
        if self.follows_time(graph):
            return "time"
        return "given" if self.follows_masks(graph) else "random"


def published_splits(graph: Graph) -> int:
    """Return the number of splits that the graph's masks hold."""
    masks = [mask for mask in (graph.train_mask, graph.val_mask, graph.test_mask) if mask is not None]
    return max((mask.size // graph.num_nodes for mask in masks), default=0)
