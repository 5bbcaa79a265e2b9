"""What counts as part of a word."""

import unicodedata

# Marks are part of a word, as Hindi's vowels are; `\w` leaves them out.
MARKS = "".join(mark for mark in map(chr, range(0x300, 0x2000)) if unicodedata.category(mark)[0] == "M")
