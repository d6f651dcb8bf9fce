"""Designs (data-generating processes) by name."""

from cfsim_core.dgps import econml, mindsets, nonadditive, okasa, statin
from cfsim_core.dgps.population import Design, Population, Sample, Traits

__all__ = ["DESIGNS", "Design", "Population", "Sample", "Traits"]

DESIGNS: dict[str, Design] = {
    **okasa.DESIGNS,
    **mindsets.DESIGNS,
    **nonadditive.DESIGNS,
    **econml.DESIGNS,
    **statin.DESIGNS,
}
