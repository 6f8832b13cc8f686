"""The parts of the text filter: one module finds each kind of text that is withheld."""
