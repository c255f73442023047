"""What the features that hold token ids share."""
