"""Looking at a build, or at anyone's TFRecord files: scan, verify, display and diff."""
