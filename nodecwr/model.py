"""`nodecwr.fit` and `nodecwr.load_model`: a classifier that also writes its report and shows itself in a notebook."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from html import escape
from pathlib import Path
from typing import ParamSpec, Self

from nodecwr import classifier
from nodecwr.classifier.folder import PREDICTIONS, REPORT
from nodecwr.files import write_csv

Arguments = ParamSpec("Arguments")


class Model(classifier.Classifier):
    @classmethod
    def of(cls, plain: classifier.Classifier) -> Self:
        return cls(**{field.name: getattr(plain, field.name) for field in fields(plain)})

    def _repr_html_(self) -> str:
        return '<pre style="white-space: pre-wrap">' + escape("\n".join(self.summary())) + "</pre>"

    def _write_all(self, folder: Path) -> None:
        from nodecwr.reporting.model_report import render_model_report  # slow to import

        super()._write_all(folder)
        (folder / REPORT).write_text(render_model_report(self), encoding="utf-8")
        if self.predictions is not None:
            write_csv(self.predictions, folder / PREDICTIONS)


def _giving_a_model(function: Callable[Arguments, classifier.Classifier]) -> Callable[Arguments, Model]:
    @wraps(function)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Model:
        return Model.of(function(*args, **kwargs))

    wrapped.__module__ = __name__  # where pickle finds it
    return wrapped


fit, load_model = _giving_a_model(classifier.fit), _giving_a_model(classifier.load_model)
