"""The file formats of sixdof, as typed models, and the rules for reading and writing them."""
