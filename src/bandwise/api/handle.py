"""A fitted model, and the further steps that only some calls need, each run at most once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from bandwise.estimators.kernel import KernelEstimator, PilotKernelEstimator
from bandwise.estimators.model import BandModel, FittedModel
from bandwise.estimators.pipeline import add_pilot, fit_kernel_counterpart
lazy from bandwise.estimators.conditional import ResponseDistribution, fit_source_distribution
lazy from bandwise.estimators.defaults import GuidedEstimator
lazy from bandwise.inference.design_effect import estimate_design_effect
lazy from bandwise.inference.guided_mean import GuidedMeanModel
lazy from bandwise.inference.influence import MeanModel
lazy from bandwise.inference.kernel_mean import build_kernel_mean_model


class ModelHandle:
    """What a `Fit` and its `Selection` share."""

    def __init__(self, model: FittedModel) -> None:
        self.model = model
        self.steps: dict[str, Any] = {}

    def run_once[T](self, name: str, step: Callable[[], T]) -> T:
        if name not in self.steps:
            self.steps[name] = step()
        return self.steps[name]

    def add_pilot(self) -> BandModel:
        """Return the model that bands need."""
        model = self.run_once("pilot", lambda: add_pilot(self.model))
        if (design := model.source.design) is None:
            return model
        effect = self.run_once(
            "design effect", lambda: estimate_design_effect(model, self.build_mean_model(), design)
        )
        return replace(model, design_effect=effect)

    def add_distribution(self) -> ResponseDistribution:
        return self.run_once("distribution", lambda: fit_source_distribution(self.model))

    def add_kernel_fit(self) -> FittedModel[KernelEstimator]:
        return self.run_once("kernel", lambda: fit_kernel_counterpart(self.model))

    def add_kernel_pilot(self) -> PilotKernelEstimator:
        kernel_fit = self.add_pilot().estimator.kernel_fit or self.add_kernel_fit().estimator
        return kernel_fit.with_pilot()

    def build_mean_model(self) -> MeanModel:
        """Return the model of means, whose bandwidth suits the fit's own target."""
        model = self.model
        if not isinstance(model.estimator, GuidedEstimator):
            fitted = self.run_once("pilot", lambda: add_pilot(model))
            kernel = None if model.estimator.kernel_fit else self.add_kernel_fit()
            return build_kernel_mean_model(fitted, kernel)
        saved = self.steps.get("correction")
        return self.run_once("mean model", lambda: GuidedMeanModel.from_model(model, saved))
