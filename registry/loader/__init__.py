"""Training batches as a pure function of the builds, the seed and the step.

`mixture` says which source each position of the global sequence draws from, and `order` which example that draw is.
`schedule` and `token_schedule` cut the sequence into steps, moving a `state` along. `batching` reads a step's rows.
`loader` puts these together, and `pytorch` and `tf_data` hand its batches to a framework.
"""
