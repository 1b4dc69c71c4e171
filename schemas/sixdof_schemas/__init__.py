"""The file formats as typed models, and the conventions that give them meaning."""
