"""The `t2t-datagen` command, which takes T2T's flags."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Sequence
from typing import Any, NoReturn

import click

from shardwright import registry
from shardwright.plugins.t2t import building
from shardwright.plugins.t2t.absl_flags import AbslCommand
from shardwright.plugins.t2t.adapter import Adapter, LiveProblem
from shardwright.plugins.t2t.api.problem import base_name
from shardwright.plugins.t2t.introspection import user_overrides
from shardwright.plugins.t2t.session import Session
from shardwright.plugins.t2t.tf1 import flags as tf_flags
from shardwright.registry import UsageError
from shardwright.registry.plugin_api import (
    Settings,
    build,
    did_you_mean,
    import_user_code,
    print_outcome,
    problem_class,
    run_command,
    storage,
)

log = logging.getLogger("shardwright")
_COUNT, _TASK = click.IntRange(min=0), click.IntRange(min=-1)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run `t2t-datagen` and exit."""
    run_command(lambda: datagen, arguments, "t2t-datagen")


@click.command(cls=AbslCommand, context_settings={"max_content_width": 120})
@click.option("--problem", default="", metavar="NAMES", help="Comma-separated names, or prefixes that end in *.")
@click.option("--exclude_problems", default="", metavar="WORDS", help="Skip names that contain any of these.")
@click.option("--data_dir", metavar="DIR", help="Where the shards go. [default: the system's temporary folder]")
@click.option("--tmp_dir", metavar="DIR", help="Where downloads go. [default: /tmp/t2t_datagen]")
@click.option("--t2t_usr_dir", metavar="DIR", help="A folder whose __init__.py registers your own problems.")
@click.option("--num_shards", type=_COUNT, default=0, metavar="N", help="The number of train shards.")
@click.option("--max_cases", type=_COUNT, default=0, metavar="N", help="Keep only the first N examples of each split.")
@click.option("--only_list", is_flag=True, help="Print the selected names and exit.")
@click.option(
    "--random_seed", type=_COUNT, default=Settings.seed, metavar="S", help="The seed, set before each problem."
)
@click.option("--task_id", type=_TASK, default=-1, metavar="I", help="Passed to your own generate_data.")
@click.option("--task_id_start", type=_TASK, default=-1, metavar="I", help="The first task to run.")
@click.option("--task_id_end", type=_TASK, default=-1, metavar="I", help="The end of the task range (exclusive).")
@click.option("--num_concurrent_processes", type=_COUNT, metavar="N", help="Worker processes. [default: all cores]")
@click.option("--offline", is_flag=True, help="Download nothing; list what is missing.")
@click.option("--mirror", metavar="URL_OR_DIR", help="Look for downloads here first.")
@click.option("--trust_local", is_flag=True, help="Use local files even if their hashes differ.")
@click.option("--force", is_flag=True, help="Rebuild, replacing existing shards.")
@click.pass_context
def datagen(context: click.Context, /, **flags: Any) -> None:
    """Generate datasets, like tensor2tensor's t2t-datagen."""
    has_data_dir = _resolve_folders(flags)
    if flags["t2t_usr_dir"]:
        _import_usr_dir(flags, context.args)
    if flags["only_list"]:
        print("\n".join(select_names(flags["problem"] or "*", flags["exclude_problems"])))
        return
    names = select_names(flags["problem"], flags["exclude_problems"])
    if not has_data_dir:
        log.warning("No --data_dir was given, so the files go to %s.", flags["data_dir"])
    settings = _make_settings(flags)
    for name in names:
        cls = problem_class(name)
        if issubclass(cls, Adapter):
            _generate_t2t_class(cls, flags, settings)
        else:
            print_outcome(*build(registry.get(name), settings))


def _import_usr_dir(flags: dict[str, Any], unknown: list[str]) -> None:
    folder = os.path.abspath(os.path.expanduser(flags["t2t_usr_dir"]))
    if not os.path.isdir(folder):
        raise UsageError(f"--t2t_usr_dir must be a folder with an __init__.py, but {folder} is not a folder.")
    tf_flags.define(flags)
    tf_flags.set_unknown(unknown)
    if not import_user_code(folder):  # Not an error: the folder may hold only models.
        log.warning(
            "%s registers no problem. Its __init__.py must import the files that use @registry.register_problem.",
            folder,
        )


def _generate_t2t_class(adapter: type[Adapter], flags: dict[str, Any], settings: Settings) -> None:
    live = LiveProblem.create(
        adapter.original, Session(data_dir=flags["data_dir"], tmp_dir=flags["tmp_dir"], seed=settings.seed)
    )
    task, start, end = flags["task_id"], flags["task_id_start"], flags["task_id_end"]
    has_tasks = live.problem.multiprocess_generate
    if task >= 0 and (has_tasks or user_overrides(adapter.original, "generate_data")):
        building.run_some_tasks(live, task, settings)
        return
    if has_tasks and (start, end) != (-1, -1):
        total = live.problem.num_generate_tasks
        if not 0 <= start < end <= total:
            raise UsageError(f"{adapter.name} needs 0 <= --task_id_start < --task_id_end <= {total}, its task count.")
        if end - start < total:
            building.run_some_tasks(live, range(start, end), settings)
            return
    print_outcome(*building.build_all(adapter, live, settings))


def select_names(wanted: str, excluded: str) -> list[str]:
    """Return the sorted problem names that `--problem` and `--exclude_problems` select."""
    known, names = registry.names(), set()
    for word in _split_commas(wanted):
        if not word.endswith("*"):
            name = base_name(word)
            problem_class(name)  # Fail on an unknown name before anything is built.
            names.add(name)
        elif matching := [name for name in known if name.startswith(word[:-1])]:
            names.update(matching)
        else:
            raise UsageError(f"No problem's name begins with {word[:-1]!r}.{did_you_mean(word[:-1], known)}")
    if not names:
        raise UsageError("Choose what to generate with --problem. Use --only_list to see the names.")
    kept = sorted(name for name in names if not any(word in name for word in _split_commas(excluded)))
    if not kept:
        raise UsageError(f"--exclude_problems={excluded} excludes every problem that --problem selects.")
    return kept


def _split_commas(comma_list: str) -> list[str]:
    return [word.strip() for word in comma_list.split(",") if word.strip()]


def _resolve_folders(flags: dict[str, Any]) -> bool:
    """Fill in `data_dir` and `tmp_dir`, and return whether the user chose `data_dir`."""
    data_dir = flags["data_dir"] or os.environ.get("SHARDWRIGHT_DATA_DIR")
    tmp_dir = flags["tmp_dir"] or os.environ.get("SHARDWRIGHT_TMP_DIR")
    default_tmp_dir = os.path.join("/tmp" if os.name == "posix" else tempfile.gettempdir(), "t2t_datagen")
    flags["data_dir"] = os.path.expanduser(data_dir or tempfile.gettempdir())
    flags["tmp_dir"] = os.path.expanduser(tmp_dir or default_tmp_dir)
    return bool(data_dir)


def _make_settings(flags: dict[str, Any]) -> Settings:
    return Settings(
        data_dir=storage.data_dir(flags["data_dir"]),
        tmp_dir=storage.tmp_dir(flags["tmp_dir"]),
        seed=flags["random_seed"],
        shards=flags["num_shards"] or None,
        max_cases=flags["max_cases"] or None,
        workers=flags["num_concurrent_processes"] or None,
        offline=flags["offline"] or None,
        mirror=flags["mirror"],
        trust_local=flags["trust_local"] or None,
        force=flags["force"],
    )
