"""Resolving combinations of settings into distinct, runnable methods."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from cfsim_core.base_learners import (
    BASE_LEARNERS,
    ORACLE,
    ORACLE_FINAL_LEARNER,
    BaseLearnerChoice,
    UserEstimatorLearner,
)
from cfsim_core.dgps import Traits
from cfsim_core.errors import SettingsError
from cfsim_core.estimands.estimand import ATE
from cfsim_core.estimators import LEARNERS
from cfsim_core.stage.procedures import PROCEDURES
from cfsim_core.studies.method import Method

_DEFAULT_CONTRAST = next(iter(ATE.outputs))


def resolve_methods(requests: Iterable[Mapping[str, Any]], traits: Traits) -> tuple[list[Method], list[str]]:
    """The distinct methods among the requested settings, and a note on each that was omitted or renamed."""
    notes: list[str] = []
    candidates: dict[Method, None] = {}
    for request in requests:
        requested_procedure = request["procedure"]
        for procedure in (
            [requested_procedure] if requested_procedure else LEARNERS[request["learner"]].defaults.procedures
        ):
            method = _build_method(traits, **{**request, "procedure": procedure})
            if incompatibility := _find_incompatibility(method, traits):
                notes.append(incompatibility)
                continue
            candidates[method] = None
            if requested_procedure and method.procedure != requested_procedure:
                reason = "has no nuisances to hold out" if method.base_learner else "splits the data internally"
                notes.append(f"{method.label} {reason}, so it runs once, on the full sample.")
    by_canonical_form: dict[Method, Method] = {}
    # Among equivalent methods, the paper's name is kept.
    for method in sorted(candidates, key=lambda method: method.procedure not in ("full", "cross-fit")):
        canonical, reason = _canonicalize_method(method)
        representative = by_canonical_form.setdefault(canonical, method)
        if representative != method:
            reason = reason or _canonicalize_method(representative)[1]
            notes.append(f"{method.label} is the same as {representative.label}: {reason}.")
    methods = [method for method in candidates if by_canonical_form[_canonicalize_method(method)[0]] == method]
    return methods, list(dict.fromkeys(notes))


def _build_method(
    traits: Traits,
    learner: str,
    procedure: str,
    base_learner: BaseLearnerChoice | None,
    propensity_learner: BaseLearnerChoice | None,
    final_learner: BaseLearnerChoice | None,
    folds: int | None,
    repeats: int | None,
    clip: float | None,
    contrast: str,
    **tuning: Any,
) -> Method:
    """Apply the learner's defaults, and set the settings that the method does not use to None."""
    if final_learner == ORACLE:
        raise SettingsError("final_learner: the last stage cannot be the oracle, as nothing would be estimated.")
    entry = LEARNERS[learner]
    defaults, procedure = entry.defaults, procedure if entry.holds_out else "full"
    base, splitting = base_learner or defaults.base_learner, PROCEDURES[procedure]
    choice_by_role = {
        "outcome": base,
        "propensity": propensity_learner or base,
        "final": final_learner or defaults.final_learner or (ORACLE_FINAL_LEARNER if base == ORACLE else base),
    }
    outcome, propensity, final = (choice if role in entry.models else None for role, choice in choice_by_role.items())
    for name, choice in (("base_learner", None if traits.has_binary_outcome else outcome), ("final_learner", final)):
        if isinstance(choice, UserEstimatorLearner) and choice.is_classifier:
            raise SettingsError(f"{name}: {choice} is a classifier. Give a regressor, and this as propensity_learner.")
    is_clipped = propensity not in (None, ORACLE) and traits.treatment != "continuous"
    owners: list[Any] = [entry, *(BASE_LEARNERS[c] for c in (outcome, propensity, final) if isinstance(c, str))]
    settings = {
        name: setting.default if tuning.get(name) is None else tuning[name]
        for owner in owners
        for name, setting in owner.declared_settings.items()
    }
    if contrast == _DEFAULT_CONTRAST and contrast not in entry.estimand.outputs:
        contrast = next(iter(entry.estimand.outputs))
    return Method(
        learner,
        procedure,
        outcome,
        propensity,
        final,
        folds=None if splitting.fixed_folds else folds or max(defaults.folds, splitting.min_folds),
        repeats=(repeats or defaults.repeats) if splitting.is_splitting else None,
        clip=(clip or defaults.clip) if is_clipped else None,
        contrast=None if entry.estimand.is_pointwise else contrast,
        settings=tuple(sorted(settings.items())),
        code=" ".join(sorted({owner.code for owner in owners if owner.code})) or None,
    )


def _find_incompatibility(method: Method, traits: Traits) -> str | None:
    learner, min_folds = LEARNERS[method.learner], PROCEDURES[method.procedure].min_folds
    if traits.treatment not in learner.treatments:
        supported = ", ".join(name for name, other in LEARNERS.items() if traits.treatment in other.treatments)
        return f"{learner.title} is omitted: it cannot use a {traits.treatment} treatment. Use: {supported}."
    if ORACLE in method.choices and not traits.has_true_nuisances:
        return f"{learner.title} with oracle is omitted: the true nuisances of these data are unknown."
    if method.contrast and method.contrast not in learner.estimand.outputs:
        return f"{learner.title} is omitted for the {method.contrast}, which it does not estimate."
    if method.contrast and method.contrast not in learner.estimand.list_outputs(traits.has_binary_outcome):
        return f"The {method.contrast} is omitted: it needs an outcome of 0 and 1."
    if choice := method.choice_without_out_of_bag:
        return (
            f"{method.label} is omitted: it needs out-of-bag predictions, which {choice} does not give. "
            "Use in-sample or k-fold."
        )
    if method.folds is not None and method.folds < min_folds:
        return f"{method.label} with {method.folds} folds is omitted: it needs {min_folds}, one for each role."
    reason = learner.find_incompatibility and learner.find_incompatibility(method.base_learner, method.final_learner)
    return f"{learner.title} is omitted: {reason}." if reason else None


def _canonicalize_method(method: Method) -> tuple[Method, str]:
    """The canonical form of `method`, which equivalent methods share, and the reason for the equivalence."""
    learner, procedure = LEARNERS[method.learner], PROCEDURES[method.procedure]
    nuisances = {"outcome": method.base_learner, "propensity": method.propensity_learner}
    fitted_roles = {role for role, choice in nuisances.items() if choice not in (ORACLE, None)}
    if not fitted_roles and learner.oracle_equivalent:
        return replace(method, learner=learner.oracle_equivalent), "with true nuisances their estimates are identical"
    if not learner.holds_out:
        return method, ""
    if not fitted_roles and (procedure.is_pooled or not procedure.is_splitting):
        return replace(method, procedure="full", folds=None, repeats=None), "true nuisances need no holding out"
    if method.procedure == "cross-fit-all" and not fitted_roles:
        return replace(method, procedure="cross-fit"), "true nuisances use no rows"
    if method.procedure == "cross-fit-all" and method.folds == 3:
        return replace(method, procedure="cross-fit"), "with 3 folds, each role has one fold in both"
    if not procedure.is_splitting and not learner.predicts_training_rows:
        return replace(method, procedure="full"), "its nuisance models never predict their training rows"
    if method.procedure == "outcome-in-sample" and len(fitted_roles) == 1:
        equivalent = "full" if fitted_roles == {"propensity"} else "in-sample"
        return replace(method, procedure=equivalent), "it fits only one of the two nuisances"
    return method, ""
