"""From events and poses to labels."""
