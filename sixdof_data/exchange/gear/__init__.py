"""The parts of `import take`: other gear's audio, events and tracker logs."""
