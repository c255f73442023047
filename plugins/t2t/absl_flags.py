"""Parsing absl-style flags, as T2T's commands take them, with click."""

from __future__ import annotations

import logging
from collections.abc import Iterator

import click

from shardwright.registry import UsageError
from shardwright.registry.plugin_api import did_you_mean

log = logging.getLogger("shardwright")
# Every absl program takes these. They only control logging.
_IGNORED_SWITCHES = ("logtostderr", "alsologtostderr", "showprefixforinfo")
_IGNORED_VALUES = ("v", "verbosity", "stderrthreshold", "log_dir")


class AbslCommand(click.Command):
    """A command that accepts `-flag`, `--noflag` and `--flag=false`, and puts unknown flags in `context.args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Rewrite the arguments into click's syntax and parse them."""
        switches = {flag.opts[0][2:]: bool(getattr(flag, "is_flag", False)) for flag in self.get_params(ctx)}
        switches |= dict.fromkeys(_IGNORED_SWITCHES, True) | dict.fromkeys(_IGNORED_VALUES, False)
        unknown: list[str] = []
        super().parse_args(ctx, list(_rewrite(args, switches, unknown)))
        for word in unknown:
            name = word.lstrip("-").partition("=")[0]
            message = f"There is no flag --{name}.{did_you_mean(name, switches)}"
            if not ctx.params["t2t_usr_dir"]:
                raise UsageError(
                    message if word.startswith("-") else f"{word!r} is not the value of any flag. See --help."
                )
            if word.startswith("-"):
                log.warning("%s It is left for your own code to read.", message)
        ctx.args = unknown
        return unknown


def _rewrite(args: list[str], switches: dict[str, bool], unknown: list[str]) -> Iterator[str]:
    chosen: dict[str, str | None] = {}  # The last use of a flag wins.
    words = iter(args)
    for word in words:
        name, has_value, value = word.lstrip("-").partition("=")
        name = "help" if name in ("h", "helpfull", "helpshort") else name.replace("-", "_")
        if not word.startswith("-"):
            unknown.append(word)
        elif switches.get(name):
            chosen[name] = f"--{name}" if not has_value or _parse_bool(name, value) else None
        elif name.startswith("no") and switches.get(name[2:]) and not has_value:
            chosen[name[2:]] = None
        elif name in switches:
            if (given := value if has_value else next(words, None)) is None:
                raise UsageError(f"--{name} needs a value.")
            chosen[name] = f"--{name}={given}"
        else:
            unknown.append(word)
    return (word for name, word in chosen.items() if word and name not in _IGNORED_SWITCHES + _IGNORED_VALUES)


def _parse_bool(name: str, value: str) -> bool:
    if value.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise UsageError(f"--{name} must be true or false, not {value!r}.")
    return value.lower() in ("true", "t", "1")
