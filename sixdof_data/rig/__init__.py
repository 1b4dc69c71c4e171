"""A rig, resolved once into built axes with its calibration applied."""
