"""Filters, which drop examples from a build before they are encoded."""

from shardwright.registry.filters.base import Filter
from shardwright.registry.filters.decontaminate import Decontaminate
from shardwright.registry.filters.dedupe import Dedupe, NearDedupe

__all__ = ["Decontaminate", "Dedupe", "Filter", "NearDedupe"]
