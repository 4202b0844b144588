"""The errors of filled values: their sd, intervals, random draws and censoring."""
