"""Text to Spec, with every mistake located."""
