"""Runs tensor2tensor (T2T) problem classes on Shardwright, and provides the `t2t-datagen` command.

`api/` is what user code imports as `tensor2tensor.*`, and `tf1/` is what it imports as `tensorflow`. `adapter.py`
wraps a T2T class as a Problem, and `building.py` builds it. Imports point one way: `api/` and `datagen.py` use the
adapter, and the adapter learns about a T2T class only through that class's `_shardwright_*` methods.
"""

from __future__ import annotations

import pkgutil

from shardwright.registry import Problem, hookimpl

__all__ = ["install"]

_REGISTERED_BASES = {
    "image_cifar10_tune": "datasets:ImageCifar10Tune",
    "image_cifar100_tune": "datasets:ImageCifar100Tune",
    "image_cifar20_tune": "datasets:ImageCifar20Tune",
    "image_mnist_tune": "datasets:ImageMnistTune",
    "text2text_tmpdir": "text_problems:Text2textTmpdir",
    "text2text_tmpdir_tokens": "text_problems:Text2textTmpdirTokens",
}


def install() -> None:
    """Make `tensor2tensor` and the TensorFlow 1 names importable by your own files. Call it before importing them."""
    from shardwright.plugins.t2t import import_hooks

    import_hooks.install()


@hookimpl
def before_import(target: str) -> None:
    """Install the import hooks that a user's file, folder or module needs."""
    from shardwright.plugins.t2t import import_hooks

    import_hooks.prepare_import(target)


@hookimpl
def resolve_name(name: str) -> type[Problem] | None:
    """Resolve the names of the base classes that T2T also registers as problems."""
    if name not in _REGISTERED_BASES:
        return None
    from shardwright.plugins.t2t.adapter import adapter_for

    return adapter_for(pkgutil.resolve_name(f"{__name__}.api.{_REGISTERED_BASES[name]}"))
