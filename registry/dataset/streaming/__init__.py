"""Sequential reading. `order` selects the records, a stream reads them, and a reader turns them into values.

NumPy uses `stream` and `numpy_reader`; tf.data uses `tf_stream`, `tf_reader`, `tf_steps` and `tf_batching`.
"""
