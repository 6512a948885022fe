"""A trained model, its rule and its input schema: fit, predict, save and load."""

from nodecwr.classifier.classifier import ChangedGraphWarning, Classifier, VoidGuaranteeWarning, load_model
from nodecwr.classifier.fitting import Recipe, fit
from nodecwr.classifier.folder import check_destination

__all__ = [
    "ChangedGraphWarning",
    "Classifier",
    "Recipe",
    "VoidGuaranteeWarning",
    "check_destination",
    "fit",
    "load_model",
]
