"""The computations that record_corpus.py records, and the format it writes."""
