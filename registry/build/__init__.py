"""Building a dataset. Start at `builder.py`.

A build has three objects: `Settings` is what the caller asked for, `Plan` is that resolved against the problem's
declarations, and `Job` is what the tasks get.
"""
