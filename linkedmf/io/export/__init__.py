"""Results in the formats of other programs: scverse, MOFA2 and Excel."""
