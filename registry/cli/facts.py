"""What `info` knows of a problem, a build or some files, as JSON values."""

from __future__ import annotations

from collections import Counter
from contextlib import closing
from typing import Any

from shardwright.registry.build.execution.local import LocalRunner, map_files
from shardwright.registry.build.freshness import Status
from shardwright.registry.build.plan import Plan
from shardwright.registry.build.settings import Settings
from shardwright.registry.dataset.dataset import Dataset
from shardwright.registry.dataset.manifest import FILTER_SOURCE
from shardwright.registry.dataset.parents import list_ancestors
from shardwright.registry.errors import DataError
from shardwright.registry.features.schema import feature_to_json
from shardwright.registry.inspect.scan import merge_keys, scan_shard
from shardwright.registry.inspect.target import Target
from shardwright.registry.options import REQUIRED, as_json
from shardwright.registry.problem import Problem
from shardwright.registry.sources import Source
from shardwright.registry.sources.source import redact

Facts = dict[str, Any]


def class_facts(cls: type[Problem]) -> Facts:
    """Describe a problem whose required options have no values yet."""
    about = {key: getattr(cls, key) for key in ("version", "homepage", "citation", "license")}
    options = {
        name: {"type": option.type_name} | ({} if option.default is REQUIRED else {"default": as_json(option.default)})
        for name, option in cls.declared_options().items()
    }
    return {
        "name": cls.name,
        "problem": cls.name,
        "aliases": list(cls.aliases),
        "description": cls.description(),
        **{key: value for key, value in about.items() if isinstance(value, str)},
        "options": options,
        "built": False,
    }


def problem_facts(plan: Plan) -> Facts:
    """Describe a problem that is not built."""
    problem = plan.problem
    facts = class_facts(type(problem))
    facts |= {key: str(getattr(problem, key)) for key in ("version", "homepage", "citation", "license")}
    for name, value in as_json(problem.option_values()).items():
        facts["options"][name]["value"] = value
    holdout = plan.holdout
    return facts | {
        "name": plan.name,
        "data_dir": plan.layout.data_dir,
        "splits": {
            split: {"shards": count} | ({"holdout": holdout[split]} if split in holdout else {})
            for split, count in plan.shards.items()
        },
        "features": {name: feature_to_json(name, feature) for name, feature in plan.features.items()},
        "features_depend_on_data": not plan.features or plan.infers_other_features or plan.has_describe,
        "sources": {name: _source(source, plan.settings.fetcher.has(source)) for name, source in plan.sources.items()},
        "ancestors": [
            {"depth": 0, "dataset": parent.reference, "filtered": plan.name if key.startswith(FILTER_SOURCE) else None}
            for key, parent in plan.parents.items()
        ],
    }


def _source(source: Source, is_present: bool) -> Facts:
    place = redact(source.url or ", ".join(source.paths) or str(source.filename))
    return {"location": place, "size": source.size, "sha256": source.sha256, "present": is_present}


def build_facts(dataset: Dataset, status: Status, declared: Facts) -> Facts:
    """Describe a build from its manifest; take option types and source locations from `declared`."""
    manifest = dataset.manifest
    options, sources = declared.get("options", {}), declared.get("sources", {})
    return {
        **manifest.problem,
        "name": dataset.name,
        "problem": manifest.problem["name"],
        "aliases": declared.get("aliases", []),
        "options": {name: options.get(name, {}) | {"value": value} for name, value in manifest.options.items()},
        "built": True,
        "id": manifest.id,
        "data_dir": dataset.data_dir,
        "adopted": manifest.adopted,
        **status._asdict(),
        "settings": manifest.settings,
        "compression": manifest.compression,
        "splits": {name: split.totals() for name, split in manifest.splits.items()},
        "features": manifest.features,
        "vocabularies": manifest.vocabularies,
        "sources": {name: sources.get(name, {}) | entry for name, entry in manifest.sources.items()},
        "ancestors": [
            {key: getattr(one, key) for key in ("depth", "dataset", "id", "state", "filtered")}
            for one in list_ancestors(manifest, dataset._opened_as[1])
        ],
    }


def file_facts(target: Target) -> Facts:
    """Describe files with no manifest, by reading them whole."""
    with closing(LocalRunner(Settings())) as runner:
        results = map_files(runner, f"{target.name}: reading", scan_shard, target.files)
    scans = dict(zip(target.files, results, strict=True))
    try:
        keys = merge_keys(results)
    except DataError as error:
        raise DataError(f"The files do not belong together: {error}. `shardwright verify` says where.") from None
    return {
        "name": target.name,
        "compression": ", ".join(Counter(scan.compression or "none" for scan in results if scan.size)),
        "splits": {
            split: {"shards": len(files)}
            | {key: sum(getattr(scans[f], key) for f in files) for key in ("examples", "size")}
            for split, files in target.splits.items()
        },
        "keys": {key: seen._asdict() for key, seen in keys.items()},
    }
