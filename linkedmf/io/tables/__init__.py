"""Reading tables of measurements, samples and interactions from files."""
