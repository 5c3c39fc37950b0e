"""What every part needs: errors, notes, options, values, dates and safe output."""
