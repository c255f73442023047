"""The streaming readers: `examples`, `batches` and `as_tf_dataset`."""
