"""`regraft explain`: a page that shows what some passes did, firing by firing."""
