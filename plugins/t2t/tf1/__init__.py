"""The TensorFlow 1 functions that T2T problems call while generating data, implemented without TensorFlow."""
