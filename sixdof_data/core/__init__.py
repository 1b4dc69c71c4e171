"""What every part needs: geometry, sound files, tables, atomic outputs, errors and jobs."""
