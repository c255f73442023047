"""A problem for each base class and option. It runs unchanged in tensor2tensor 1.15.7, on Python 3.7."""

from . import classic, deeper, models, parallel, rarer, samples  # noqa: F401
