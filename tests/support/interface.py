"""The public interface. `PYTHONPATH=tests python -m support.interface` pins any additions to it."""

import inspect
import json
from pathlib import Path

from shardwright import registry
from shardwright.plugins import convert, export, t2t, video
from shardwright.plugins.t2t.datagen import datagen
from shardwright.problems import char_lines
from shardwright.problems.formats import parallel
from shardwright.registry import catalog, hooks, plugin_api, sources, testing, vocab
from shardwright.registry.options import REQUIRED
from support.commands import flags_by_command, flags_of

PINS = Path(__file__).parents[1] / "promises" / "interface.json"
STORAGE_NAMES = """
    INCOMPLETE Location basename copy data_dir delete delete_folder exists filesystem is_remote join listing locked move
    normalize open_read read size tmp_dir write writing
"""
NAMES = {
    registry: registry.__all__,
    hooks: [name for name, value in vars(hooks).items() if hasattr(value, "shardwright_spec")],
    plugin_api: plugin_api.__all__,
    plugin_api.storage: STORAGE_NAMES.split(),
    sources: [
        "Fetcher",
        "Files",
        "as_utf8",
        "detect_compression",
        "is_sequential",
        "open_decompressed",
        "open_range",
        "read_lines",
        "read_text",
    ],
    vocab: ["Encoder", "Vocab", "learn_vocab", "load_encoder", "vocab_for_file", "vocab_from_json", "vocab_to_json"],
    testing: ["check_problem", "write_source"],
    char_lines: ["as_matrix"],
    parallel: ["Aligned", "Translation", "Tsv"],
    t2t: t2t.__all__,
    video: ["Video"],
    export: export.__all__,
}
# Other classes promise only their arguments. These also promise their members, except those listed.
WITH_MEMBERS = {
    export.Exporter: [],
    registry.Context: ["filter_keys"],
    registry.Dataset: ["loaded_features", "locate"],
    registry.Feature: ["nested_leaves", "with_raw_ids", "with_vocab_sizes"],
    registry.Derived: [],
    registry.Filter: [],
    registry.Loader: [],
    registry.Mixture: [],
    registry.Problem: ["declared_options", "description", "option_values"],
    registry.Runner: ["is_local", "is_worth_using"],
    registry.SplitView: ["check_readable", "damaged", "lengths", "locate", "records", "shard_spans"],
    sources.Files: ["with_tmp_dir"],
    vocab.Encoder: ["words"],
    vocab.Vocab: ["has_same_entries"],
    plugin_api.ColumnBatch: [],
    plugin_api.KeyContent: [],
    plugin_api.Settings: ["buffer_size", "of"],
    plugin_api.StoredColumn: [],
    plugin_api.Target: ["is_one_file", "is_whole", "of_build", "of_files", "split_named"],
    plugin_api.TopicCommand: ["format_options"],
    plugin_api.VocabFeature: [],
}
# Users never construct these, so their arguments are not promised.
HANDED_OUT = (
    registry.Context,
    registry.Dataset,
    registry.Mixture,
    registry.SplitView,
    sources.Files,
    vocab.Encoder,
    plugin_api.ColumnBatch,
    plugin_api.StoredColumn,
    plugin_api.Target,
    plugin_api.TopicCommand,
    export.Exporter,
)


def arguments(function):
    """List the parameters with their defaults, and with their positions if they may be positional."""
    found = []
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        text = str(parameter.replace(annotation=parameter.empty))
        found.append(f"{position}:{text}" if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD else text)
    return found


def options(cls):
    declared = cls.declared_options().items()
    return [name if option.default is REQUIRED else f"{name}={option.default!r}" for name, option in declared]


def describe(name, value):
    if isinstance(value, type) and issubclass(value, Exception):
        yield name, [base.__name__ for base in value.__mro__[1:] if base not in Exception.__mro__]
    elif (inspect.isfunction(value) or type(value) in (type, type(registry.Feature))) and value not in HANDED_OUT:
        yield name, arguments(value)
    else:
        yield name, []
    if isinstance(value, type) and value in WITH_MEMBERS:
        for member in sorted({*vars(value), *inspect.get_annotations(value)} - set(WITH_MEMBERS[value])):
            if not member.startswith("_"):
                method = getattr(value, member, None)
                yield f"{name}.{member}", arguments(method) if callable(method) else []


def public_name(module):
    return (
        "registry.plugin_api.storage" if module is plugin_api.storage else module.__name__.removeprefix("shardwright.")
    )


def interface():
    found = {}
    for module, names in NAMES.items():
        for name in names:
            found.update(describe(f"{public_name(module)}.{name}", getattr(module, name)))
    del found["registry.plugin_api.storage.locked"][2:]  # Its last parameter is only for tests.
    found["settings of generate_data"] = arguments(plugin_api.Settings)
    for name in convert.__all__:
        value = getattr(convert, name)
        found[f"plugins.convert.{name}"] = options(value) if isinstance(value, type) else arguments(value)
    for name, claims in catalog.claims(hidden=True).items():
        for claim in claims:
            if claim.cls.__module__.startswith("shardwright.problems."):
                found[f"problem {name}"] = options(claim.cls)
    found |= {f"shardwright {command}": flags for command, flags in flags_by_command().items()}
    return found | {"t2t-datagen": flags_of(datagen)}


def lacking(wanted, offered):
    """Return what `wanted` has and `offered` does not."""
    missing = {name: [item for item in items if item not in offered.get(name, ())] for name, items in wanted.items()}
    return {name: items for name, items in missing.items() if items or name not in offered}


def pinned():
    return json.loads(PINS.read_text(encoding="utf-8"))


if __name__ == "__main__":
    pins = pinned()
    for name, items in lacking(interface(), pins).items():
        pins[name] = pins.get(name, []) + items
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(pins[name])}" for name in sorted(pins))
    PINS.write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")
