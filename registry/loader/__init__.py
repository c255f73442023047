"""Training batches as a pure function of the builds, the seed and the step.

`mixture` says which source each position of the global sequence draws from, and `order` which example that draw is.
`schedule` and `token_schedule` cut the sequence into steps, moving a `state` along. `batching` reads a step's rows.
`cursor` counts the batches that the caller was given. `loader` puts these together as a `run`, whose batches `pytorch`
and `tf_data` hand to a framework.
"""
