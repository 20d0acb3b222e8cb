"""What every part of AX agrees on: states, records, errors and limits. No I/O."""
