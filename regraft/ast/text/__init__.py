"""Regraft's own text: TFF's compact form, plus the types that it leaves out."""
