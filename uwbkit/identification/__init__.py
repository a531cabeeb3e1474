"""Telling blocked (NLOS) links from clear (LOS) ones. NLOS is always the greater label."""

from uwbkit.identification.baselines import LSSVM, SVDD
from uwbkit.identification.mibc import MIBC
from uwbkit.identification.probability import NlosProbability, balanced_boosting, balanced_logistic

__all__ = ["LSSVM", "MIBC", "SVDD", "NlosProbability", "balanced_boosting", "balanced_logistic"]
