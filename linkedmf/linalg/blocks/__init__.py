"""Block operators (dense, sparse and streamed), through which a solver reads the data."""
