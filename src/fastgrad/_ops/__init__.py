"""The primitives behind the public functions, with their rules for shapes and derivatives."""
